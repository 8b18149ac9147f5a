package lake

import (
	"context"
	"errors"
	"fmt"
	"strings"
)

// identified is rows that have the same id each time they are read. So they can be matched and chosen by their ids alone,
// and their values, which may be wide, pass through memory only on the way to a file. It must be dropped.
type identified struct {
	lake *Lake
	// portions holds relations with the column id and then staged ones. An id starts with its portion's position. Each
	// portion is about as large as a file should be.
	portions []string
	// tables holds the scratch tables to drop.
	tables []*Staged
}

// idBits is the number of an id's bits that count within its portion.
const idBits = 44

// add takes the rows of a FROM clause, with an expression that tells them apart and a list of their values.
func (n *identified) add(id, values, from string) string {
	portion := fmt.Sprintf("(SELECT %d + %s AS id, %s %s)", len(n.portions)<<idBits, id, strings.TrimPrefix(values, "SELECT "), from)
	n.portions = append(n.portions, portion)
	return portion
}

// addQuery is for rows that have nothing to tell them apart. It copies them to a scratch table.
func (n *identified) addQuery(ctx context.Context, query string) error {
	rows, err := n.scratch(ctx, query)
	if err == nil {
		n.add("rowid", "*", "FROM "+rows.SQL())
	}
	return err
}

// addPredecessor takes the old rows in t's columns, as of the present snapshot, since compaction gives rows other ids.
func (n *identified) addPredecessor(ctx context.Context, old Predecessor, t Table) error {
	l := n.lake
	snapshot, err := l.Count(ctx, "SELECT id::BIGINT FROM ducklake_current_snapshot('"+Alias+"')")
	if err != nil {
		return err
	}
	values := selectStaged(t, func(column int) string { return old.Columns[column].Value })
	from := fmt.Sprintf("FROM %s t AT (VERSION => %d) WHERE true", old.Name.SQL(), snapshot)
	if old.IsView || old.Has("rowid") {
		return n.addQuery(ctx, values+" "+from)
	}
	parts, err := l.SplitByFile(ctx, old.Has, from)
	for _, part := range parts {
		n.add("t.rowid", values, from+" AND ("+part+")")
	}
	return err
}

// addCopy takes the rows of each file as a portion.
func (n *identified) addCopy(ctx context.Context, copied Copied) error {
	if copied.InVortex {
		query, err := copied.SelectVortex(ctx, n.lake, copied.Table, copied.Vortex)
		if err != nil {
			return err
		}
		return n.addQuery(ctx, query)
	}
	for _, path := range Paths(copied.Files) {
		copied.Files = []File{{Path: path}}
		// The window keeps the scan on one thread, and so the rows in order.
		n.add("row_number() OVER ()", "*", "FROM "+copied.rows(len(copied.Table.Columns)))
	}
	return nil
}

// all is a relation of all rows, which have t's columns.
func (n *identified) all(t Table) string {
	none := "(SELECT 0::BIGINT AS id, * FROM (" + selectStaged(t, func(int) string { return "" }) + " WHERE false))"
	return "(" + strings.Join(append([]string{none}, n.portions...), " UNION ALL ") + ")"
}

// among returns, for each portion that has any, the relation of its rows whose ids are in a table's column id.
func (n *identified) among(ctx context.Context, ids *Staged) (portions []string, err error) {
	var at int
	query := fmt.Sprintf("SELECT DISTINCT id >> %d FROM %s ORDER BY ALL", idBits, ids.SQL())
	err = n.lake.Each(ctx, query, []any{&at}, func() {
		// IS TRUE keeps DuckDB from turning the join around, and building its hash table from the rows.
		portions = append(portions, fmt.Sprintf("(FROM %s WHERE (id IN (SELECT id FROM %s WHERE id BETWEEN %d AND %d)) IS TRUE)",
			n.portions[at], ids.SQL(), at<<idBits, (at+1)<<idBits-1))
	})
	return portions, err
}

// scratch makes a table outside the lake, which spills to disk, from a query.
func (n *identified) scratch(ctx context.Context, query string) (*Staged, error) {
	s, err := n.lake.StageQuery(ctx, query)
	if err != nil {
		return nil, err
	}
	n.tables = append(n.tables, s)
	return s, nil
}

func (n *identified) drop(ctx context.Context) (err error) {
	for _, table := range n.tables {
		err = errors.Join(err, table.Drop(ctx))
	}
	return err
}
