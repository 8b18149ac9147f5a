package kept

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/lake/vortex"
	"github.com/lakeferry/lakeferry/loader/internal/history"
)

// scratch owns the staged tables that matching makes along the way.
type scratch struct {
	lake   *lake.Lake
	tables []*lake.Staged
	spools []*lake.Spool
}

func (s *scratch) stage(ctx context.Context, query string) (*lake.Staged, error) {
	staged, err := s.lake.StageQuery(ctx, query)
	if err != nil {
		return nil, err
	}
	s.tables = append(s.tables, staged)
	return staged, nil
}

// spool is stage for rows with values, which may be wide.
func (s *scratch) spool(ctx context.Context, query string) (*lake.Spool, error) {
	spool, err := s.lake.Spool(ctx, query)
	if err != nil {
		return nil, err
	}
	s.spools = append(s.spools, spool)
	return spool, nil
}

func (s *scratch) drop(ctx context.Context) (err error) {
	for _, spool := range s.spools {
		err = errors.Join(err, spool.Drop(ctx))
	}
	for _, table := range s.tables {
		err = errors.Join(err, table.Drop(ctx))
	}
	return err
}

// identified is rows that have the same id each time they are read, so that they can be chosen by their ids alone.
type identified struct {
	table lake.Table
	// portions holds relations with the column id and then the table's under staged names. An id starts with its
	// portion's position. Each portion is about as large as a file should be.
	portions []string
}

// idBits is the number of an id's bits that count within its portion.
const idBits = 44

// add takes the rows of a FROM clause, with an expression that tells them apart and a select list. It returns their portion.
func (n *identified) add(id, values, from string) string {
	portion := fmt.Sprintf("(SELECT %d + %s AS id, %s %s)", len(n.portions)<<idBits, id, strings.TrimPrefix(values, "SELECT "), from)
	n.portions = append(n.portions, portion)
	return portion
}

// addQuery is for rows that have nothing to tell them apart. It spools them, which gives each an id.
func (n *identified) addQuery(ctx context.Context, s *scratch, query string) error {
	rows, err := s.spool(ctx, query)
	if err == nil {
		n.add(lake.RowID, lake.StagedColumns(len(n.table.Columns)), "FROM "+rows.SQL())
	}
	return err
}

// addCopy takes each Parquet file as a portion, and all Vortex files as one.
func (n *identified) addCopy(ctx context.Context, s *scratch, files []lake.File, format Format) error {
	if format == Vortex {
		query, err := vortex.Select(ctx, s.lake, n.table, files)
		if err != nil {
			return err
		}
		return n.addQuery(ctx, s, query)
	}
	for _, file := range files {
		one := history.Copied{Table: n.table, Files: []lake.File{file}}
		// The window keeps the scan on one thread, and so the rows in order.
		n.add("row_number() OVER ()", "*", "FROM "+one.Rows(len(n.table.Columns)))
	}
	return nil
}

// addPredecessor takes the old rows as of the present snapshot, since compaction gives rows other ids.
func (n *identified) addPredecessor(ctx context.Context, s *scratch, old Predecessor) error {
	snapshot, err := lake.CurrentSnapshot(ctx, s.lake)
	if err != nil {
		return err
	}
	values := selectStaged(n.table, func(column int) string { return old.Columns[column].Value })
	from := fmt.Sprintf("FROM %s t AT (VERSION => %d) WHERE true", old.Table.Name.SQL(), snapshot)
	if old.IsView || old.Table.Has("rowid") {
		return n.addQuery(ctx, s, values+" "+from)
	}
	parts, err := s.lake.SplitByFile(ctx, old.Table.Has, from)
	for _, part := range parts {
		n.add("t.rowid", values, from+" AND ("+part+")")
	}
	return err
}

// all is the relation of all rows.
func (n *identified) all() string {
	none := "(SELECT 0::BIGINT AS id, * FROM (" + selectStaged(n.table, func(int) string { return "" }) + " WHERE false))"
	return "(" + strings.Join(append([]string{none}, n.portions...), " UNION ALL ") + ")"
}

// partners is what some old rows take from the copied rows that they have paired with.
type partners struct {
	// rows has the column old, with the old row's id, and spans divides them by it.
	rows  *lake.Spool
	spans []lake.Span
}

// cut divides a portion's ids, so that few enough partners go with each part. A nil *partners leaves them whole.
func (p *partners) cut(ids lake.Span) (parts []lake.Span) {
	if p != nil {
		for _, span := range p.spans[1:] {
			if ids.First < span.First && span.First <= ids.Last {
				parts = append(parts, lake.Span{First: ids.First, Last: span.First - 1})
				ids.First = span.First
			}
		}
	}
	return append(parts, ids)
}

// choose returns queries for the rows whose ids another yields: one for each portion that has any, or more if there are
// many partners. In the select list, such a row is o, and its partner n.
func (n *identified) choose(ctx context.Context, s *scratch, idQuery, values string, with *partners) (queries []string, err error) {
	ids, err := s.stage(ctx, idQuery)
	if err != nil {
		return nil, err
	}
	var at int64
	err = s.lake.Each(ctx, fmt.Sprintf("SELECT DISTINCT id >> %d FROM %s ORDER BY ALL", idBits, ids.SQL()), []any{&at}, func() {
		for _, part := range with.cut(lake.Span{First: at << idBits, Last: (at+1)<<idBits - 1}) {
			within := fmt.Sprintf("BETWEEN %d AND %d", part.First, part.Last)
			// IS TRUE keeps DuckDB from turning the join around, and building its hash table from the rows.
			chosen := fmt.Sprintf("FROM %s WHERE (id IN (SELECT id FROM %s WHERE id %s)) IS TRUE", n.portions[at], ids.SQL(), within)
			from := "(" + chosen + ") o"
			if with != nil {
				from = fmt.Sprintf("%s o LEFT JOIN (FROM %s WHERE old %s) n ON n.old = o.id",
					lake.Streamed(chosen+" AND id "+within), with.rows.SQL(), within)
			}
			queries = append(queries, values+" FROM "+from)
		}
	})
	return queries, err
}
