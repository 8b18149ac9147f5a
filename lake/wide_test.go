package lake_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/lakeferry/lakeferry/internal/rig/laketest"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/lake/maintain"
	"github.com/lakeferry/lakeferry/lake/vortex"
)

// TestWideRows lowers the memory that sizes go by, but not DuckDB's limit, so that short rows count as wide.
func TestWideRows(t *testing.T) {
	laketest.NeedFormats(t)
	l := laketest.Fresh(t)
	l.Engine().Memory = 64 << 10
	for name, test := range map[string]func(*testing.T, *lake.Lake){
		"a long value is deleted only by an equal one": deletesOnlyEqualValues,
		"a tally holds no long value":                  talliesDigests,
		"deletes come in pieces":                       deletesInPieces,
		"patches come in pieces":                       patchesInPieces,
		"Vortex files stay small":                      keepsVortexFilesSmall,
		"compaction leaves out a sort":                 compactsWithoutSorting,
	} {
		t.Run(name, func(t *testing.T) { test(t, l) })
	}
}

func merge(t *testing.T, l *lake.Lake, table lake.Table, m lake.Merge) error {
	_, err := l.Transact(t.Context(), "", func(tx *lake.Tx) error { return tx.Merge(t.Context(), table, m) })
	return errors.Join(err, m.Drop(t.Context()))
}

func deletesOnlyEqualValues(t *testing.T, l *lake.Lake) {
	const long = "repeat('a', 100)"
	const zeros = "list_transform(range(100), lambda i: 0::DOUBLE)"
	for i, c := range []struct{ name, sqlType, held, going, other string }{
		{"v", "VARCHAR", long, long, "sha256(" + long + ")"},
		{"rowid", "VARCHAR", long, long, long + " || 'b'"},
		{"v", "BLOB", long + "::BLOB", long + "::BLOB", "NULL"},
		{"v", "JSON[]", "[to_json(" + long + "), NULL]", "[to_json(" + long + "), NULL]", "[to_json(" + long + "), 'null']"},
		{"v", "VARCHAR[]", "[" + long + ", 'b']", "[" + long + ", 'b']", "[" + long + " || ', b']"},
		{"v", "DOUBLE[]", zeros + " || ['nan'::DOUBLE]", "list_transform(" + zeros + " || ['nan'::DOUBLE], lambda x: -x)", zeros + " || [NULL]"},
	} {
		table := laketest.Describe(l, fmt.Sprint("multiset", i), "n INTEGER, "+c.name+" "+c.sqlType)
		row := func(value string) string { return fmt.Sprintf("(1, (%s)::%s)", value, c.sqlType) }
		laketest.Create(t, l, table, "VALUES "+strings.Join([]string{row(c.other), row(c.held), row(c.held), row(c.held)}, ", "))
		twice := func() lake.Merge {
			return lake.Merge{Deletes: laketest.Stage(t, l, 2, "VALUES "+row(c.going)+", "+row(c.going))}
		}
		laketest.Must(t, merge(t, l, table, twice()))
		if err := merge(t, l, table, twice()); !errors.Is(err, lake.ErrDiverged) {
			t.Errorf("%s: two deletes of one row gave %v", c.sqlType, err)
		}
		laketest.WantRows(t, l, fmt.Sprintf("SELECT %s IS NOT DISTINCT FROM (%s)::%s FROM %s", c.name, c.held, c.sqlType, table.Name.SQL()),
			"true", "false")
	}
}

func talliesDigests(t *testing.T, l *lake.Lake) {
	laketest.Transact(t, l, func(tx *lake.Tx) error {
		rows := "(SELECT repeat(md5(range::VARCHAR), 1000) AS c0 FROM range(10))"
		if _, err := tx.Tally(t.Context(), []lake.Column{{Name: "body", Type: "VARCHAR"}}, rows); err != nil {
			return err
		}
		var table string
		laketest.Must(t, tx.Each(t.Context(), "SELECT table_name FROM duckdb_tables() WHERE temporary", []any{&table}, func() {}))
		kinds, err := tx.Count(t.Context(), "SELECT count(*) FROM "+table+" kind WHERE strlen(kind::VARCHAR) < 1000")
		if kinds != 10 {
			t.Errorf("%d of the 10 rows are short", kinds)
		}
		return err
	})
}

func deletesInPieces(t *testing.T, l *lake.Lake) {
	for i, key := range []string{"(range - 1000)::BIGINT", "range::VARCHAR", "(range % 2)::SMALLINT"} {
		_, sqlType, _ := strings.Cut(key, "::")
		table := laketest.Describe(l, fmt.Sprint("pieces", i), "id BIGINT, part "+sqlType)
		laketest.Create(t, l, table, "SELECT range, "+key+" FROM range(2000)")
		keys := laketest.Stage(t, l, 2, "SELECT "+key+", range FROM range(1, 1999)")
		laketest.Transact(t, l, func(tx *lake.Tx) error {
			pieces, err := tx.Workspace().Pieces(t.Context(), keys, table, []int{1, 0}, 0)
			laketest.Must(t, err)
			// Only an integer with many values lets a piece skip most of the table.
			if ranged := pieces[0].Within != "true"; len(pieces) < 3 || ranged != (i == 0) {
				t.Errorf("%s gives %d pieces, the first within %s", key, len(pieces), pieces[0].Within)
			}
			return tx.Merge(t.Context(), table, lake.Merge{Key: []int{1, 0}, Deletes: keys})
		})
		laketest.WantRows(t, l, "SELECT id FROM "+table.Name.SQL(), "0", "1999")
	}
}

func patchesInPieces(t *testing.T, l *lake.Lake) {
	table := laketest.Describe(l, "patched", "id BIGINT, body VARCHAR")
	laketest.Create(t, l, table, "SELECT range, range FROM range(2000)")
	laketest.Must(t, merge(t, l, table, lake.Merge{
		Key: []int{0}, Deletes: laketest.Stage(t, l, 1, "FROM range(2000)"),
		Patches: lake.Patches{Rows: laketest.Stage(t, l, 4, "SELECT -range, NULL::VARCHAR, range, true FROM range(2000)"), Columns: []int{1}},
	}))
	laketest.WantRows(t, l, "SELECT count(*), count(DISTINCT id), count(DISTINCT filename) > 1 FROM lake.patched WHERE id = -body::INT",
		"2000 2000 true")
}

func keepsVortexFilesSmall(t *testing.T, l *lake.Lake) {
	table := laketest.Describe(l, "log", "zero DOUBLE, body VARCHAR")
	const rows = "SELECT if(range % 2 = 0, '0', '-0')::DOUBLE, repeat(md5(range::VARCHAR), 32) FROM range(140)"
	files, err := vortex.WriteQuery(t.Context(), l, table, rows)
	laketest.Must(t, err)
	merged, err := vortex.Merge(t.Context(), l, table, files)
	if err != nil || len(files) < 17 || len(merged) != len(files) {
		t.Errorf("%d files became %d, %v", len(files), len(merged), err)
	}
	laketest.Publish(t, l, table, files...)
	laketest.WantRows(t, l, "SELECT count(DISTINCT body), count(*) FILTER (signbit(zero)), count(*) FROM lake.log", "140 70 140")
}

func compactsWithoutSorting(t *testing.T, l *lake.Lake) {
	table := laketest.Describe(l, "unsorted", "id BIGINT, body VARCHAR")
	laketest.Create(t, l, table, "SELECT range, repeat('a', 1000) FROM range(100)")
	laketest.Exec(t, l, "DELETE FROM lake.unsorted WHERE id < 50")
	layout := lake.Layout{Sort: []lake.Term{{Column: table.Columns[0], Descending: true}}}
	opts := maintain.CompactOptions{Tables: []lake.Name{table.Name}, Layouts: map[lake.Name]lake.Layout{table.Name: layout}, Thorough: true}
	// Only the first compaction has deleted rows to leave behind.
	for _, rewritten := range []int64{50, 0} {
		done, err := maintain.Compact(t.Context(), l, opts)
		if err != nil || len(done) != 1 || done[0].Oversize != 1 || done[0].Rewritten != rewritten {
			t.Errorf("got %+v, %v; want %d rewritten rows", done, err, rewritten)
		}
	}
}
