package lake

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/lakeferry/lakeferry/internal/duck"
)

// A join that carries a table's values stays within memory only if they stream past a hash table of the other side, one
// row group at a time. DuckDB hands on what it has held or spilled 2,048 rows at a time, however wide they are. So the
// table's side is Streamed, and the other comes in pieces whose hash table need not spill.

// Streamed returns the relation of a query's rows, from which no join builds its hash table. It has one more column.
//
// DuckDB builds from the side that it expects to be smaller, and takes every text for short. So it is made to expect
// rows that never come. The setting that would keep the sides as written holds for all connections at once.
func Streamed(query string) string {
	return "((" + query + ") UNION ALL BY NAME (SELECT NULL AS " + padding + " FROM range(1_000_000_000_000) LIMIT (SELECT 0)))"
}

// These name columns that stand beside a table's own. They are longer than a name in Postgres can be.
const (
	// RowID tells a relation's rows apart, until the transaction next writes to their table.
	RowID   = "lakeferry_number_by_which_a_row_is_found_again_without_its_values"
	padding = "lakeferry_column_of_the_rows_that_are_expected_and_that_never_come"
	ownID   = "lakeferry_column_of_the_table_itself_that_goes_by_the_name_of_rowid"
)

// hashedRowBytes is what a hash table takes for each row, beside its values.
const hashedRowBytes = 48

// streamingBytes is what reading and writing files takes beside a join, however small the row groups are.
const streamingBytes = 32 << 20

// PieceCount says into how many pieces some rows must be cut, for the hash table of each to fit into a share of the memory.
func (w Workspace) PieceCount(rows, bytes, share int64) int64 {
	memory := max(w.lake.engine.Memory-streamingBytes, w.lake.engine.Memory/2)
	return min(rows, 1+(bytes+rows*hashedRowBytes)*share*int64(w.thrift)/memory)
}

// Piece is some staged rows, for joining with a table.
type Piece struct {
	// Rows is their relation, and Within a condition that all rows t of the table meet which they can match.
	Rows, Within string
	// count is about the number of the rows.
	count int64
}

// Pieces divides staged rows, which have some columns of a table from first on, for joining one at a time with that table
// by those columns. Mostly it is one.
//
// Where it can, it cuts them by the first of the columns. A table mostly lies in the order of an integer key, so each
// join then reads other files, and all together read it once.
func (w Workspace) Pieces(ctx context.Context, s *Staged, t Table, columns []int, first int) ([]Piece, error) {
	wide := len(s.parts) > 1
	share := int64(2)
	if wide {
		share = 8 // all of a piece's wide rows can end up in one vector, and so in one row group
	}
	n := w.PieceCount(s.rows, s.bytes, share)
	if n <= 1 {
		return []Piece{{s.SQL(), "true", s.rows}}, nil
	}
	// Only the statistics of integers are sure to hide no row. Wide rows may crowd in a range.
	if !wide && slices.Contains([]string{"SMALLINT", "INTEGER", "UINTEGER", "BIGINT"}, t.Columns[columns[0]].Type) {
		pieces, err := w.ranges(ctx, s, n, StagedColumn(first), t.Ref(columns[0]))
		if pieces != nil || err != nil {
			return pieces, err
		}
	}
	pieces := make([]Piece, n)
	for i := range pieces {
		pieces[i] = Piece{fmt.Sprintf("(FROM %s WHERE hash(*COLUMNS(*)) %% %d = %d)", s.SQL(), n, i), "true", s.rows / n}
	}
	return pieces, nil
}

// ranges cuts staged rows into n pieces by an integer column, which the table has under another name. It returns nil if
// too many rows share a value. Those with a NULL match nothing, and are in no piece.
func (w Workspace) ranges(ctx context.Context, s *Staged, n int64, staged, own string) ([]Piece, error) {
	var least int64
	var starts []int64
	err := w.Each(ctx, fmt.Sprintf(`
		SELECT DISTINCT min(place)::BIGINT FROM (
			SELECT place, ntile(%d) OVER (ORDER BY place) AS piece FROM (SELECT %s AS place FROM %s USING SAMPLE %d ROWS) WHERE place IS NOT NULL
		) GROUP BY piece ORDER BY ALL`, n, staged, s.SQL(), 1000*n), []any{&least}, func() { starts = append(starts, least) })
	if err != nil || int64(len(starts)) < n {
		return nil, err
	}
	// DuckLake holds the deleted rows of every file that a DELETE reads, so the outer pieces have both their bounds too.
	var greatest int64
	err = w.Each(ctx, fmt.Sprintf("SELECT min(%[1]s)::BIGINT, max(%[1]s)::BIGINT FROM %[2]s", staged, s.SQL()), []any{&starts[0], &greatest}, func() {})
	if err != nil {
		return nil, err
	}
	pieces := make([]Piece, n)
	for i := range pieces {
		last := greatest
		if i+1 < len(starts) {
			last = starts[i+1] - 1
		}
		within := func(column string) string { return fmt.Sprintf("%s BETWEEN %d AND %d", column, starts[i], last) }
		pieces[i] = Piece{"(FROM " + s.SQL() + " WHERE " + within(staged) + ")", within(own), s.rows / n}
	}
	return pieces, nil
}

// Span is the values of RowID from First to Last.
type Span struct{ First, Last int64 }

// Join joins the rows t of one relation, which are Streamed, with the rows s of another that have their ids and lie in the span.
func (s Span) Join(wide, narrow string) string {
	within := fmt.Sprintf(" WHERE %s BETWEEN %d AND %d", RowID, s.First, s.Last)
	return fmt.Sprintf("%s t JOIN (%s) s USING (%s)", Streamed("FROM "+wide+within), "FROM "+narrow+within, RowID)
}

// Spans is Pieces for a relation of narrow rows with a RowID. A scan of a span reads few values outside it.
func (w Workspace) Spans(ctx context.Context, relation string) ([]Span, error) {
	spans, _, err := w.spans(ctx, relation)
	return spans, err
}

// spans also counts the rows.
func (w Workspace) spans(ctx context.Context, relation string) (spans []Span, rows int64, err error) {
	var span Span
	bounds := fmt.Sprintf("coalesce(min(%[1]s), 0), coalesce(max(%[1]s), 0)", RowID)
	err = w.Each(ctx, "SELECT count(*), "+bounds+" FROM "+relation, []any{&rows, &span.First, &span.Last}, func() {})
	if err != nil || rows == 0 {
		return nil, 0, err
	}
	n := w.PieceCount(rows, rows*hashedRowBytes, 2)
	if n == 1 {
		return []Span{span}, rows, nil
	}
	query := fmt.Sprintf("SELECT %s FROM (SELECT %s, ntile(%d) OVER (ORDER BY %[2]s) AS piece FROM %[4]s) GROUP BY piece ORDER BY piece",
		bounds, RowID, n, relation)
	err = w.Each(ctx, query, []any{&span.First, &span.Last}, func() { spans = append(spans, span) })
	return spans, rows, err
}

// Numbered returns the relation of those of a table's rows t that meet a condition, with their columns and a RowID.
func (w Workspace) Numbered(ctx context.Context, table Name, condition string) (string, error) {
	columns, err := Columns(ctx, w, table)
	return withRowID(table, columns, condition), err
}

// withRowID takes all the table's columns, in the lake's order.
func withRowID(table Name, columns []Column, condition string) string {
	own := indexOf(columns, "rowid")
	if own < 0 {
		return fmt.Sprintf("(SELECT rowid AS %s, * FROM %s t WHERE %s)", RowID, table.SQL(), condition)
	}
	// Under another name, a column no longer hides the one that DuckLake adds.
	names := make([]string, own+1)
	for i, c := range columns[:own] {
		names[i] = duck.Ident(c.Name)
	}
	names[own] = ownID
	return fmt.Sprintf("(FROM (SELECT rowid AS %s, * RENAME (%s AS rowid) FROM %s t(%s)) t WHERE %s)",
		RowID, ownID, table.SQL(), strings.Join(names, ", "), condition)
}

// WriteQueries is WriteQuery for several queries, one after another.
func (w Workspace) WriteQueries(ctx context.Context, t Table, queries []string) (all []File, err error) {
	for _, query := range queries {
		files, err := w.write(ctx, t, query)
		if err != nil {
			return nil, err
		}
		all = append(all, files...)
	}
	return all, nil
}
