package lake

import (
	"context"
	"fmt"
	"strings"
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

// Tally sums the column n over the equal rows of a relation, which also has the given columns under staged names.
func (tx *Tx) Tally(ctx context.Context, columns []Column, rows string) (y Tally, err error) {
	y = Tally{tx: tx, like: tx.lake.Likeness(columns), table: tx.TempTable("tally")}
	y.kinds, err = tx.Count(ctx, fmt.Sprintf(`
		CREATE TEMP TABLE %s AS SELECT %s, quick, sum(n)::BIGINT AS n
		FROM (SELECT %s, %s AS quick, n FROM %s) GROUP BY ALL HAVING sum(n) <> 0`,
		y.table, StagedColumns(len(columns)+1), y.like.SelectForms(), y.like.quickHash(), rows))
	return y, err
}

// Empty reports whether every sum is 0.
func (y Tally) Empty() bool { return y.kinds == 0 }

// Drop frees the tally. The end of its transaction does so too.
func (y Tally) Drop(ctx context.Context) error { return y.tx.Exec(ctx, "DROP TABLE "+y.table) }

// Ranked returns the query for those of a relation's rows, with the tally's columns under staged names, whose number
// times sign is positive. It yields their columns that are named in carried, and then kind, which equal rows share; rank,
// which counts them from 1 by the expression order; and picked, which is true for as many as their number says.
func (y Tally) Ranked(rows, carried, order string, sign int) string {
	likely := "true"
	// A hash table that spills takes the other side with it. IS TRUE keeps DuckDB from turning the join around.
	if y.kinds*hashedRowBytes < y.tx.lake.engine.Memory/4 {
		likely = fmt.Sprintf("(%s IN (SELECT quick FROM %s WHERE n * %d > 0)) IS TRUE", y.like.quickHash(), y.table, sign)
	}
	return fmt.Sprintf(`
		SELECT %[1]s, s.rowid AS kind, row_number() OVER (PARTITION BY s.rowid ORDER BY turn) AS rank, rank <= s.n * %[2]d AS picked
		FROM (SELECT %[1]s, %[3]s AS turn, %[4]s FROM %[5]s WHERE %[6]s) r JOIN %[7]s s ON %[8]s WHERE s.n * %[2]d > 0`,
		carried, sign, order, y.like.SelectForms(), rows, likely, y.table,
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

// Candidates is the rows of a table that a tally may pick from.
type Candidates struct {
	Table Table
	// Columns holds the table's position of each of the tally's columns.
	Columns []int
	// Where is the condition that they meet, and the lowest value of the expression Order is picked first among equal
	// rows. Order knows the row as t, and Where names its columns without an alias.
	Where, Order string
}

// Picked is the rows that a tally has picked from a table. It holds until the transaction next writes to the table.
type Picked struct {
	// Rows is the relation of all candidates, as from Tx.Numbered.
	Rows string

	tally Tally
	from  Candidates
	// ranked is the temporary table with the result of Tally.Ranked.
	ranked string
	// hidesRowID is set if a DELETE cannot name the ids.
	hidesRowID bool
}

// Pick takes from a table as many rows of each kind as its number says, if that is positive and the table has them.
func (y Tally) Pick(ctx context.Context, from Candidates) (Picked, error) {
	all, err := Columns(ctx, y.tx, from.Table.Name)
	if err != nil {
		return Picked{}, err
	}
	p := Picked{
		Rows: withRowID(from.Table.Name, all, from.Where), tally: y, from: from,
		ranked: y.tx.TempTable("ranked"), hidesRowID: indexOf(all, "rowid") >= 0,
	}
	values := make([]string, len(from.Columns))
	for i, column := range from.Columns {
		values[i] = from.Table.Ref(column) + " AS " + StagedColumn(i)
	}
	rows := fmt.Sprintf("(SELECT %s, %s AS place, %s FROM %s t)", RowID, from.Order, strings.Join(values, ", "), p.Rows)
	return p, y.tx.Exec(ctx, "CREATE TEMP TABLE "+p.ranked+" AS "+y.Ranked(rows, RowID, "place", 1))
}

// IDs returns the relation with the RowID, the kind and the rank of each row.
func (p Picked) IDs() string { return "(FROM " + p.ranked + " WHERE picked)" }

// Delete deletes the rows, frees their ids and returns their number.
func (p Picked) Delete(ctx context.Context) (deleted int64, err error) {
	tx := p.tally.tx
	tx.Touch(p.from.Table.Folder)
	if p.hidesRowID {
		deleted, err = p.deleteByValue(ctx)
	} else {
		deleted, err = tx.Delete(ctx, fmt.Sprintf("DELETE FROM %s t USING (SELECT %s FROM %s) s WHERE t.rowid = s.%[2]s AND %[4]s",
			p.from.Table.Name.SQL(), RowID, p.IDs(), p.from.Where))
	}
	if err != nil {
		return 0, err
	}
	return deleted, tx.Exec(ctx, "DROP TABLE "+p.ranked)
}

// deleteByValue deletes all rows that equal a picked one, and puts back those that are too many.
func (p Picked) deleteByValue(ctx context.Context) (int64, error) {
	y := p.tally
	t := p.from.Table
	staying := "(FROM " + p.ranked + " WHERE NOT picked)"
	spans, err := y.tx.Spans(ctx, staying)
	if err != nil {
		return 0, err
	}
	var queries []string
	for _, span := range spans {
		queries = append(queries, SelectAs(t, t.Ref)+" FROM "+span.Join(p.Rows, staying))
	}
	files, err := y.tx.WriteQueries(ctx, t, queries)
	if err != nil {
		return 0, err
	}
	forms := y.like.forms(func(column int) string { return t.Ref(p.from.Columns[column]) })
	deleted, err := y.tx.Delete(ctx, fmt.Sprintf("DELETE FROM %s t USING (SELECT %s FROM %s WHERE n > 0) s WHERE %s AND %s",
		t.Name.SQL(), StagedColumns(len(forms)), y.table, y.isKind(func(form int) string { return forms[form] }), p.from.Where))
	if err != nil {
		return 0, err
	}
	return deleted - CountRows(files), y.tx.AddFiles(ctx, t, files)
}
