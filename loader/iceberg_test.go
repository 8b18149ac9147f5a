package loader

import (
	"database/sql"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/internal/rig/engines"
	"github.com/lakeferry/lakeferry/internal/rig/oracle"
)

const createOrders = `
	CREATE TABLE orders (id int PRIMARY KEY, tags int[], paid bool, total numeric(9,2), note text, due timestamptz);
	INSERT INTO orders SELECT g, ARRAY[g, NULL], g % 2 = 0, g / 4.0 - 99, md5(g::text), '2024-01-01' FROM generate_series(1, 2000) g`

// publish is sync, after which Iceberg's readers must find every table as the lake has it.
func (r *rig) publish(statements ...string) {
	r.Helper()
	r.sync(statements...)
	oracle.Borrow(r, r.reader, func(db *sql.DB) { checkPublished(r, db, r.report) })
}

// wantRead compares what an engine reads with a relation, in which @t is table t of the lake.
func (r *rig) wantRead(request engines.Request, relation string) {
	r.Helper()
	oracle.Borrow(r, r.reader, func(db *sql.DB) {
		if err := engines.Compare(db, request, strings.ReplaceAll(relation, "@", "lake.public.")); err != nil {
			r.Fatal(err)
		}
	})
}

// location is where readers without a catalog find a table.
func (r *rig) location(table string) string { return filepath.Join(r.cfg.Data, "public", table) }

// metadataKinds returns the last part of the name of each file that Iceberg has for a table.
func (r *rig) metadataKinds(table string) string {
	r.Helper()
	entries, err := os.ReadDir(filepath.Join(r.location(table), "metadata"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		r.Fatal(err)
	}
	var kinds []string
	for _, entry := range entries {
		name := entry.Name()
		kinds = append(kinds, strings.TrimLeft(name[strings.LastIndex(name, "-")+1:], "v0123456789."))
	}
	slices.Sort(kinds)
	return strings.Join(kinds, " ")
}

func (r *rig) wantMetadata(table, want string) {
	r.Helper()
	if got := r.metadataKinds(table); got != want {
		r.Fatalf("%s has the metadata %q, want %q", table, got, want)
	}
}

const oneSnapshot = "hint.text list.avro manifest.avro metadata.json"

func TestIcebergFollowsChangesDDLAndMaintenance(t *testing.T) {
	r := newRig(t, createOrders, TableSettings{Match: []string{"*"}, Iceberg: new(true), History: new(true)})
	r.publish()
	r.publish("UPDATE orders SET paid = NOT paid WHERE id = 10; DELETE FROM orders WHERE id = 99")
	before := tableNamed(t, r.report, "orders").IcebergMetadata
	r.sync()
	if again := tableNamed(t, r.report, "orders").IcebergMetadata; again != before {
		t.Errorf("without a change the metadata went from %s to %s", before, again)
	}

	// A kill before the hint and the ledger were written leaves those of the snapshot before.
	behind := map[string][]byte{r.location("orders") + "/metadata/version-hint.text": nil, r.cfg.Data + "/_lakeferry/iceberg.json": nil}
	for path := range behind {
		behind[path] = readAll(t, path)
	}
	untouched := r.places("orders WHERE id > 100")
	r.publish("DELETE FROM orders WHERE id = 98; ALTER TABLE orders RENAME note TO remark;; ALTER TABLE orders DROP total, ADD total text")
	r.wantMoved("orders", untouched, 0)
	for path, content := range behind {
		if err := os.WriteFile(path, content, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	r.sync()
	r.wantRead(engines.Iceberg(t, r.location("orders")), "@orders")

	r.publish("ALTER TABLE orders ADD priority int DEFAULT 7;; ALTER TABLE orders RENAME TO sales; DELETE FROM sales WHERE id = 1")
	r.wantRead(engines.Iceberg(t, r.location("sales__history")), "@sales__history")
	if left := r.metadataKinds("orders"); strings.Contains(left, "json") || strings.Contains(left, "hint") || !strings.Contains(left, "list") {
		t.Errorf("the old name has %q, want only what running queries need", left)
	}
	r.publish("ALTER TABLE sales ALTER priority TYPE bigint; CREATE TABLE orders (id text PRIMARY KEY); INSERT INTO orders VALUES ('new')")

	r.publish("DELETE FROM sales WHERE id % 3 = 0")
	mustMaintain(t, keepNothing(r.cfg))
	r.wantRead(engines.Iceberg(t, r.location("sales")), "@sales")
	r.wantMetadata("sales", oneSnapshot)
	r.wantMetadata("orders", oneSnapshot)

	r.sync("DROP TABLE orders")
	if _, err := Drop(t.Context(), DropConfig{Config: r.cfg, Table: "orders"}); err != nil {
		t.Fatal(err)
	}
	r.wantMetadata("orders", "list.avro manifest.avro")
	r.cfg.TableSettings[0].Iceberg = new(false)
	r.cfg.TableSettings[0].Match = []string{"sales"}
	r.sync()
	mustMaintain(t, keepNothing(r.cfg))
	if left, _ := filepath.Glob(r.cfg.Data + "/*/*/metadata/*"); len(left) > 0 || tableNamed(t, r.report, "sales").IcebergMetadata != "" {
		t.Errorf("with nothing published, there is still %q", left)
	}
}

func readAll(t *testing.T, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return content
}

func TestATableThatIcebergCannotHoldKeepsItsLastSnapshot(t *testing.T) {
	r := newRig(t, createOrders+"; UPDATE orders SET note = 'CLASSIFIED' WHERE id = 5; CREATE TABLE other (id int PRIMARY KEY)")
	r.cfg.Iceberg = new(true)
	r.sync()
	r.exec("UPDATE orders SET due = 'infinity' WHERE id = 7; DELETE FROM orders WHERE id > 1000; INSERT INTO other VALUES (1)")
	r.note(wantFailure(t, r.cfg, 3, string(fault.IcebergUnfit), "public.orders", "due", "VARCHAR"))
	r.want("SELECT count(*), max(due) FROM @orders", "1000,infinity")
	r.wantRead(engines.Iceberg(t, tableNamed(t, r.report, "other").IcebergMetadata), "@other")

	// The lake lets go of the files that the last snapshot names.
	report, err := Maintain(t.Context(), keepNothing(r.cfg))
	if passHeld(err) != nil || err == nil || report.Waiting == 0 {
		t.Fatalf("maintain reports %+v", report)
	}
	r.wantRead(engines.Iceberg(t, r.location("orders")), `(SELECT g::INT AS id, [g::INT, NULL] AS tags, g % 2 = 0 AS paid, (g / 4 - 99)::DECIMAL(9,2) AS total,
		if(g = 5, 'CLASSIFIED', md5(g::VARCHAR)) AS note, TIMESTAMPTZ '2024-01-01 00:00:00+00' AS due FROM range(1, 2001) r(g))`)

	// The value is now in a deleted row, which no reader gets.
	r.publish("UPDATE orders SET due = NULL WHERE id = 7")

	r.exec("UPDATE orders SET due = '-infinity' WHERE id = 8")
	r.cfg.TableSettings = []TableSettings{{Match: []string{"orders"}, Omit: []string{"note"}}}
	r.note(wantFailure(t, r.cfg, 3, string(fault.IcebergUnfit), "public.orders"))
	if table := tableNamed(t, r.report, "orders"); table.IcebergMetadata != "" || table.IcebergError == nil {
		t.Errorf("the report has %+v", table)
	}
	r.wantMetadata("orders", "")

	r.cfg.TableSettings[0].Types = map[string]string{"due": "VARCHAR"}
	r.publish()
	r.forget()
}

func TestNoIcebergSnapshotOutlastsWhatItMayShow(t *testing.T) {
	r := newRig(t, `CREATE TABLE a (id int PRIMARY KEY, note text); INSERT INTO a VALUES (1, 'CLASSIFIED');
		CREATE TABLE gone (id int PRIMARY KEY)`)
	r.cfg.Iceberg = new(true)
	r.sync()
	r.exec("DROP TABLE gone; ALTER TABLE a RENAME TO b; CREATE TABLE a (id int PRIMARY KEY, due date); INSERT INTO a VALUES (1, 'infinity')")
	wantFailure(t, r.cfg, 3, string(fault.IcebergUnfit), "public.a")
	r.wantMetadata("a", "")

	r.exec("DROP TABLE a")
	r.cfg.TableSettings = []TableSettings{{Match: []string{"b"}, Omit: []string{"note"}}}
	if report, err := Sync(t.Context(), r.cfg); err != nil || !strings.Contains(strings.Join(report.Warnings, " "), "public.a gets no new") {
		t.Errorf("with a retired table that cannot be published: %v, and the warnings %q", err, report.Warnings)
	}
	r.wantMetadata("b", oneSnapshot)
	r.wantMetadata("gone", "hint.text list.avro metadata.json")

	r.cfg.Iceberg = new(false)
	r.sync()
	r.wantMetadata("gone", "list.avro")
	r.forget()
}

func TestALakeWithoutFieldIDsIsPublishedAsItIs(t *testing.T) {
	r := newRig(t, "SELECT")
	for _, statements := range []string{
		createOrders + `; CREATE TABLE swapped AS SELECT g AS id, 'a' || g AS a, 'b' || g AS b FROM generate_series(1, 3000) g;
		ALTER TABLE swapped ADD PRIMARY KEY (id); CREATE TABLE filled (id int PRIMARY KEY); INSERT INTO filled VALUES (1), (2)`,
		`ALTER TABLE orders RENAME note TO remark; ALTER TABLE orders DROP total; ALTER TABLE filled ADD priority int DEFAULT 7;
		ALTER TABLE swapped RENAME a TO c; ALTER TABLE swapped RENAME b TO a; ALTER TABLE swapped RENAME c TO b`,
		// A text that could spoil the statistics has the released command add a file, as for many rows.
		"DELETE FROM orders WHERE id = 3; INSERT INTO orders VALUES (0, '{}', true, '{AUTHOR}'); INSERT INTO swapped VALUES (0, '{AUTHOR}', 'a')",
	} {
		r.exec(statements)
		if output, err := r.syncAsReleased("70d0651", "{}"); err != nil {
			t.Fatalf("the released command, which `make setup` builds: %v\n%s", err, output)
		}
	}
	r.cfg.NoCompact = true
	r.sync("INSERT INTO orders VALUES (-1, '{}', false, '{AUTHOR}')")
	// This stands for a file of that release's compaction, with the encodings that Spark reads only row by row.
	file := duck.Literal(r.location("orders") + "/compacted.parquet")
	r.exec("INSERT INTO filled VALUES (3, 8)")
	runInLake(t, r.cfg, "COPY (SELECT i::INT AS id, md5(i::VARCHAR) AS remark FROM range(5000, 5100) r(i)) TO "+file+" (PARQUET_VERSION V2);"+
		"CALL ducklake_add_data_files('lake', 'orders', "+file+", schema => 'public', allow_missing => true)")
	places := map[string][]string{"orders": r.places("orders"), "swapped": r.places("swapped"), "filled": r.places("filled")}
	r.cfg.Iceberg = new(true)
	r.publish()
	wantActions(t, r.report, Merged, Unchanged, Unchanged)
	for table, moved := range map[string]int{"orders": 0, "swapped": 1, "filled": 2} {
		r.wantMoved(table, places[table], moved)
		var metadata struct{ Properties map[string]string }
		if err := json.Unmarshal(readAll(t, tableNamed(t, r.report, table).IcebergMetadata), &metadata); err != nil {
			t.Fatal(err)
		}
		if rowByRow := metadata.Properties["read.parquet.vectorization.enabled"] == "false"; rowByRow != (table == "orders") {
			t.Errorf("%s has the properties %v", table, metadata.Properties)
		}
	}
	r.want(`SELECT DISTINCT unnest([min_value, max_value]) FROM __ducklake_metadata_lake.ducklake_file_column_stats
		JOIN __ducklake_metadata_lake.ducklake_column USING (table_id, column_id) WHERE column_name = 'paid' AND min_value IS NOT NULL`, "0 1")
	r.publish("ALTER TABLE orders ADD note text;; UPDATE orders SET note = 'new' WHERE id = 9")
}

func TestOtherEnginesReadAMirror(t *testing.T) {
	r := newRig(t, createOrders+"; ALTER TABLE orders ADD gone int")
	r.sync()
	for _, engine := range []string{"polars", "datafusion"} {
		file := r.texts("SELECT DISTINCT filename FROM @orders")[0]
		r.wantRead(engines.Request{Engine: engine, Path: file}, "read_parquet("+duck.Literal(file)+")")
	}
	r.sync("ALTER TABLE orders DROP gone")
	// The new file is written before the column has its id, which is not the one that its place suggests.
	r.sync("ALTER TABLE orders RENAME note TO remark; ALTER TABLE orders ADD weight float8;; UPDATE orders SET weight = 0.5 WHERE id < 10")
	// The SDK leaves out the last folder of a local data path.
	if err := os.Symlink("data/public", filepath.Join(r.cfg.Lake, "public")); err != nil {
		t.Fatal(err)
	}
	r.wantRead(engines.Request{Engine: "ducklake_sdk", Path: "sqlite:///" + r.cfg.Lake + "/catalog.sqlite", Table: []string{"public", "orders"}}, "@orders")
}
