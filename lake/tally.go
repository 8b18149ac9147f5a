package lake

import (
	"context"
	"fmt"
	"math"
	"strings"

	"github.com/lakeferry/lakeferry/lake/internal/engine"
)

// Tally holds a number for each distinct row of a multiset, so that as many equal rows can be picked elsewhere. It
// belongs to a transaction.
//
// Rows are compared by their Likeness, and those that are picked are known by their ids, so that they may be wide.
type Tally struct {
	tx   *Tx
	like Likeness
	// table has a row for each kind of row: its forms under staged names, a quick hash, and the number n.
	table string
	kinds int64
}

// Tally counts the equal rows of a relation, which has the given columns under staged names.
func (tx *Tx) Tally(ctx context.Context, columns []Column, rows string) (y Tally, err error) {
	y = Tally{tx: tx, like: tx.lake.Likeness(columns), table: tx.TempTable("tally")}
	forms := fmt.Sprintf("(SELECT %s, %s AS quick FROM %s)", y.like.SelectForms(), y.like.quickHash(), rows)
	if tx.thrift != engine.Ample {
		y.kinds, err = y.countInPieces(ctx, forms)
		return y, err
	}
	y.kinds, err = tx.Count(ctx, "CREATE TEMP TABLE "+y.table+" AS "+y.selectCounts(forms))
	return y, err
}

func (y Tally) selectCounts(forms string) string {
	return fmt.Sprintf("SELECT %s, quick, count(*) AS n FROM %s GROUP BY ALL", StagedColumns(len(y.like.columns)+1), forms)
}

// countInPieces needs no more memory for more rows, as DuckDB's grouping does even when it spills. It sorts the rows by their
// hashes, so that each piece reads only its own.
func (y Tally) countInPieces(ctx context.Context, forms string) (kinds int64, err error) {
	tx := y.tx
	sorted := tx.TempTable("sorted")
	rows, err := tx.Count(ctx, "CREATE TEMP TABLE "+sorted+" AS SELECT *, row_number() OVER () AS place FROM (FROM "+forms+" ORDER BY quick)")
	if err != nil {
		return 0, err
	}
	if err := tx.Exec(ctx, "CREATE TEMP TABLE "+y.table+" AS "+y.selectCounts("(FROM "+sorted+" WHERE false)")); err != nil {
		return 0, err
	}
	n := uint64(max(tx.Workspace().PieceCount(rows, rows*16*int64(len(y.like.columns)), 1), 1))
	step := math.MaxUint64 / n
	for i := range n {
		within := fmt.Sprintf("quick >= %d::UBIGINT AND (%t OR quick < %d::UBIGINT)", i*step, i == n-1, (i+1)*step)
		more, err := tx.Count(ctx, "INSERT INTO "+y.table+" "+y.selectCounts("(FROM "+sorted+" WHERE "+within+")"))
		if err != nil {
			return 0, err
		}
		kinds += more
	}
	return kinds, tx.Exec(ctx, "DROP TABLE "+sorted)
}

// Ranked returns the query for those of a relation's rows, with the tally's columns under staged names, that are of one of
// its kinds. It yields their columns that are named in carried, and then kind, which equal rows share; rank, which counts
// them from 1 by the expression order; and picked, which is true for as many as their number says.
func (y Tally) Ranked(rows, carried, order string) string {
	likely := "true"
	// A hash table that spills takes the other side with it. IS TRUE keeps DuckDB from turning the join around.
	if y.kinds*hashedRowBytes < y.tx.lake.engine.Memory/4 {
		likely = fmt.Sprintf("(%s IN (SELECT quick FROM %s)) IS TRUE", y.like.quickHash(), y.table)
	}
	return fmt.Sprintf(`
		SELECT %[1]s, s.rowid AS kind, row_number() OVER (PARTITION BY s.rowid ORDER BY turn) AS rank, rank <= s.n AS picked
		FROM (SELECT %[1]s, %[2]s AS turn, %[3]s FROM %[4]s WHERE %[5]s) r JOIN %[6]s s ON %[7]s`,
		carried, order, y.like.SelectForms(), rows, likely, y.table,
		y.isKind(func(form int) string { return "r." + StagedColumn(form) }))
}

// isKind is the condition that a row, given by its forms, is of the kind s.
func (y Tally) isKind(form func(int) string) string {
	terms := make([]string, len(y.like.columns)+1)
	for i := range terms {
		terms[i] = "(" + form(i) + ") IS NOT DISTINCT FROM s." + StagedColumn(i)
	}
	return strings.Join(terms, " AND ")
}
