package lake

import (
	"context"
	"fmt"
	"strings"
)

// Candidates is the rows of a table that may be picked.
type Candidates struct {
	Table Table
	// Columns holds the table's position of each of the columns that are compared.
	Columns []int
	// Where is the condition that they meet, and the lowest value of the expression Order is picked first among equal
	// rows. Order knows the row as t, and Where names its columns without an alias.
	Where, Order string
}

// AllRows returns the candidates that are compared in all columns, and picked in any order.
func AllRows(t Table) Candidates {
	all := make([]int, len(t.Columns))
	for i := range all {
		all[i] = i
	}
	return Candidates{Table: t, Columns: all, Where: "true", Order: "0"}
}

// Picked is the rows that have been picked from a table. It holds until the transaction next writes to the table.
type Picked struct {
	// Rows is the relation of all candidates, as from Workspace.Numbered, and IDs that with the RowID of each picked row.
	Rows, IDs string

	tx   *Tx
	from Candidates
	// ranked is the temporary table with the result of tally.Ranked, if a tally has picked any.
	tally  Tally
	ranked string
	// temporary lists the tables that Delete drops.
	temporary []string
	// hidesRowID is set if a DELETE cannot name the ids.
	hidesRowID bool
}

func (tx *Tx) pickNone(ctx context.Context, from Candidates) (*Picked, error) {
	all, err := Columns(ctx, tx, from.Table.Name)
	return &Picked{Rows: withRowID(from.Table.Name, all, from.Where), tx: tx, from: from, hidesRowID: indexOf(all, "rowid") >= 0}, err
}

// store keeps a query's rows until Delete, and returns their table and their number.
func (p *Picked) store(ctx context.Context, query string) (table string, rows int64, err error) {
	table = p.tx.TempTable("picked")
	p.temporary = append(p.temporary, table)
	rows, err = p.tx.Count(ctx, "CREATE TEMP TABLE "+table+" AS "+query)
	return table, rows, err
}

// compared is the relation with each candidate's RowID, its place in the order, and its values under staged names.
func (p *Picked) compared() string {
	values := make([]string, len(p.from.Columns))
	for i, column := range p.from.Columns {
		values[i] = p.from.Table.Ref(column) + " AS " + StagedColumn(i)
	}
	return fmt.Sprintf("(SELECT %s, %s AS place, %s FROM %s t)", RowID, p.from.Order, strings.Join(values, ", "), p.Rows)
}

// PickIDs takes from a table the rows that have the RowID of a row of some relation. A row that a compaction has moved has
// got an id that no row has had before, and so is not found.
func (tx *Tx) PickIDs(ctx context.Context, ids string, from Candidates) (*Picked, error) {
	p, err := tx.pickNone(ctx, from)
	p.IDs = ids
	if err != nil || !p.hidesRowID {
		return p, err
	}
	rows, err := tx.stageQuery(ctx, fmt.Sprintf("SELECT %s FROM %s WHERE (%[3]s IN (SELECT %[3]s FROM %[4]s)) IS TRUE",
		StagedColumns(len(from.Columns)), p.compared(), RowID, ids))
	if err != nil {
		return nil, err
	}
	return tx.PickEach(ctx, rows, 0, from)
}

// rank takes over a tally, and returns the relation with the RowID, the kind and the rank of the rows that it picks.
func (p *Picked) rank(ctx context.Context, y Tally) (picked string, err error) {
	p.tally = y
	p.temporary = append(p.temporary, y.table)
	p.ranked, _, err = p.store(ctx, y.Ranked(p.compared(), RowID, "place"))
	return "(FROM " + p.ranked + " WHERE picked)", err
}

// PickEach takes from a table one equal row for each of some staged ones, which it should all have. After the columns that
// are compared these have carried more, and IDs has those under the same names. Among equal rows, the lowest value in
// the last of them goes with the first candidate.
//
// Most rows are the only ones with their hash, both among the staged ones and in the table. The table has such a row, and
// can have it nowhere else. So only the others are compared by their values.
func (tx *Tx) PickEach(ctx context.Context, rows *Staged, carried int, from Candidates) (*Picked, error) {
	p, err := tx.pickNone(ctx, from)
	if err != nil {
		return nil, err
	}
	k := picker{Picked: p, rows: rows}
	for _, column := range from.Columns {
		k.columns = append(k.columns, from.Table.Columns[column])
	}
	k.hash = tx.lake.Likeness(k.columns).quickHash()
	for i := range carried {
		k.carried = append(k.carried, StagedColumn(len(k.columns)+i))
	}
	if p.hidesRowID {
		query, err := k.byValue(ctx, rows.SQL())
		if err == nil {
			p.IDs, _, err = p.store(ctx, query)
		}
		return p, err
	}
	found, err := k.byHash(ctx)
	if err != nil || found == rows.Rows() {
		return p, err
	}
	return p, k.addOthers(ctx)
}

// picker is one call of PickEach.
type picker struct {
	*Picked
	rows *Staged
	// columns are those that are compared, hash is the expression for their hash, and carried names the others.
	columns []Column
	hash    string
	carried []string
}

// withCarried lists a column and the carried ones.
func (k picker) withCarried(first string) string {
	return strings.Join(append([]string{first}, k.carried...), ", ")
}

// byHash makes IDs, of the rows that are alone with their hash on both sides, and counts them.
func (k picker) byHash(ctx context.Context) (found int64, err error) {
	named := "(SELECT " + k.withCarried(k.hash+" AS quick") + " FROM " + k.rows.SQL() + ")"
	own := "(SELECT " + RowID + ", " + k.hash + " AS quick FROM " + k.compared() + ")"
	// A piece is in three hash tables, one after the other.
	n := k.tx.Workspace().PieceCount(k.rows.Rows(), k.rows.Rows()*16*int64(1+len(k.carried)), 3)
	if n > 1 {
		if named, _, err = k.store(ctx, "FROM "+named); err != nil {
			return 0, err
		}
		if own, _, err = k.store(ctx, "FROM "+own); err != nil {
			return 0, err
		}
	}
	single := "quick"
	for _, column := range k.carried {
		single += fmt.Sprintf(", any_value(%[1]s) AS %[1]s", column)
	}
	piece := func(i int64) string {
		within := ""
		if n > 1 {
			within = fmt.Sprintf(" WHERE quick %% %d = %d", n, i)
		}
		return fmt.Sprintf(`
			SELECT min(%[1]s) AS %[1]s, %[2]s FROM %[3]s
			JOIN (SELECT %[4]s FROM %[5]s GROUP BY quick HAVING count(*) = 1) USING (quick) GROUP BY ALL HAVING count(*) = 1`,
			RowID, k.withCarried("quick"), Streamed("FROM "+own+within), single, named+within)
	}
	k.IDs, found, err = k.store(ctx, piece(0))
	for i := int64(1); i < n && err == nil; i++ {
		var more int64
		more, err = k.tx.Count(ctx, "INSERT INTO "+k.IDs+" "+piece(i))
		found += more
	}
	return found, err
}

// addOthers adds to IDs the rows that byHash has left.
func (k picker) addOthers(ctx context.Context) error {
	hashes, _, err := k.store(ctx, fmt.Sprintf("SELECT %s AS quick FROM %s EXCEPT SELECT quick FROM %s", k.hash, k.rows.SQL(), k.IDs))
	if err != nil {
		return err
	}
	// IS TRUE keeps DuckDB from turning the join around, and building its hash table from the rows.
	query, err := k.byValue(ctx, fmt.Sprintf("(FROM %s WHERE (%s IN (FROM %s)) IS TRUE)", k.rows.SQL(), k.hash, hashes))
	if err != nil {
		return err
	}
	return k.tx.Exec(ctx, "INSERT INTO "+k.IDs+" BY NAME "+query)
}

// byValue returns the query for the IDs that go with a relation of some of the staged rows.
func (k picker) byValue(ctx context.Context, rows string) (string, error) {
	y, err := k.tx.Tally(ctx, k.columns, rows)
	if err != nil {
		return "", err
	}
	picked, err := k.rank(ctx, y)
	if len(k.carried) == 0 {
		return "SELECT " + RowID + " FROM " + picked, err
	}
	// The carried columns need other names, since the tally has one more staged column than the rows that it compares.
	var aliases, away, back []string
	for _, column := range k.carried {
		aliases = append(aliases, "carried_"+column)
		away = append(away, column+" AS carried_"+column)
		back = append(back, "carried_"+column+" AS "+column)
	}
	ranked := y.Ranked("(SELECT * RENAME ("+strings.Join(away, ", ")+") FROM "+rows+")", strings.Join(aliases, ", "), aliases[len(aliases)-1])
	return fmt.Sprintf("SELECT %s, %s FROM %s JOIN (%s) USING (kind, rank)", RowID, strings.Join(back, ", "), picked, ranked), err
}

// Delete deletes the rows, frees their ids and returns their number.
func (p *Picked) Delete(ctx context.Context) (deleted int64, err error) {
	p.tx.Touch(p.from.Table.Folder)
	if p.hidesRowID {
		deleted, err = p.deleteByValue(ctx)
	} else {
		deleted, err = p.deleteByID(ctx)
	}
	if err != nil {
		return 0, err
	}
	var drops []string
	for _, table := range p.temporary {
		drops = append(drops, "DROP TABLE "+table)
	}
	return deleted, p.tx.Exec(ctx, drops...)
}

func (p *Picked) deleteByID(ctx context.Context) (int64, error) {
	spans, rows, err := p.tx.Workspace().spans(ctx, p.IDs)
	if err != nil {
		return 0, err
	}
	pieces := make([]Piece, len(spans))
	for i, span := range spans {
		within := fmt.Sprintf("BETWEEN %d AND %d", span.First, span.Last)
		ids := fmt.Sprintf("(SELECT %[1]s FROM %[2]s WHERE %[1]s %[3]s)", RowID, p.IDs, within)
		pieces[i] = Piece{ids, "t.rowid " + within, rows / int64(len(spans))}
	}
	return p.tx.DeleteUsing(ctx, p.from.Table, pieces, "t.rowid = s."+RowID+" AND "+p.from.Where)
}

// deleteByValue deletes all rows that equal a picked one, and puts back those that are too many.
func (p *Picked) deleteByValue(ctx context.Context) (int64, error) {
	y := p.tally
	t := p.from.Table.Whole()
	staying := "(FROM " + p.ranked + " WHERE NOT picked)"
	spans, err := y.tx.Workspace().Spans(ctx, staying)
	if err != nil {
		return 0, err
	}
	var queries []string
	for _, span := range spans {
		queries = append(queries, SelectAs(t, t.Ref)+" FROM "+span.Join(p.Rows, staying))
	}
	files, err := y.tx.Workspace().WriteQueries(ctx, t, queries)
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
