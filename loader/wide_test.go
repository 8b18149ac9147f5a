package loader

import (
	"fmt"
	"strings"
	"testing"

	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

// wideRows is a table whose bodies together are larger than DuckDB's memory.
type wideRows struct {
	rows int
	// body is the expression for the body of the row id.
	body string
	// configure sets the memory.
	configure func(*Config)
	// verify compares every byte after each step, and not only the ends and the lengths of the bodies.
	verify bool
}

// repeating is a body that compresses so well that a batch of changes, or a file, holds very many.
func repeating(bytes int) string { return fmt.Sprintf("repeat(md5(id::text), %d)", bytes/32) }

// wideTable is a pipeline with one table of wide rows, named t.
type wideTable struct {
	*testing.T
	cfg    Config
	verify bool
	report Report
}

// start copies the table. definition follows its column id, and more follows the table.
func (w wideRows) start(t *testing.T, definition, more string, change func(*Config)) *wideTable {
	cfg := newConfig(t)
	w.configure(&cfg)
	change(&cfg)
	table := &wideTable{T: t, cfg: cfg, verify: w.verify}
	table.step(Copied, fmt.Sprintf(`
		CREATE TABLE t (id int %s, n int, body text COMPRESSION lz4) WITH (toast_tuple_target = 128); %s;
		INSERT INTO t SELECT id, 0, %s FROM generate_series(1, %d) id`, definition, more, w.body, w.rows))
	return table
}

func (w *wideTable) step(want Action, statements string) {
	w.Helper()
	testenv.Exec(w.T, w.cfg.Source, statements)
	w.report = mustSync(w.T, w.cfg)
	wantActions(w.T, w.report, want)
	if w.verify && len(w.cfg.Append) == 0 {
		if _, err := Verify(w.Context(), VerifyConfig{Config: w.cfg}); err != nil {
			w.Fatalf("verify after %q: %v", statements, err)
		}
	}
}

func (w *wideTable) resync(statements string) {
	w.Helper()
	testenv.Exec(w.T, w.cfg.Source, statements)
	if _, err := Resync(w.Context(), ResyncConfig{Config: w.cfg}); err != nil {
		w.Fatalf("resync after %q: %v", statements, err)
	}
}

// wideTotal ties each body to its row, in words that Postgres and DuckDB share.
const wideTotal = `SELECT concat(count(*), ' ', md5(string_agg(concat(id, ' ', n, ' ', head, ' ', size), ',' ORDER BY id)))
	FROM (SELECT id, n, substr(body, 1, 32) AS head, bit_length(body) AS size FROM %s) r`

// total describes some of the source's rows, as they are now.
func (w *wideTable) total(where string) string {
	return sourceText(w.T, w.cfg.Source, fmt.Sprintf(wideTotal, "t WHERE "+where))
}

func (w *wideTable) want(rows, total string) {
	w.Helper()
	if got := lakeText(w.T, w.cfg, w.report, fmt.Sprintf(wideTotal, "lake.public."+rows)); got != total {
		w.Fatalf("%s gives %s, want %s", rows, got, total)
	}
}

func (w wideRows) run(t *testing.T) {
	t.Run("history and soft delete", w.keepsVersionsAndDeletedRows)
	t.Run("without a key", w.mergesWithoutAKey)
	t.Run("append", w.keepsAppendedRows)
}

func (w wideRows) keepsVersionsAndDeletedRows(t *testing.T) {
	table := w.start(t, "PRIMARY KEY", "", func(cfg *Config) {
		cfg.TableSettings = []TableSettings{{Match: []string{"t"}, History: new(true), SoftDelete: new(true)}}
	})
	first := table.total("true")
	table.step(Merged, "UPDATE t SET n = 1, id = CASE WHEN id % 8 = 0 THEN -id ELSE id END")
	table.want("t WHERE _deleted_at IS NULL", table.total("true"))
	table.want("t__history WHERE _valid_to IS NOT NULL", first)

	table.resync("UPDATE t SET n = 2 WHERE id % 8 = 1; DELETE FROM t WHERE id % 8 = 2")
	table.want("t__history WHERE _valid_to IS NULL", table.total("true"))

	last := table.total("true")
	table.step(Merged, "DELETE FROM t")
	table.want("t WHERE _deleted_at = (SELECT max(_deleted_at) FROM lake.public.t)", last)
	table.want("t__history WHERE _valid_to = (SELECT max(_valid_to) FROM lake.public.t__history)", last)
	if _, err := Maintain(t.Context(), MaintainConfig{Config: table.cfg}); err != nil {
		t.Fatal(err)
	}
	table.want("t__history WHERE _valid_to = (SELECT max(_valid_to) FROM lake.public.t__history)", last)
}

func (w wideRows) mergesWithoutAKey(t *testing.T) {
	table := w.start(t, "", "ALTER TABLE t REPLICA IDENTITY FULL", func(cfg *Config) { cfg.History = new(true) })
	going := table.total("id % 2 = 0")
	table.step(Merged, "DELETE FROM t WHERE id % 2 = 0")
	table.want("t", table.total("true"))
	table.want("t__history WHERE _valid_to IS NOT NULL", going)
}

func (w wideRows) keepsAppendedRows(t *testing.T) {
	table := w.start(t, "PRIMARY KEY", "", func(cfg *Config) { cfg.Append = []string{"t"} })
	gone := table.total("id % 8 = 0")
	// Each row that stays takes a narrow and a wide value from the new copy.
	table.step(Copied, `DELETE FROM t WHERE id % 8 = 0; ALTER TABLE t ADD more text COMPRESSION lz4;
		ALTER TABLE t ALTER n TYPE bigint USING n + 1, ALTER more TYPE text USING body`)
	table.want("t WHERE more = body", table.total("true"))
	table.want("t WHERE id % 8 = 0", gone)

	// Postgres is asked which of the old rows the filter leaves out.
	table.cfg.TableSettings = []TableSettings{{Match: []string{"t"}, Filter: new("body LIKE 'a%'")}}
	table.step(Copied, "SELECT")
	table.want("t WHERE id % 8 <> 0 OR body NOT LIKE 'a%'", table.total("body LIKE 'a%'"))
}

func TestWideRowsMergeWithinMemory(t *testing.T) {
	t.Parallel()
	wideRows{rows: 200, body: repeating(200 << 10), configure: func(cfg *Config) { cfg.limits.lakeBytes = 40 << 20 }}.run(t)
}

// DuckDB writes the files of a table with gzip, from records that can be read only once.
func TestACopyThatRunsOutOfMemoryStartsOverWithLess(t *testing.T) {
	t.Parallel()
	cfg := newConfig(t)
	cfg.Memory = minMemory
	cfg.TableSettings = []TableSettings{{Match: []string{"t"}, Compression: "gzip"}}
	testenv.Exec(t, cfg.Source, "CREATE TABLE t (id int PRIMARY KEY, body text COMPRESSION lz4); INSERT INTO t SELECT 1, repeat('a', 35 << 20)")
	report := mustSync(t, cfg)
	if len(report.Warnings) != 1 || !strings.Contains(report.Warnings[0], "too little for all threads") {
		t.Errorf("the warnings are %q", report.Warnings)
	}
	if got := lakeText(t, cfg, report, "SELECT (strlen(body) >> 20)::VARCHAR FROM lake.public.t"); got != "35" {
		t.Errorf("the lake has %s MiB", got)
	}
}
