package lake

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakeferry/lakeferry/internal/duck"
)

// Staged is a scratch table outside the lake. Unlike an Arrow view it can be read many times and inside a
// transaction, and it spills to disk. A nil *Staged has no rows.
type Staged struct {
	session Session
	table   string // a relation whose columns are c0, c1 and so on
	parts   []string
	rows    int64
	// bytes is the size that the rows had as Arrow records, if they were any.
	bytes int64
}

// Stage copies records into a scratch table, for transactions that begin later. Its columns have staged names.
//
// DuckDB passes a table's rows on 2,048 at a time, however wide they are, and holds each such vector several times
// over. So wide rows go into several tables, which are read as one.
func (l *Lake) Stage(ctx context.Context, records array.RecordReader) (*Staged, error) {
	s := &Staged{session: l}
	for ended := false; !ended; {
		narrow := &partReader{RecordReader: records, limit: l.vectorBytes(), perVector: true}
		name := duck.Ident("memory", "main", l.engine.UniqueName("staged"))
		rows, err := l.engine.ScanOnce(ctx, narrow, func(view string) string {
			return fmt.Sprintf("CREATE TABLE %s (%s) AS FROM %s", name, StagedColumns(records.Schema().NumFields()), view)
		})
		if err != nil {
			_ = s.Drop(ctx) // closing the lake drops what this cannot
			return nil, fmt.Errorf("stage rows: %w", err)
		}
		s.parts = append(s.parts, name)
		s.rows += rows
		s.bytes += narrow.total
		ended = narrow.ended
	}
	s.table = s.parts[0]
	if len(s.parts) > 1 {
		s.table = "(FROM " + strings.Join(s.parts, " UNION ALL FROM ") + ")"
	}
	return s, nil
}

// partReader is a reader that ends early, once its records have taken more than limit bytes.
type partReader struct {
	array.RecordReader
	limit int64
	// perVector applies the limit to each vector's rows anew, so that only wide rows reach it.
	perVector bool
	// rows and bytes count towards the limit, and total counts all bytes.
	rows, bytes, total int64
	// ended is set when the records themselves are at their end.
	ended bool
}

func (p *partReader) Next() bool {
	if p.perVector && p.rows >= vectorRows {
		p.rows = 0
		p.bytes = 0
	}
	if p.ended || p.bytes > p.limit {
		return false
	}
	p.ended = !p.RecordReader.Next()
	if p.ended {
		return false
	}
	p.rows += p.RecordBatch().NumRows()
	for _, column := range p.RecordBatch().Columns() {
		size := int64(column.Data().SizeInBytes())
		p.bytes += size
		p.total += size
	}
	return true
}

// Drop frees the scratch table. Closing the lake does so too.
func (s *Staged) Drop(ctx context.Context) error {
	if s == nil {
		return nil
	}
	var err error
	for _, table := range s.parts {
		err = errors.Join(err, s.session.Exec(context.WithoutCancel(ctx), "DROP TABLE "+table))
	}
	return err
}

// StagedColumn returns the staged name of a column. It goes by position, so that it cannot clash with a name of the user's.
func StagedColumn(i int) string { return "c" + strconv.Itoa(i) }

// StagedColumns lists the names of the first n staged columns.
func StagedColumns(n int) string {
	names := make([]string, n)
	for i := range names {
		names[i] = StagedColumn(i)
	}
	return strings.Join(names, ", ")
}

// StageQuery copies the result of a query into a scratch table, whose columns have the query's names.
func (l *Lake) StageQuery(ctx context.Context, query string) (*Staged, error) {
	name := duck.Ident("memory", "main", l.engine.UniqueName("scratch"))
	s := &Staged{session: l, table: name, parts: []string{name}}
	err := l.store.WithVortex(ctx, func() (err error) {
		s.rows, err = l.Count(ctx, "CREATE TABLE "+name+" AS "+query)
		return err
	})
	if err != nil {
		return nil, err
	}
	return s, nil
}

// Append adds the result of a query to the staged rows.
func (s *Staged) Append(ctx context.Context, query string) error {
	rows, err := s.session.Count(ctx, "INSERT INTO "+s.parts[0]+" "+query)
	s.rows += rows
	return err
}

// SQL returns the relation that holds the rows, for a FROM clause.
func (s *Staged) SQL() string { return s.table }

// Rows returns the number of rows.
func (s *Staged) Rows() int64 {
	if s == nil {
		return 0
	}
	return s.rows
}

// selectStaged is the query that gives a relation with staged names the names and types of a table's columns.
func selectStaged(t Table, relation string) string {
	return SelectAs(t, func(column int) string { return "s." + StagedColumn(column) }) + " FROM " + relation + " s"
}

// Tables returns the scratch tables that together hold the rows. Unlike the relation from SQL, each has a rowid.
func (s *Staged) Tables() []string { return s.parts }

func (s *Staged) rowBytes() int64 { return s.bytes / max(s.rows, 1) }
