package loader

import (
	"bytes"
	"context"
	"database/sql"
	"encoding/json"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/lakeferry/lakeferry/internal/extension"
	"github.com/lakeferry/lakeferry/internal/rig/oracle"
	"github.com/lakeferry/lakeferry/internal/rig/pgserver"
	"github.com/lakeferry/lakeferry/internal/rig/testenv"
	"github.com/lakeferry/lakeferry/lake"
)

const (
	makeItems   = "CREATE TABLE items (id int PRIMARY KEY, n int); INSERT INTO items SELECT i, 0 FROM generate_series(1, 100) i"
	changeItems = "UPDATE items SET n = n + 1 WHERE id % 3 = 0; DELETE FROM items WHERE id = (SELECT min(id) FROM items)"
)

// syncAndCompare fails unless the lake then equals the source, and the report holds no secret.
func syncAndCompare(t *testing.T, cfg Config, reader oracle.Lake) Report {
	t.Helper()
	report := mustSync(t, cfg)
	wantNoSecret(t, report)
	if reader.Attach == "" {
		reader.Attach = report.Lake.Attach
	}
	oracle.Borrow(t, reader, func(db *sql.DB) {
		if found := oracle.Compare(t, oracle.Connect(t, cfg.Source), db, mirroredTables(report)); len(found) > 0 || len(report.Tables) == 0 {
			t.Fatalf("of %d tables, these differ: %q", len(report.Tables), found)
		}
	})
	return report
}

func wantNoSecret(t *testing.T, report Report) {
	t.Helper()
	text, err := json.Marshal(report)
	if err != nil || bytes.Contains(text, []byte("-secret-")) || bytes.Contains(text, []byte("password=")) {
		t.Errorf("the report holds a secret (%v): %s", err, text)
	}
}

// readAsAttachSays runs a reader's statements in a DuckDB that has the installed extensions, and can get no others.
// secret, unless it is empty, takes the place of theirs.
func readAsAttachSays(t *testing.T, cfg Config, secret string) {
	t.Helper()
	options := cfg.lakeOptions(nil)
	options.ReadOnly = true
	l, err := lake.Open(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	statements := l.ReaderSQL(true)
	if err := l.Close(); err != nil {
		t.Fatal(err)
	}
	db, err := sql.Open("duckdb", "?"+url.Values{
		"extension_directory": {cfg.ExtensionDir}, "custom_extension_repository": {t.TempDir()}, "autoinstall_known_extensions": {"false"},
	}.Encode())
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	for _, statement := range statements {
		if name, found := strings.CutPrefix(statement, "INSTALL "); found && !slices.Contains(append(extension.Names(), extension.Azure), name) {
			t.Errorf("a reader needs %s, which is not installed", name)
		}
		if secret != "" && strings.Contains(statement, " SECRET ") {
			statement = secret
		}
		if _, err := db.Exec(statement); err != nil {
			t.Fatalf("%s: %v", statement, err)
		}
	}
	var sum int
	if err := db.QueryRow("SELECT sum(n) FROM lake.public.items").Scan(&sum); err != nil || sum != 33 {
		t.Errorf("the reader gets %d, %v", sum, err)
	}
}

func TestEveryStoreTakesACopyAndAMerge(t *testing.T) {
	mirror := func(t *testing.T, cfg Config, reader oracle.Lake) {
		testenv.Exec(t, cfg.Source, makeItems)
		cfg.Iceberg = new(true)
		mustSync(t, cfg)
		want := strings.TrimSuffix(cfg.Data, "/") + "/public/items/"
		cfg.Data = "" // the lake remembers it
		testenv.Exec(t, cfg.Source, changeItems)
		if table := tableNamed(t, syncAndCompare(t, cfg, reader), "items"); table.Action != Merged || table.URL != want ||
			table.IcebergMetadata != want+"metadata/v1000002.metadata.json" {
			t.Errorf("got %+v, want a merge and a second Iceberg snapshot at %s", table, want)
		}
	}
	t.Run("gs", func(t *testing.T) {
		cfg, reader := sharedLake(t, testenv.Database(t))
		cfg.Data = strings.Replace(cfg.Data, "s3", "gs", 1)
		reader.Setup[0] = strings.Replace(reader.Setup[0], "TYPE s3", "TYPE gcs", 1)
		cfg.S3.Endpoint = strings.TrimPrefix(cfg.S3.Endpoint, "http://")
		cfg.S3.NoSSL = true
		mirror(t, cfg, reader)
		readAsAttachSays(t, cfg, "")
	})
	t.Run("az", func(t *testing.T) {
		connection, certificate := testenv.StartAzure(t)
		t.Setenv("AZURE_STORAGE_CONNECTION_STRING", connection)
		cfg, reader := folderLake(t, testenv.Database(t))
		cfg.Data = "az://nowhere/shop"
		t.Setenv("CURL_CA_INFO", os.DevNull)
		syncFailingWithTable(t, cfg, "config_invalid", 2)
		t.Setenv("CURL_CA_INFO", certificate)
		syncFailingWithTable(t, cfg, "store_missing", 2)
		cfg.Data = "az://lake/shop"
		reader.Setup = []string{"CREATE OR REPLACE SECRET store (TYPE azure, CONNECTION_STRING '" + connection + "')",
			"SET GLOBAL azure_transport_option_type = 'curl'"}
		mirror(t, cfg, reader)
		// The printed secret would ask Entra ID, so it gives way to one with the key.
		readAsAttachSays(t, cfg, reader.Setup[0])
	})
}

func syncFailingWithTable(t *testing.T, cfg Config, code string, exit int) {
	t.Helper()
	cfg.Source = testenv.Database(t)
	testenv.Exec(t, cfg.Source, makeItems)
	wantNoSecret(t, syncFailing(t, cfg, code, exit))
}

// A data path is for good, so a mistake must be found before the catalog is made.
func TestAWrongStoreLeavesNoCatalog(t *testing.T) {
	cfg, _ := sharedLake(t, testenv.Database(t))
	testenv.Exec(t, cfg.Source, makeItems)
	for _, c := range []struct {
		id, secret, data, code string
		exit                   int
	}{
		{testenv.S3KeyID, "wrong-secret-1", cfg.Data, "store_auth", 3},
		{testenv.S3ReaderKeyID, testenv.S3ReaderSecret, cfg.Data, "store_auth", 3},
		{"", "", cfg.Data, "store_auth", 3},
		{testenv.S3KeyID, testenv.S3Secret, "s3://nowhere/lake", "store_missing", 2},
		{testenv.S3KeyID, testenv.S3Secret, "s3://me:my-secret-1@lake/x", "lake_invalid", 2},
		{testenv.S3KeyID, testenv.S3Secret, "", "lake_invalid", 2},
	} {
		t.Setenv("AWS_ACCESS_KEY_ID", c.id)
		t.Setenv("AWS_SECRET_ACCESS_KEY", c.secret)
		wrong := cfg
		wrong.Data = c.data
		wantNoSecret(t, syncFailing(t, wrong, c.code, c.exit))
	}
	if tables := sourceText(t, cfg.Lake, "SELECT count(*)::text FROM pg_tables WHERE schemaname = 'public'"); tables != "0" {
		t.Errorf("the catalog has %s tables", tables)
	}
}

func TestACatalogInsideTheSourceIsNotMirrored(t *testing.T) {
	t.Parallel()
	cfg, reader := folderLake(t, testenv.Database(t))
	_, otherAddress := testenv.ProxyURL(t, cfg.Source)
	cfg.Lake = otherAddress
	cfg.Data = t.TempDir()
	testenv.Exec(t, cfg.Source, makeItems+"; CREATE SCHEMA theirs; CREATE TABLE theirs.ducklake_table (id int PRIMARY KEY)")
	for range 2 {
		if report := syncAndCompare(t, cfg, reader); len(report.Tables) != 2 || len(report.Warnings) > 0 {
			t.Fatalf("got the tables %+v and the warnings %q", report.Tables, report.Warnings)
		}
		testenv.Exec(t, cfg.Source, changeItems)
	}
}

// failAt has a proxy call fail at the first request with some text, and mend when the run has noticed.
func failAt(cfg *Config, proxy *testenv.Proxy, text string, fail, mend func()) (failures *[]string) {
	var once sync.Once
	proxy.Intercept(func(m testenv.Message) testenv.Verdict {
		if m.ToServer && bytes.Contains(m.Data, []byte(text)) {
			once.Do(fail)
		}
		return testenv.Pass
	})
	failures = new([]string)
	cfg.Observe = func(report Report) {
		if report.Error != nil {
			*failures = append(*failures, report.Error.Code)
			mend()
		}
	}
	return failures
}

func TestARunOutlastsItsCatalogAndItsStore(t *testing.T) {
	t.Parallel()
	cfg, reader := folderLake(t, testenv.Database(t))
	server := testenv.StartPostgres(t, pgserver.Options{HBA: "host all ferry 127.0.0.1/32 scram-sha-256"})
	const password = `p@ss/'\ -secret-%`
	testenv.Exec(t, server.URL("postgres"), "CREATE ROLE ferry LOGIN CREATEDB PASSWORD $$"+password+"$$")
	store := testenv.StartS3(t)
	catalogProxy, catalog := testenv.ProxyURL(t, server.URL("made_by_the_run"))
	storeProxy, endpoint := testenv.ProxyURL(t, store.Endpoint())
	cfg.Data = store.Folder()
	cfg.S3.Endpoint = endpoint
	cfg.StallTimeout = 6 * time.Second
	reader.Attach = "ducklake:postgres:" + server.URL("made_by_the_run")
	reader.Setup = []string{store.Secret()}
	login := func(password string) {
		cfg.Lake = strings.Replace(catalog, "postgres@", url.UserPassword("ferry", password).String()+"@", 1)
	}
	testenv.Exec(t, cfg.Source, makeItems)
	login("wrong-secret-1")
	wantNoSecret(t, syncFailing(t, cfg, "lake_auth", 3))
	login(password)
	restart := func(proxy *testenv.Proxy, restart func() error) func() {
		return func() {
			proxy.Down()
			if restart() != nil {
				t.Error("the restart failed")
			}
		}
	}
	const catalogWrite, copyUpload, mergeUpload = "ducklake_snapshot_changes VALUES", "/items/lakeferry-", "-delete.parquet"
	for _, c := range []struct {
		name  string
		proxy *testenv.Proxy
		at    string
		fail  func()
		code  string
	}{
		{"store frozen in the copy", storeProxy, "PUT /lake/test-1/public" + copyUpload, storeProxy.Freeze, "store_unreachable"},
		{"store restarted in a merge", storeProxy, mergeUpload, restart(storeProxy, store.Restart), "store_unreachable"},
		{"catalog frozen", catalogProxy, catalogWrite, catalogProxy.Freeze, "lake_unreachable"},
		{"catalog restarted", catalogProxy, catalogWrite, restart(catalogProxy, func() error { return server.Restart(context.Background()) }), "lake_unreachable"},
	} {
		failures := failAt(&cfg, c.proxy, c.at, c.fail, c.proxy.Thaw)
		began := time.Now()
		// On a busy machine a server can miss the short timeout by itself, which a run does not retry before it has started.
		for attempt := 0; attempt < 5 && len(*failures) == 0; attempt++ {
			if report, err := Sync(t.Context(), cfg); err == nil {
				break
			} else if len(*failures) > 0 || !strings.HasSuffix(report.Error.Code, "_unreachable") {
				t.Fatalf("%s: %v", c.name, err)
			}
		}
		syncAndCompare(t, cfg, reader)
		if len(*failures) == 0 || (*failures)[0] != c.code {
			t.Errorf("%s: the run met %q, want %s", c.name, *failures, c.code)
		}
		t.Logf("%s: done after %s", c.name, time.Since(began))
		testenv.Exec(t, cfg.Source, changeItems)
	}
}
