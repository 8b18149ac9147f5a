package diff

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"strings"

	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/lake"
)

// Side is some rows that have a lake.RowID, and a table's columns under staged names.
type Side struct {
	// parts holds relations that together have the rows.
	parts []string
	// within returns a relation with at least the rows of a span. Only a side that is read again needs it.
	within func(lake.Span) string
	// turn is a column of the parts by which, among equal rows, those to remove are chosen: the highest first.
	turn string
}

// selectFrom is the relation of the rows t of a FROM clause. value returns "" for NULL.
func selectFrom(from, id string, columns []lake.Column, value func(column int) string) string {
	values := make([]string, len(columns))
	for i, c := range columns {
		values[i] = fmt.Sprintf("(%s)::%s AS %s", cmp.Or(value(i), "NULL"), c.Type, lake.StagedColumn(i))
	}
	return fmt.Sprintf("(SELECT %s, %s %s)", id, strings.Join(values, ", "), from)
}

// FromFiles is the FROM clause for the rows t of some Parquet files of a table. It ends with a condition.
func FromFiles(t lake.Table, files []lake.File) string {
	var paths []string
	for _, file := range files {
		paths = append(paths, duck.Glob(file.Path))
	}
	if len(paths) == 0 {
		return "FROM (" + lake.SelectAs(t, func(int) string { return "" }) + ") t WHERE false"
	}
	return "FROM read_parquet([" + strings.Join(paths, ", ") + "], hive_partitioning = false) t WHERE true"
}

// rowBits is the number of an id's bits that count within its file.
const rowBits = 40

// Files is the side of some Parquet files of a table.
func Files(t lake.Table, files []lake.File) Side {
	relation := func(id string, files []lake.File) string {
		return selectFrom(FromFiles(t, files), id+" AS "+lake.RowID, t.Columns, t.Ref)
	}
	within := func(span lake.Span) string {
		first := span.First >> rowBits
		some := files[first:min(span.Last>>rowBits+1, int64(len(files)))]
		return relation(fmt.Sprintf("((%d + t.file_index::BIGINT) << %d) + t.file_row_number", first, rowBits), some)
	}
	if len(files) == 0 || t.Has("file_index") || t.Has("file_row_number") {
		// The window keeps the scan on one thread, and so the rows in order.
		within = func(lake.Span) string { return relation("row_number() OVER ()", files) }
	}
	return Side{parts: []string{within(lake.Span{Last: math.MaxInt64})}, within: within, turn: lake.RowID}
}

// Query is the side of a query with staged names. Its rows have no ids, so a difference can only count them.
func Query(query string) Side {
	return Side{parts: []string{"(SELECT 0::BIGINT AS " + lake.RowID + ", * FROM (" + query + "))"}, turn: lake.RowID}
}

// Held is rows that a lake table holds.
type Held struct {
	Table lake.Name
	// Where is the condition that such a row t meets.
	Where string
	// Values holds an expression over the row t for each column of the copy, or "" for one that is not compared.
	Values []string
	// Turn, unless it is "", is an expression over t. Of equal rows, that with the highest value is the first to go.
	Turn string
}

// AsIs describes the rows of a table that has the copy's columns.
func AsIs(t lake.Table, where string) Held {
	h := Held{Table: t.Name, Where: where}
	for i := range t.Columns {
		h.Values = append(h.Values, t.Ref(i))
	}
	return h
}

// Side returns the rows in the columns of t. If keys is not nil, it returns only those that have one of them in the columns
// of key, which the lake table must have as t has them.
func (h Held) Side(ctx context.Context, w lake.Workspace, t lake.Table, key []int, keys *lake.Staged) (Side, error) {
	rows, err := w.Numbered(ctx, h.Table, h.Where)
	if err != nil {
		return Side{}, err
	}
	relation := func(from string) string {
		id := fmt.Sprintf("t.%s, %s AS turn", lake.RowID, cmp.Or(h.Turn, "t."+lake.RowID))
		return selectFrom(from, id, t.Columns, func(column int) string { return h.Values[column] })
	}
	side := Side{turn: "turn", within: func(lake.Span) string { return relation("FROM " + rows + " t") }}
	if keys == nil {
		side.parts = []string{side.within(lake.Span{})}
		return side, nil
	}
	pieces, err := w.Pieces(ctx, keys, t, key, 0)
	for _, piece := range pieces {
		streamed := lake.Streamed("FROM " + rows + " t WHERE " + piece.Within)
		side.parts = append(side.parts, relation(fmt.Sprintf("FROM %s t SEMI JOIN %s s ON %s", streamed, piece.Rows, lake.MatchStaged(t, key, 0))))
	}
	return side, err
}
