package kept

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/lakeferry/lakeferry/internal/rig/laketest"
	"github.com/lakeferry/lakeferry/internal/rig/testenv"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/lake/vortex"
	"github.com/lakeferry/lakeferry/loader/internal/history"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func at(second int64) history.Stamp { return history.Stamp{Time: time.Unix(second, 0)} }

// unchanged maps the columns (id, note) to themselves.
func unchanged() []Mapping {
	return []Mapping{{Kind: Same, Value: "t.id"}, {Kind: Same, Value: "t.note"}}
}

// gather matches a predecessor with a copy in Parquet, and drops the result when the test ends.
func gather(t *testing.T, l *lake.Lake, old Predecessor, copied history.Copied) *Rows {
	t.Helper()
	rows, err := Gather(t.Context(), l, old, copied, Parquet)
	laketest.Must(t, err)
	t.Cleanup(func() { laketest.Must(t, rows.Drop(t.Context())) })
	return rows
}

// replace makes the copy's table from the kept rows, as a commit would, and returns its name for a query.
func replace(t *testing.T, l *lake.Lake, copied history.Copied, written Written) string {
	t.Helper()
	table := copied.Table
	table.Columns = slices.DeleteFunc(slices.Clone(table.Columns), func(c lake.Column) bool { return slices.Contains(written.Unused, c.Name) })
	files := written.Files
	if !written.Instead {
		files = append(files, copied.Files...)
	}
	laketest.Create(t, l, table, "")
	laketest.Transact(t, l, func(tx *lake.Tx) error { return tx.AddFiles(t.Context(), table, files) })
	return table.Name.SQL()
}

func TestKeptRows(t *testing.T) {
	l := laketest.Fresh(t)
	t.Run("a copy joins the old rows", func(t *testing.T) { testWriteAll(t, l) })
	t.Run("changes apply to the old rows first", func(t *testing.T) { testCatchingUp(t, l) })
	t.Run("a new partition brings only unknown rows", func(t *testing.T) { testWriteUnknown(t, l) })
	t.Run("soft delete", func(t *testing.T) { testSoftDelete(t, l) })
	t.Run("Vortex files replace the copy's", func(t *testing.T) { testVortex(t, l) })
}

func testWriteAll(t *testing.T, l *lake.Lake) {
	const plain, retyped = "id INTEGER, note VARCHAR", "id INTEGER, note INTEGER, former VARCHAR"
	toInteger := []Mapping{
		{Kind: Same, Value: "t.id"}, {Kind: Converted, Value: "TRY_CAST(t.note AS INTEGER)"}, {Kind: Former, Value: "t.note", Of: 1},
	}
	cases := []struct {
		name, old, columns, copy string
		mappings                 []Mapping
		key                      []int
		want                     []string
	}{
		{
			name: "equal_rows_are_counted", old: "VALUES (1, 'a'), (1, 'a'), (2, 'b')",
			columns: plain, mappings: unchanged(), copy: "VALUES (1, 'a'), (3, 'c')",
			want: []string{"1 a", "1 a", "2 b", "3 c"},
		},
		{
			name: "an_updated_row_stays_as_it_was", old: "VALUES (1, 'a')", key: []int{0},
			columns: plain, mappings: unchanged(), copy: "VALUES (1, 'updated'), (2, 'b')",
			want: []string{"1 a", "2 b"},
		},
		{
			name: "a_renamed_label_is_found_without_a_key", old: "VALUES (1, 'was'), (2, 'was')",
			columns: plain, copy: "VALUES (1, 'is')",
			mappings: []Mapping{{Kind: Same, Value: "t.id"}, {Kind: Converted, Value: "t.note", Renamed: map[string]string{"was": "is"}}},
			want:     []string{"1 is", "2 was"},
		},
		{
			name: "rows_that_only_unsure_columns_tell_apart_do_not_pair", old: "VALUES (1, 'a'), (1, 'b'), (2, 'c')",
			columns: plain, copy: "VALUES (1, 'A'), (2, 'C')",
			mappings: []Mapping{{Kind: Same, Value: "t.id"}, {Kind: Converted, Value: "t.note", Unsure: true}},
			want:     []string{"1 a", "1 b", "1 A", "2 C"},
		},
		{
			name: "a_former_column_holds_what_does_not_fit", old: "VALUES (1, '7'), (2, 'many')", key: []int{0},
			columns: retyped, mappings: toInteger, copy: "VALUES (1, 7, NULL)",
			want: []string{"1 7 -", "2 - many"},
		},
		{
			name: "a_former_column_that_no_row_needs_goes", old: "VALUES (1, '7'), (2, '8')", key: []int{0},
			columns: retyped, mappings: toInteger, copy: "VALUES (1, 7, NULL)",
			want: []string{"1 7", "2 8"},
		},
	}
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			old := laketest.Describe(l, "old_"+c.name, plain)
			laketest.Create(t, l, old, c.old)
			table := laketest.Describe(l, c.name, c.columns)
			copied := history.Copied{Table: table, Files: laketest.Write(t, l, table, c.copy)}
			written, err := gather(t, l, Predecessor{Table: old, Columns: c.mappings, Key: c.key}, copied).WriteAll(t.Context())
			laketest.Must(t, err)
			laketest.WantRows(t, l, "FROM "+replace(t, l, copied, written), c.want...)
		})
	}
}

func testCatchingUp(t *testing.T, l *lake.Lake) {
	ctx := t.Context()
	old := laketest.Describe(l, "behind", "id INTEGER, note VARCHAR")
	laketest.Create(t, l, old, "VALUES (1, 'truncated')")
	copied := history.Copied{Table: laketest.Describe(l, "caught_up", "id INTEGER, note VARCHAR")}
	rows := gather(t, l, Predecessor{Table: old, Columns: unchanged()}, copied)
	laketest.Must(t, rows.Clear(ctx))
	laketest.Must(t, rows.Add(ctx, laketest.Stage(t, l, 2, "VALUES (2, NULL), (3, ''), (4, NULL)")))
	isNull := Predicate{
		Columns: []int{1},
		Print:   func(_ int, value string) string { return value },
		Matching: func(_ int, columns [][][]byte) (matching []int32, _ error) {
			for i, text := range columns[0] {
				if text == nil {
					matching = append(matching, int32(i))
				}
			}
			return matching, nil
		},
	}
	spare := lake.Region{{Columns: []int{0}, Operator: ">", Values: []string{"3"}}}
	laketest.Must(t, rows.Remove(ctx, isNull, []lake.Region{spare}))
	written, err := rows.WriteAll(ctx)
	laketest.Must(t, err)
	laketest.WantRows(t, l, "SELECT id FROM "+replace(t, l, copied, written), "3", "4")
}

func testWriteUnknown(t *testing.T, l *lake.Lake) {
	old := laketest.Describe(l, "detached", "id INTEGER, note VARCHAR")
	laketest.Create(t, l, old, "VALUES (1, 'a'), (2, 'b')")
	table := laketest.Describe(l, "attached", "id INTEGER, note VARCHAR")
	copied := history.Copied{Table: table, Files: laketest.Write(t, l, table, "VALUES (2, 'b'), (2, 'b'), (3, 'c')")}
	written, err := gather(t, l, Predecessor{Table: old, Columns: unchanged()}, copied).WriteUnknown(t.Context())
	laketest.Must(t, err)
	laketest.WantRows(t, l, "FROM "+replace(t, l, copied, written), "2 b", "3 c")
}

func testSoftDelete(t *testing.T, l *lake.Lake) {
	const columns, marks = "id INTEGER, note VARCHAR, _deleted_at TIMESTAMPTZ", "SELECT id, note, epoch(_deleted_at)::INTEGER FROM "
	ctx := t.Context()
	old := laketest.Describe(l, "soft", columns)
	laketest.Create(t, l, old, "VALUES (1, 'a', NULL), (2, 'b', NULL), (3, 'c', NULL), (4, 'd', NULL), (5, 'e', NULL)")
	for i, first := range []string{"4", "3"} {
		region := lake.Region{{Columns: []int{0}, Operator: ">=", Values: []string{first}}}
		laketest.Transact(t, l, func(tx *lake.Tx) error { return MarkDeleted(ctx, tx, old, region, at(int64(10+i))) })
	}
	back := history.Copied{Table: old, Files: laketest.Write(t, l, old, "VALUES (5, 'back', NULL)")}
	laketest.Transact(t, l, func(tx *lake.Tx) error { return Revive(ctx, tx, []int{0}, back) })
	laketest.WantRows(t, l, marks+old.Name.SQL(), "1 a -", "2 b -", "3 c 11", "4 d 10")

	table := laketest.Describe(l, "soft_again", columns)
	copied := history.Copied{Table: table, Files: laketest.Write(t, l, table, "VALUES (1, 'A', NULL), (3, 'C', NULL)"), At: at(20)}
	mappings := append(unchanged(), Mapping{Kind: Extra, Value: "t." + DeletedAt})
	written, err := gather(t, l, Predecessor{Table: old, Columns: mappings, Key: []int{0}, ByKeyAlone: true}, copied).WriteDeleted(ctx)
	laketest.Must(t, err)
	laketest.WantRows(t, l, marks+replace(t, l, copied, written), "1 A -", "2 b 20", "3 C -", "4 d 10")
}

func testVortex(t *testing.T, l *lake.Lake) {
	ctx := t.Context()
	table := laketest.Describe(l, "in_vortex", "id INTEGER, note VARCHAR")
	write := func(rows string) []lake.File {
		return []lake.File{laketest.VortexFile(t, l, table, rows)}
	}
	publish := func(files []lake.File) {
		laketest.Transact(t, l, func(tx *lake.Tx) error { return vortex.Publish(ctx, tx, table, files) })
	}
	publish(write("VALUES (1, 'a'), (2, 'b')"))
	copied := history.Copied{Table: table, Files: write("VALUES (2, 'b'), (3, 'c')")}
	rows, err := Gather(ctx, l, Predecessor{Table: table, IsView: true, Columns: unchanged()}, copied, Vortex)
	laketest.Must(t, err)
	written, err := rows.WriteAll(ctx)
	laketest.Must(t, errors.Join(err, rows.Drop(ctx)))
	if !written.Instead {
		t.Error("the kept rows only join the copy's files")
	}
	publish(written.Files)
	laketest.WantRows(t, l, "FROM "+table.Name.SQL(), "1 a", "2 b", "3 c")
}
