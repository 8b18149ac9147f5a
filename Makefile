# Everything that these targets install goes under .cache. CONTRIBUTING.md describes them.

PACKAGES ?= ./...
TESTFLAGS ?=
BENCH_FLAGS ?=
FUZZTIME ?= 10s
PG_VERSIONS ?= 14 15 16 17 18
EXTENSIONS_FROM ?= pypi
GOLANGCI_LINT_VERSION := 2.12.2
GOLANGCI_LINT := .cache/golangci-lint-$(GOLANGCI_LINT_VERSION)/bin/golangci-lint

LAKEFERRY_EXTENSION_DIR ?= $(CURDIR)/.cache/extensions
export LAKEFERRY_EXTENSION_DIR

.PHONY: build extensions postgres postgres-extended stores temporal peers releases setup test test-matrix test-shared test-spark test-limits test-bench test-traps soak-model soak-kills soak-unattended fuzz linter lint demo bench dist clean

build:
	go build -o bin/lakeferry ./cmd/lakeferry

extensions: build
	bin/lakeferry extensions install --from '$(EXTENSIONS_FROM)' $(MORE_EXTENSIONS)
	@# Outside make, bin/lakeferry looks for them beside itself.
	@test bin/extensions -ef '$(LAKEFERRY_EXTENSION_DIR)' || ln -sfn "$$(cd '$(LAKEFERRY_EXTENSION_DIR)' && pwd)" bin/extensions

postgres:
	@go run ./internal/rig/cmd/findpg 2>/dev/null || { scripts/install-postgres.sh .cache/postgres && go run ./internal/rig/cmd/findpg; }

# A Postgres with pgvector and PostGIS, for the tests of their types and the benchmark's vectors.
postgres-extended:
	@test -x .cache/postgres-extended/bin/initdb || scripts/install-postgres.sh .cache/postgres-extended 18 pgvector=0.8 postgis=3.6

stores:
	@test -x .cache/seaweedfs/bin/weed || scripts/install-conda.sh .cache/seaweedfs seaweedfs=4.18

temporal:
	@test -x .cache/temporal/bin/temporal || scripts/install-conda.sh .cache/temporal temporalio-cli=1.7.0

# What only the tests need.
peers: postgres-extended stores temporal
	@test -x .cache/azurite/node_modules/.bin/azurite-blob || scripts/install-azurite.sh .cache/azurite
	@test -x .cache/readers/bin/python || scripts/install-readers.sh .cache/readers

# The last release of each state format, which writes the lakes of the upgrade test.
releases: .cache/release-70d0651/lakeferry

.cache/release-%/lakeferry:
	scripts/build-release.sh $@ $*

setup test-matrix test-bench soak-kills bench: MORE_EXTENSIONS := --azure --vortex --iceberg

.cache/postgres-%/bin/initdb:
	scripts/install-postgres.sh .cache/postgres-$* $*

# cgocheck2 catches Go memory that is handed to DuckDB as an Arrow buffer.
test test-matrix: export GOEXPERIMENT := cgocheck2

# Many tests wait for a server, so more run at once than a small machine has cores. Go's cache of results does not see
# which Postgres a TestMain has started.
GO_TEST := go test -count 1 -timeout 30m -parallel 4

# A SQL case that is not for the tests' own server runs on one of these.
CASE_SERVERS := .cache/postgres-14/bin/initdb .cache/postgres-18/bin/initdb

setup: extensions $(CASE_SERVERS) postgres peers releases

test: setup
	$(GO_TEST) $(TESTFLAGS) $(PACKAGES)

test-matrix: extensions $(CASE_SERVERS) peers releases $(PG_VERSIONS:%=.cache/postgres-%/bin/initdb)
	@set -e; for version in $(PG_VERSIONS); do \
		echo "== Postgres $$version"; \
		LAKEFERRY_PG_BIN="$(CURDIR)/.cache/postgres-$$version/bin" $(GO_TEST) $(TESTFLAGS) $(PACKAGES); \
	done

test-shared: extensions $(CASE_SERVERS) postgres stores
	LAKEFERRY_SHARED_CASE_STEP=1 go test -timeout 0 -count 1 -run '^TestCasesOnSharedLake$$' $(TESTFLAGS) ./loader

# Spark needs Java 17 or later.
test-spark: setup
	@test -x .cache/spark/bin/python || scripts/install-readers.sh .cache/spark spark
	LAKEFERRY_ICEBERG_ENGINE=spark go test -timeout 0 -count 1 -run 'Iceberg|WithoutFieldIDs|^TestModel$$' $(TESTFLAGS) ./loader
	LAKEFERRY_ICEBERG_ENGINE=spark go test -timeout 0 -count 1 -run '^TestKills$$/primary' $(TESTFLAGS) ./cmd/lakeferry

soak-model: extensions postgres peers
	LAKEFERRY_MODEL_HISTORIES=$${LAKEFERRY_MODEL_HISTORIES:-2000} go test -timeout 0 -count 1 -run '^TestModel' $(TESTFLAGS) ./loader

soak-kills: extensions postgres peers
	LAKEFERRY_KILLS=$${LAKEFERRY_KILLS:-500} go test -timeout 0 -count 1 -run '^TestKills$$' $(TESTFLAGS) ./cmd/lakeferry

soak-unattended: extensions postgres stores
	LAKEFERRY_SOAK=$${LAKEFERRY_SOAK:-30m} go test -timeout 0 -count 1 -v -run '^TestUnattended$$' $(TESTFLAGS) ./cmd/lakeferry

test-limits: extensions postgres
	go test -tags exhaustive -timeout 0 -count 1 -run '^TestLimits$$|Guest' $(TESTFLAGS) ./loader
	go test -tags exhaustive -timeout 0 -count 1 -run '^TestPeakMemory$$' $(TESTFLAGS) ./cmd/lakeferry

test-bench: extensions postgres postgres-extended stores
	go test -tags exhaustive -timeout 0 -count 1 -run '^(TestEveryWorkload|TestObjectStore)$$' $(TESTFLAGS) ./bench

test-traps: extensions postgres
	go test -tags exhaustive -timeout 0 -count 1 $(TESTFLAGS) ./lake/internal/bounds

fuzz: extensions postgres
	scripts/fuzz.sh $(FUZZTIME) $(PACKAGES)

linter: $(GOLANGCI_LINT)

# A cache that two checkouts share gives one the paths of the other, which then match no exclusion.
lint: export GOLANGCI_LINT_CACHE := $(CURDIR)/.cache/lint

lint: linter
	go vet -tags exhaustive $(PACKAGES)
	$(GOLANGCI_LINT) run --build-tags exhaustive $(PACKAGES)

$(GOLANGCI_LINT):
	scripts/install-golangci-lint.sh .cache/golangci-lint-$(GOLANGCI_LINT_VERSION) $(GOLANGCI_LINT_VERSION)

demo: extensions postgres
	@go run ./internal/rig/cmd/demo bin/lakeferry

bench: extensions postgres stores temporal
	@go run ./internal/rig/cmd/bench bin/lakeferry $(BENCH_FLAGS)

dist: extensions
	scripts/dist.sh

clean:
	rm -rf bin dist .cache
