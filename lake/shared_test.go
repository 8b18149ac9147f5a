package lake

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/rig/oracle"
	"github.com/lakeferry/lakeferry/internal/rig/testenv"
	"github.com/lakeferry/lakeferry/internal/store"
)

// foreignWriter returns a function that runs statements in a stock DuckDB.
func foreignWriter(t *testing.T, lake oracle.Lake) func(statements string) {
	lake.ExtensionDir, lake.Writable = testenv.ExtensionDir(t), true
	db := oracle.Open(t, lake)
	return func(statements string) {
		t.Helper()
		if _, err := db.ExecContext(t.Context(), statements); err != nil {
			t.Fatalf("%v\nin: %s", err, statements)
		}
	}
}

func TestForeignWritersCannotStarveACommit(t *testing.T) {
	t.Parallel()
	var warnings []string
	options := Options{Location: testenv.Database(t), Data: t.TempDir(), Create: true, Warn: func(w string) { warnings = append(warnings, w) }}
	g := newLedger(t, options)
	foreign := foreignWriter(t, oracle.Lake{Attach: g.Attach()})
	foreign("CREATE TABLE lake.main.theirs (n INTEGER)")
	for _, c := range []struct{ interruptions, warnings int }{{2, 0}, {1000, 1}} {
		attempts := 0
		err := g.batch(func() {
			if attempts++; attempts <= c.interruptions {
				foreign("INSERT INTO lake.main.theirs VALUES (1)")
			}
		})
		if err != nil || attempts < 3 || len(warnings) != c.warnings {
			t.Fatalf("after %d attempts: %v, with the warnings %q", attempts, err, warnings)
		}
		g.check()
		wantCount(t, g.Lake, "SELECT snapshot_id FROM "+counter.SQL(), g.snapshot)
	}
}

func TestTheOptionsOfAnExistingLakeHold(t *testing.T) {
	t.Parallel()
	folder, catalog := t.TempDir(), testenv.Database(t)
	for name, attach := range map[string]string{"postgres": "ducklake:postgres:" + catalog, "duckdb": "ducklake:" + folder + "/catalog.duckdb"} {
		data := filepath.Join(folder, name) + "/"
		foreignWriter(t, oracle.Lake{Attach: attach, Options: []string{`METADATA_SCHEMA 'My Lake'`, "DATA_PATH '" + data + "'"}})(`
			CREATE TABLE lake.main.gzipped (id BIGINT, note VARCHAR); CREATE TABLE lake.main.inlined (id BIGINT, note VARCHAR);
			CALL lake.set_option('parquet_compression', 'zstd'); CALL lake.set_option('parquet_version', 2);
			CALL lake.set_option('parquet_row_group_size', 4096); CALL lake.set_option('require_commit_message', true);
			CALL lake.set_option('parquet_compression', 'gzip', table_name => 'gzipped');
			CALL lake.set_option('data_inlining_row_limit', 5, table_name => 'inlined'); DETACH lake`)
		options := Options{Location: attach, ExtensionDir: testenv.ExtensionDir(t)}
		if _, err := Open(t.Context(), options); !errors.Is(err, ErrMissing) {
			t.Errorf("%s: without its metadata schema: %v", name, err)
		}
		options.MetadataSchema = "My Lake"
		l := openLake(t, options)
		ours := filledTable(t, l, "ours", 10)
		wantCount(t, l, "SELECT count(*) FROM parquet_metadata('"+data+"main/ours/*') WHERE compression = 'ZSTD'", 2)
		file, err := l.WriteFiles(t.Context(), numberedTable(t, l, "gzipped"), firstRows(t, 10))
		if err != nil {
			t.Fatal(err)
		}
		wantCount(t, l, "SELECT count(*) FROM parquet_metadata('"+file[0].Path+"') WHERE compression = 'GZIP'", 2)
		ours.Name.Table = "inlined"
		merge := Merge{Inserts: stageRows(t, l, 1)}
		_, err = l.Transact(t.Context(), "inlined", func(tx *Tx) error { return tx.Merge(t.Context(), ours, merge) })
		wantFault(t, err, fault.Act, "lake_unsupported")

		// All that a notebook needs is in the reader's statements.
		statements := l.ReaderSQL(true)
		if err := l.Close(); err != nil {
			t.Fatal(err)
		}
		foreignWriter(t, oracle.Lake{Attach: attach, Options: []string{`METADATA_SCHEMA 'My Lake'`}})(
			"DETACH lake; " + statements[len(statements)-1] + "; FROM lake.main.ours")
	}
}

func TestAnEncryptedLakeIsRefusedByName(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "catalog.duckdb")
	foreignWriter(t, oracle.Lake{Attach: "ducklake:" + file, Options: []string{"ENCRYPTED"}})("DETACH lake")
	_, err := Open(t.Context(), Options{Location: "duckdb:" + file, ExtensionDir: testenv.ExtensionDir(t)})
	if wantFault(t, err, fault.Usage, "lake_unsupported"); err == nil || !strings.Contains(err.Error(), "encrypted") {
		t.Errorf("got %v", err)
	}
}

func TestFilesReachAStoreInPartsAndAreSwept(t *testing.T) {
	t.Parallel()
	bucket := testenv.S3(t)
	options := Options{Location: filepath.Join(t.TempDir(), "lake"), Data: bucket.Folder(), Create: true, S3: S3{Endpoint: bucket.Endpoint()}}
	if err := openLake(t, options).Close(); err != nil {
		t.Fatal(err)
	}
	options.Data = "" // now only the catalog file says that there is a store
	l := openLake(t, options)
	l.partBytes = 1
	const rows = 300_000
	table := filledTable(t, l, "t", rows)
	stored := func() (n int) {
		if err := l.store.List(t.Context(), table.Folder, func(store.File) { n++ }); err != nil {
			t.Fatal(err)
		}
		return n
	}
	parts := stored()
	if local, _ := os.ReadDir(l.engine.Spill()); parts < 2 || len(local) > 0 {
		t.Errorf("the store has %d parts, and the spill folder %v", parts, local)
	}
	for name, remove := range map[string]func([]File) error{
		"Discard": func(file []File) error { l.Discard(file); return nil },
		"Sweep":   func([]File) error { return l.Sweep(t.Context(), []Table{table}) },
	} {
		file, err := l.WriteFiles(t.Context(), table, firstRows(t, rows))
		if err != nil || CountRows(file) != rows || stored() != 2*parts {
			t.Fatalf("wrote %+v: %v", file, err)
		}
		if err := remove(file); err != nil || stored() != parts {
			t.Errorf("%s left %d files instead of %d: %v", name, stored(), parts, err)
		}
	}
	wantCount(t, l, "SELECT sum(id)::BIGINT FROM lake.main.t", rows*(rows+1)/2)
}

// The profile's process hands out keys that are about to expire, and the later ones may only read.
func TestCredentialsAreRenewed(t *testing.T) {
	store, folder := testenv.S3(t), t.TempDir()
	options := Options{Location: folder + "/lake", Data: store.Folder(), Create: true, S3: S3{Endpoint: store.Endpoint()}, StallTimeout: 12 * time.Second}
	handOut := func(id, secret string) {
		keys := fmt.Sprintf(`{"Version": 1, "AccessKeyId": %q, "SecretAccessKey": %q, "Expiration": %q}`, id, secret, time.Now().Add(time.Minute).Format(time.RFC3339))
		if err := errors.Join(os.WriteFile(folder+"/next", []byte(keys), 0o600), os.Rename(folder+"/next", folder+"/keys")); err != nil {
			t.Fatal(err)
		}
	}
	if err := os.WriteFile(folder+"/config", []byte("[default]\ncredential_process = cat "+folder+"/keys\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("AWS_CONFIG_FILE", folder+"/config")
	t.Setenv("AWS_ACCESS_KEY_ID", "")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "")
	handOut(testenv.S3KeyID, testenv.S3Secret)
	l := openLake(t, options)
	write := func() error { return l.Exec(t.Context(), "COPY (SELECT 1) TO '"+options.Data+"one.parquet'") }
	if err := write(); err != nil {
		t.Fatal(err)
	}
	handOut(testenv.S3ReaderKeyID, testenv.S3ReaderSecret)
	var err error
	for deadline := time.Now().Add(time.Minute); err == nil && time.Now().Before(deadline); time.Sleep(300 * time.Millisecond) {
		err = write()
	}
	if err == nil || !strings.Contains(err.Error(), "403") {
		t.Errorf("DuckDB kept its first keys: %v", err)
	}
}

func TestDuckDBsFailuresAtAStoreAreToldApart(t *testing.T) {
	t.Parallel()
	store := testenv.S3(t)
	proxy, endpoint := testenv.ProxyURL(t, store.Endpoint())
	options := Options{Location: filepath.Join(t.TempDir(), "lake"), Data: store.Folder(), Create: true, S3: S3{Endpoint: endpoint}, StallTimeout: 6 * time.Second}
	l := openLake(t, options)
	read, write := "FROM '"+options.Data+"one.parquet'", "COPY (SELECT 1) TO '"+options.Data+"one.parquet'"
	if err := l.Exec(t.Context(), read); err == nil || fault.Transient(err) {
		t.Errorf("a missing file gives %v", err)
	}
	if err := l.Exec(t.Context(), write); err != nil {
		t.Fatal(err)
	}
	var spoil atomic.Bool
	proxy.Intercept(func(m testenv.Message) testenv.Verdict {
		if spoil.Load() && bytes.HasPrefix(m.Data, []byte("HTTP/1.1 20")) {
			copy(m.Data, "HTTP/1.1 503")
		}
		return testenv.Pass
	})
	for name, fail := range map[string]func(){"down": proxy.Down, "frozen": proxy.Freeze, "busy": func() { spoil.Store(true) }} {
		fail()
		for _, statement := range []string{read, write} {
			began := time.Now()
			err := l.Exec(t.Context(), statement)
			t.Logf("%s, after %s: %v", name, time.Since(began), err)
			wantFault(t, err, fault.Retry, "store_unreachable")
		}
		spoil.Store(false)
		proxy.Thaw()
	}
}
