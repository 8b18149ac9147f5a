package lake

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/lake/internal/engine"
)

// Spool is a query's result that can be read many times, however wide its rows are. Narrow ones wait in a scratch
// table. DuckDB would read 2,048 wide ones from there at a time, so those wait in a local file of small row groups.
type Spool struct {
	lake *Lake
	// columns are the query's.
	columns []Column
	// Either table or path is set.
	table *Staged
	path  string
}

// Spool stores the result of a query, whose types must be among those that Parquet holds exactly. It must be dropped.
func (l *Lake) Spool(ctx context.Context, query string) (*Spool, error) {
	s, wide, err := l.measure(ctx, query)
	if err != nil {
		return nil, err
	}
	if wide {
		return s, s.write(ctx, query)
	}
	s.table, err = l.StageQuery(ctx, s.staged(query))
	return s, err
}

// IsWide reports whether a query's rows are too wide for DuckDB to sort, group or store. It reads their values.
func (l *Lake) IsWide(ctx context.Context, query string) (bool, error) {
	_, wide, err := l.measure(ctx, query)
	return wide, err
}

// measure reads a query's values of variable size, and returns an empty spool for its rows.
func (l *Lake) measure(ctx context.Context, query string) (s *Spool, wide bool, err error) {
	s = &Spool{lake: l}
	if s.columns, err = describe(ctx, l, query); err != nil {
		return nil, false, err
	}
	widest, err := widestVector(ctx, l, s.columns, query)
	return s, widest > l.sortableBytes(), err
}

func (s *Spool) staged(query string) string {
	return "FROM (" + query + ") s(" + StagedColumns(len(s.columns)) + ")"
}

func (s *Spool) write(ctx context.Context, query string) error {
	e := s.lake.engine
	if err := os.MkdirAll(e.Spill(), 0o700); err != nil {
		return engine.Explain(err)
	}
	s.path = e.SpillPath(".parquet")
	// A dictionary would take -0 for 0.
	_, err := s.lake.Count(ctx, fmt.Sprintf("COPY (%s) TO %s (FORMAT parquet, DICTIONARY_SIZE_LIMIT 0, ROW_GROUP_SIZE_BYTES %d)",
		s.staged(query), duck.Literal(s.path), e.RowGroupBytes()/int64(engine.Tight)))
	if err != nil {
		return errors.Join(err, s.Drop(ctx))
	}
	return nil
}

// Drop frees the rows. Closing the lake does so too.
func (s *Spool) Drop(ctx context.Context) error {
	if s.path != "" {
		return os.RemoveAll(s.path)
	}
	return s.table.Drop(ctx)
}

// SQL returns the relation with a RowID that counts from 0, and then the query's columns.
func (s *Spool) SQL() string {
	values := make([]string, len(s.columns))
	for i, c := range s.columns {
		values[i] = StagedColumn(i) + " AS " + duck.Ident(c.Name)
	}
	id := "rowid"
	from := "read_parquet(" + duck.Glob(s.path) + ", hive_partitioning = false)"
	if s.path == "" {
		from = s.table.SQL()
	} else {
		id = "file_row_number"
	}
	return fmt.Sprintf("(SELECT %s AS %s, %s FROM %s)", id, RowID, strings.Join(values, ", "), from)
}

// Spans cuts the rows by the values of a BIGINT column. Each span is small enough for a join's hash table, and if the rows
// are wide, for a row group too. The spans are in order.
func (s *Spool) Spans(ctx context.Context, column string) (spans []Span, err error) {
	limit := s.lake.engine.Memory / 4
	if s.path != "" {
		limit = s.lake.wideFileBytes()
	}
	var span Span
	err = s.lake.Each(ctx, fmt.Sprintf(`
		SELECT min(place), max(place) FROM (
			SELECT place, (sum(size) OVER (ORDER BY place) - size) // %d AS piece FROM (SELECT %s AS place, %d + %s AS size FROM %s)
		) GROUP BY piece ORDER BY piece`, limit, column, hashedRowBytes+16*len(s.columns), rowSize(s.columns), s.SQL()),
		[]any{&span.First, &span.Last}, func() { spans = append(spans, span) })
	return spans, err
}

// wideFileBytes limits the wide rows that go to one file of a format whose writer and reader hold thousands at a time.
func (l *Lake) wideFileBytes() int64 { return l.engine.Memory / 8 }

// CutQuery calls write with a query, or if its rows are wide, with several that each yield a few of them. It is for a
// writer that no row group's size limits. full is set for a part to which no more rows should be joined later.
func (l *Lake) CutQuery(ctx context.Context, query string, write func(part string, full bool) error) (err error) {
	s, wide, err := l.measure(ctx, query)
	if err == nil && wide {
		err = s.write(ctx, query)
	}
	// A file that has many wide rows already is read whole, which only such a writer can bear.
	if err == nil && !wide || fault.CodeOf(err) == fault.MemoryExhausted {
		return write(query, false)
	}
	if err != nil {
		return err
	}
	return s.cut(ctx, write)
}

// cut passes on the rows in parts, and drops the spool.
func (s *Spool) cut(ctx context.Context, write func(part string, full bool) error) (err error) {
	defer func() { err = errors.Join(err, s.Drop(ctx)) }()
	spans, err := s.Spans(ctx, RowID)
	if err != nil {
		return err
	}
	for i, span := range spans {
		part := fmt.Sprintf("SELECT * EXCLUDE (%[1]s) FROM %[2]s WHERE %[1]s BETWEEN %[3]d AND %[4]d", RowID, s.SQL(), span.First, span.Last)
		if err := write(part, i < len(spans)-1); err != nil {
			return err
		}
	}
	return nil
}

// CutRecords is CutQuery for records. Whether a part is full is known once it has been read.
func (l *Lake) CutRecords(records array.RecordReader, write func(part array.RecordReader, full func() bool) error) error {
	for {
		part := &partReader{RecordReader: records, limit: l.wideFileBytes(), perVector: true}
		if err := write(part, func() bool { return !part.ended }); err != nil || part.ended {
			return err
		}
	}
}
