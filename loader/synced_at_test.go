package loader

import (
	"database/sql"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/lakeferry/lakeferry/internal/rig/oracle"
)

// wantStamped runs a step, and takes the ids of the rows of a table whose stamps are then later than any before.
func (r *rig) wantStamped(table, ids string, step func()) {
	r.Helper()
	last := r.texts("SELECT max(_synced_at)::VARCHAR FROM @" + table)[0]
	step()
	r.want("SELECT id FROM @"+table+" WHERE _synced_at > '"+last+"' OR _synced_at IS NULL", ids)
}

func TestAStampMovesOnlyWithItsRow(t *testing.T) {
	for _, mode := range []string{"stream", "refresh"} {
		t.Run(mode, func(t *testing.T) {
			r := newRig(t, `
				CREATE TABLE items (id int PRIMARY KEY, n int, body text); ALTER TABLE items ALTER body SET STORAGE EXTERNAL;
				INSERT INTO items SELECT i, 0, repeat(md5(i::text), 100) FROM generate_series(1, 9) i`,
				TableSettings{Match: []string{"items"}, SoftDelete: new(true), History: new(true)})
			if mode == "refresh" {
				r.cfg.Refresh = []string{"items"}
			}
			r.sync()
			r.cfg.SyncedAt = new(true)
			places := r.places("items")
			r.sync()
			r.wantMoved("items", places, 0)
			r.cfg.SyncedAt = nil
			for _, step := range [][2]string{
				{"UPDATE items SET n = 1 WHERE id = 1; DELETE FROM items WHERE id = 2; INSERT INTO items VALUES (0, 0)", "0 1 2"},
				{"ALTER TABLE items ADD note text DEFAULT 'none'", ""},
				{"ALTER TABLE items ADD drawn float8 DEFAULT random(); UPDATE items SET n = 3 WHERE id = 3", "3"},
				{"ALTER TABLE items ALTER n TYPE bigint USING CASE WHEN id = 4 THEN 4 ELSE n END", "4"},
				{"ALTER TABLE items ALTER n TYPE bigint USING CASE WHEN id > 3 THEN 5 ELSE n END", "4 5 6 7 8 9"},
				{"INSERT INTO items VALUES (2, 0)", "2"},
			} {
				r.wantStamped("items", step[1], func() { r.sync(step[0]) })
			}
			r.wantStamped("items", "5", func() {
				r.exec("ALTER TABLE items ADD state text DEFAULT 'new'; UPDATE items SET state = 'paid' WHERE id = 5")
				r.resync()
			})
			r.wantStamped("items", "", func() { mustMaintain(t, keepNothing(r.cfg)) })
			r.wantStamped("items", "", r.resync)
			r.wantStamped("items", "0 1 2 3 4 5 6 7 8 9", func() { r.sync("TRUNCATE items") })
			r.cfg.SyncedAt = new(false)
			r.sync()
			r.want("SELECT column_name FROM (DESCRIBE @items) WHERE column_name[1] = '_'", "_deleted_at")
		})
	}
}

func TestAStampMovesWhereDDLHidesAChange(t *testing.T) {
	r := newRig(t, `
		CREATE TABLE items (id int PRIMARY KEY, v text, n numeric); INSERT INTO items VALUES (1, '1', NULL), (2, 'none', NULL), (3, NULL, 1.5);
		CREATE TABLE next (id int PRIMARY KEY, v int); INSERT INTO next VALUES (8, 0), (9, 0)`)
	r.cfg.SyncedAt = new(true)
	r.sync()
	for _, step := range [][2]string{
		{"ALTER TABLE items ALTER v TYPE int USING nullif(v, 'none')::int, ADD drawn int GENERATED ALWAYS AS IDENTITY", "2"},
		{"UPDATE items SET n = n + 1e-50 WHERE id = 3", "3"},
		{"DROP TABLE items; ALTER TABLE next RENAME TO items", "8 9"},
	} {
		r.wantStamped("items", step[1], func() { r.sync(step[0]) })
	}
}

var (
	sqlBlock      = regexp.MustCompile("(?s)```sql\n(.*?)```")
	modelConfig   = regexp.MustCompile(`(?s)\{\{ config\(.*unique_key='(\w+)'.*?\) \}\}`)
	ifIncremental = regexp.MustCompile(`(?s)\{% if is_incremental\(\) %\}(.*)\{% endif %\}`)
	loadedAtQuery = regexp.MustCompile(`(?s)loaded_at_query: >-\n(.*?)\n *freshness:`)
)

// The test does what dbt does for the strategy delete+insert.
func TestTheModelOfTheDbtPageFollowsTheMirror(t *testing.T) {
	page, err := os.ReadFile("../docs/dbt.md")
	if err != nil {
		t.Fatal(err)
	}
	r := newRig(t, `
		CREATE TABLE orders (id int PRIMARY KEY, status text, total int); INSERT INTO orders SELECT i, 'new', i FROM generate_series(1, 1000) i`,
		TableSettings{Match: []string{"orders"}, SoftDelete: new(true), SyncedAt: new(true)})
	r.sync()
	model := string(sqlBlock.FindSubmatch(page)[1])
	key := modelConfig.FindStringSubmatch(model)[1]
	model = strings.NewReplacer("{{ source('shop', 'orders') }}", "lake.public.orders", "{{ this }}", "model").Replace(modelConfig.ReplaceAllString(model, ""))
	whole := ifIncremental.ReplaceAllString(model, "")
	db := oracle.Open(t, r.reader)
	db.SetMaxOpenConns(1)
	mustExec(t, db, "CREATE TABLE model AS "+whole)

	for _, step := range []struct {
		name, rows string
		do         func()
	}{
		{"changes", "601", func() {
			r.sync("UPDATE orders SET status = 'paid' WHERE id <= 500; DELETE FROM orders WHERE id > 900; INSERT INTO orders VALUES (0, 'new', 0)")
		}},
		{"a compaction", "0", func() {
			places := r.places("orders")
			r.cfg.TableSettings[0].SortBy = []string{"total DESC"}
			r.sync()
			mustMaintain(t, keepNothing(r.cfg))
			r.wantMoved("orders", places, len(places))
		}},
		{"a resync", "2", func() {
			r.exec("UPDATE orders SET total = 0 WHERE id = 1; DELETE FROM orders WHERE id = 2;;" + loseSlot)
			r.resync()
		}},
		{"a new type", "1", func() {
			r.sync("ALTER TABLE orders ALTER total TYPE numeric(12, 2) USING CASE WHEN id = 3 THEN 3.5 ELSE total END")
		}},
	} {
		step.do()
		mustExec(t, db, "CREATE OR REPLACE TABLE news AS "+ifIncremental.ReplaceAllString(model, "$1")+
			"; DELETE FROM model WHERE "+key+" IN (SELECT "+key+" FROM news); INSERT INTO model FROM news")
		taken := answer(t, db, "SELECT count(*) FROM news")
		differing := answer(t, db, "SELECT count(*) FROM ((FROM model EXCEPT ALL "+whole+") UNION ALL ("+whole+" EXCEPT ALL FROM model))")
		if taken != step.rows || differing != "0" {
			t.Errorf("after %s the model takes %s rows, want %s, and %s differ from the mirror", step.name, taken, step.rows, differing)
		}
	}
	if fresh := answer(t, db, "SELECT ("+string(loadedAtQuery.FindSubmatch(page)[1])+") > now() - INTERVAL 5 MINUTE"); fresh != "true" {
		t.Errorf("the source's freshness is %q", fresh)
	}
}

func answer(t *testing.T, db *sql.DB, query string) string {
	t.Helper()
	rows, err := oracle.Rows(db, "SELECT ("+query+")::VARCHAR")
	if err != nil {
		t.Fatal(err)
	}
	return rows[0][0].String
}
