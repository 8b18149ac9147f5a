package loader

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/lakeferry/lakeferry/internal/rig/engines"
	"github.com/lakeferry/lakeferry/internal/rig/oracle"
	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m, oracle.Setup, engines.Setup, setUpExample) }

// newConfig returns a pipeline from a new, empty database into a lake that does not exist yet.
func newConfig(t testenv.T) Config {
	t.Helper()
	return configFor(t, testenv.Database(t))
}

// configFor returns a pipeline from the given database into a lake that does not exist yet.
func configFor(t testenv.T, source string) Config {
	t.Helper()
	folder, err := os.MkdirTemp("", "lakeferry-test-")
	if err != nil {
		t.Fatalf("%v", err)
	}
	t.Cleanup(func() {
		if err := os.RemoveAll(folder); err != nil {
			t.Errorf("%v", err)
		}
	})
	// With more decoders, what other tests write to the same log would decide how the changes are read.
	return Config{Source: source, Lake: filepath.Join(folder, "lake"), ExtensionDir: testenv.ExtensionDir(t), Workers: 2, Decoders: 1}
}

func mustSync(t testenv.T, cfg Config) Report {
	t.Helper()
	report, err := Sync(context.Background(), cfg)
	if failure, ok := errors.AsType[*Error](err); ok {
		t.Fatalf("sync: %s: %s\nhint: %s", failure.Code, failure.Message, failure.Hint)
	} else if err != nil {
		t.Fatalf("sync: %v", err)
	}
	return report
}

// checkMirror fails the test unless every table that the report calls mirrored equals its source.
func checkMirror(t testenv.T, cfg Config, report Report) {
	t.Helper()
	tables := mirroredTables(report)
	if len(tables) == 0 {
		t.Fatalf("the report names no mirrored table: %+v", report)
	}
	oracle.Check(t, cfg.Source, lakeOf(cfg, report), tables)
}

func lakeOf(cfg Config, report Report) oracle.Lake {
	return oracle.Lake{Attach: report.Lake.Attach, ExtensionDir: cfg.ExtensionDir}
}

func mirroredTables(report Report) []oracle.Table {
	var tables []oracle.Table
	for _, t := range report.Tables {
		if t.Action != Skipped && t.Action != Retired {
			tables = append(tables, oracle.Table{
				Published:    t.IcebergMetadata != "" || t.IcebergError != nil,
				SourceSchema: t.SourceSchema, SourceTable: t.SourceTable, LakeSchema: t.LakeSchema, LakeTable: t.LakeTable,
				Omitted: t.OmittedColumns,
			})
		}
	}
	return tables
}

// wantActions takes one action for each of the report's tables, which are ordered by name.
func wantActions(t *testing.T, report Report, want ...Action) {
	t.Helper()
	var got []Action
	for _, table := range report.Tables {
		got = append(got, table.Action)
		if table.Action == Copied && !slices.Contains(want, Copied) {
			t.Logf("%s was copied, because %s", table.SourceTable, table.Reason)
		}
	}
	if !slices.Equal(got, want) {
		t.Errorf("the tables were %v, want %v", got, want)
	}
}

// wantFailure runs a sync that must fail with an exit code and a code, and with the texts in its message or hint.
func wantFailure(t *testing.T, cfg Config, exit int, code string, texts ...string) Report {
	t.Helper()
	report, err := Sync(t.Context(), cfg)
	failure, failed := errors.AsType[*Error](err)
	if !failed || failure.ExitCode != exit || failure.Code != code {
		t.Fatalf("got error %#v, want exit code %d and %s", err, exit, code)
	}
	said := failure.Message + "\n" + failure.Hint
	if failure.Hint == "" || strings.Count(said, "\n") != 1 {
		t.Errorf("the error is not one line of cause and one of remedy: %q", said)
	}
	for _, text := range texts {
		if !strings.Contains(said, text) {
			t.Errorf("the error does not hold %q:\n%s", text, said)
		}
	}
	return report
}

// scalar runs a query at the source that yields one value. Like waitFor, it may be called from any goroutine.
func scalar[T any](t *testing.T, url, query string, args ...any) (value T) {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), url)
	if err == nil {
		err = errors.Join(conn.QueryRow(t.Context(), query, args...).Scan(&value), conn.Close(t.Context()))
	}
	if err != nil {
		t.Errorf("%v\nin: %s", err, query)
	}
	return value
}

// waitFor returns once a query at the source yields true.
func waitFor(t *testing.T, url, query string, args ...any) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !scalar[bool](t, url, query, args...) && !t.Failed(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Errorf("waited in vain for: %s", query)
		}
	}
}

// setUpExample gives the examples their environment.
func setUpExample(t testenv.T) {
	cfg := newConfig(t)
	testenv.Exec(t, cfg.Source, "CREATE TABLE orders (id int PRIMARY KEY, paid bool); INSERT INTO orders VALUES (1, true), (2, false)")
	err := errors.Join(os.Setenv("SHOP_URL", cfg.Source), os.Setenv("SHOP_LAKE", cfg.Lake), os.Setenv("LAKEFERRY_EXTENSION_DIR", cfg.ExtensionDir))
	if err != nil {
		t.Fatalf("%v", err)
	}
}
