package loader

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/lakeferry/lakeferry/internal/rig/laketest"
	"github.com/lakeferry/lakeferry/lake"
)

const loseSlot = "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE database = current_database() AND NOT temporary"

func TestACopyLandsAsItsDifference(t *testing.T) {
	r := newRig(t, `
		CREATE TABLE items (id int PRIMARY KEY, n numeric(38), a text, b text); INSERT INTO items SELECT i, 0, 'x', 'y' FROM generate_series(1, 100) i;
		CREATE TABLE odd (rowid int, file_index int); ALTER TABLE odd REPLICA IDENTITY FULL; INSERT INTO odd SELECT i / 4, 0 FROM generate_series(0, 99) i`)
	r.cfg.NoCompact = true
	r.sync()
	items := r.places("items")
	// DuckDB's own hash is the same for 0 and -1.
	r.exec(`UPDATE items SET n = -1 WHERE id = 1; UPDATE items SET a = b, b = a WHERE id = 2; UPDATE items SET a = 'xy', b = '' WHERE id = 3;
		UPDATE items SET n = n WHERE id = 4; DELETE FROM items WHERE id = 5; INSERT INTO items VALUES (0);
		DELETE FROM odd WHERE ctid = '(0,1)'; INSERT INTO odd VALUES (7, 0), (7, 0);;` + loseSlot)
	r.resync()
	checkMirror(t, r.cfg, r.report)
	r.wantCounts("items", "100 read, +1 ~3 -1")
	r.wantCounts("odd", "101 read, +2 ~0 -1")
	r.wantMoved("items", items, 4)

	items = r.places("items")
	r.sync("ALTER TABLE items ALTER a TYPE text USING CASE WHEN id = 9 THEN 'z' ELSE a END")
	r.wantCounts("items", "100 read, +0 ~1 -0")
	r.wantMoved("items", items, 1)

	items = r.places("items")
	r.sync("ALTER TABLE items ALTER a TYPE text USING CASE WHEN id > 9 THEN 'most' ELSE a END")
	checkMirror(t, r.cfg, r.report)
	r.wantCounts("items", "100 read, +0 ~91 -0")
	r.wantMoved("items", items, 100)
}

func TestAnEqualCopyWritesNoFile(t *testing.T) {
	laketest.NeedFormats(t)
	r := newRig(t, `
		CREATE TABLE log AS SELECT i / 2 AS n FROM generate_series(1, 100) i; CREATE TABLE packed AS TABLE log;
		CREATE VIEW seen AS TABLE log; CREATE TABLE kept (n int PRIMARY KEY); INSERT INTO kept VALUES (1), (2)`,
		TableSettings{Match: []string{"packed"}, Format: "vortex"},
		TableSettings{Match: []string{"kept"}, History: new(true), SoftDelete: new(true), SyncedAt: new(true)})
	r.cfg.Tables = []string{"log,packed,seen,kept"}
	r.cfg.Refresh = []string{"kept"}
	r.sync()
	r.sync("DELETE FROM kept WHERE n = 2; INSERT INTO packed VALUES (0)")
	r.wantCounts("packed", "101 read, +1 ~0 -0")
	files := func() []string {
		found, err := filepath.Glob(filepath.Join(r.cfg.Data, "public", "*", "*"))
		if err != nil || len(found) < 5 {
			t.Fatalf("found %q (%v)", found, err)
		}
		return found
	}
	before := files()
	r.sync()
	r.resync()
	if after := files(); !slices.Equal(after, before) {
		t.Errorf("the files were\n%q\nand are\n%q", before, after)
	}
	r.wantCounts("packed", "101 read, +0 ~0 -0")
}

func TestACopyMendsATableWhoseValuesCannotBeRead(t *testing.T) {
	r := newRig(t, "CREATE TABLE items (id int PRIMARY KEY); INSERT INTO items SELECT generate_series(1, 100)")
	r.sync()
	file, err := os.OpenFile(r.texts("SELECT filename FROM @items")[0], os.O_WRONLY, 0)
	laketest.Must(t, err)
	_, err = file.WriteAt(bytes.Repeat([]byte{0xff}, 30), int64(len("PAR1")))
	laketest.Must(t, errors.Join(err, file.Close()))
	r.resync()
	checkMirror(t, r.cfg, r.report)
}

// The difference is found before the run has the catalog lock, so a compaction can still move its rows.
func TestADifferenceOutlastsACompaction(t *testing.T) {
	r := newRig(t, "CREATE TABLE log AS SELECT i / 2 AS n FROM generate_series(1, 100) i")
	r.sync()
	r.exec("DELETE FROM log WHERE ctid IN ('(0,2)', '(0,50)'); INSERT INTO log VALUES (-1)")
	var finish func()
	laketest.Transact(t, laketest.Open(t, r.cfg.lakeOptions(nil)), func(tx *lake.Tx) error {
		finish = r.syncUpToLock()
		const log = "lake.public.log"
		return errors.Join(tx.Exec(t.Context(), "CREATE TEMP TABLE moved AS FROM "+log+" ORDER BY n DESC"),
			tx.Exec(t.Context(), "DELETE FROM "+log), tx.Exec(t.Context(), "INSERT INTO "+log+" FROM moved"))
	})
	finish()
	checkMirror(t, r.cfg, r.report)
	r.wantCounts("log", "99 read, +1 ~0 -2")
}

func TestSoftDeleteTellsKeysApartThatDuckDBHashesAlike(t *testing.T) {
	r := newRig(t, "CREATE TABLE items (id numeric(38) PRIMARY KEY); INSERT INTO items VALUES (0)", TableSettings{Match: []string{"items"}, SoftDelete: new(true)})
	r.sync()
	r.exec("UPDATE items SET id = -1;;" + loseSlot)
	r.resync()
	r.want("SELECT id, _deleted_at IS NULL FROM @items", "-1,true 0,false")
}
