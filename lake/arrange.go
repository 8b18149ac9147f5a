package lake

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/lakeferry/lakeferry/lake/internal/engine"

	"github.com/lakeferry/lakeferry/lake/internal/datafile"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakeferry/lakeferry/internal/duck"
)

// ordinal numbers the rows of a scratch table from 0. It is longer than a name in Postgres can be.
const ordinal = "lakeferry_position_of_the_row_in_the_order_that_the_layout_calls_for"

// piece is the rows of a scratch table from first up to end.
type piece struct {
	first, end int64
	// partition is "" if they belong to several, or the table has none.
	partition string
}

// writeRows writes what a query yields, under the table's column names, as the table's layout calls for.
func (l *Lake) writeRows(ctx context.Context, s engine.Session, t Table, query string) ([]File, error) {
	if t.Layout.Arranges() {
		wide, err := l.tooWideToSort(ctx, s, t, query)
		if err != nil {
			return nil, err
		}
		if !wide {
			return l.arrange(ctx, s, t, query)
		}
		t = t.unarranged()
	}
	return l.writeFile(ctx, s, t, func(target string) (int64, error) { return s.Count(ctx, "COPY ("+query+") TO "+target) })
}

// arrangeRecords stops early if the rows are wide, so that they are sorted a few at a time.
func (l *Lake) arrangeRecords(ctx context.Context, t Table, records array.RecordReader) ([]File, error) {
	staged, err := l.Stage(ctx, &narrowPart{RecordReader: records, limit: l.sortableBytes()})
	if err != nil {
		return nil, err
	}
	file, err := l.arrange(ctx, l.engine.Session, t, SelectAs(t, func(column int) string { return "s." + StagedColumn(column) })+" FROM "+staged.SQL()+" s")
	return file, errors.Join(err, staged.Drop(ctx))
}

// arrange sorts rows into a scratch table, which spills to disk, and then writes one file at a time. So the memory that
// it needs does not grow with the number of partitions.
func (l *Lake) arrange(ctx context.Context, s engine.Session, t Table, query string) (whole []File, err error) {
	if s.Pooled() {
		conn, err := l.engine.Conn(ctx) // a temporary table belongs to one connection
		if err != nil {
			return nil, err
		}
		defer engine.Discard(conn)
		s = engine.On(conn)
	}
	// A sort takes what memory there is, and the workers of a copy would starve each other.
	l.sorting.Lock()
	defer l.sorting.Unlock()
	sorted := duck.Ident("temp", "main", l.UniqueName("sorted"))
	rows, err := s.Count(ctx, fmt.Sprintf("CREATE TEMP TABLE %s AS SELECT *, row_number() OVER () - 1 AS %s FROM (FROM (%s) %s)",
		sorted, ordinal, query, t.Layout.orderBy()))
	if err != nil {
		return nil, err
	}
	pieces, err := divide(ctx, s, t.Layout, sorted, rows)
	if err == nil {
		whole, err = l.writePieces(ctx, s, t, sorted, pieces)
	}
	if err == nil {
		err = s.Exec(ctx, "DROP TABLE "+sorted)
	}
	if err != nil {
		l.abandon(whole, err)
		return nil, err
	}
	return whole, nil
}

func (y Layout) orderBy() string {
	var keys []string
	for _, t := range y.Partition {
		keys = append(keys, t.sql())
	}
	for _, t := range y.Sort {
		if t.Descending {
			keys = append(keys, t.sql()+" DESC")
		} else {
			keys = append(keys, t.sql())
		}
	}
	if len(keys) == 0 {
		return ""
	}
	return "ORDER BY " + strings.Join(keys, ", ")
}

// divide cuts sorted rows between partitions. Of very many partitions only the large ones get a piece, and those
// between them share one.
func divide(ctx context.Context, s engine.Session, y Layout, sorted string, rows int64) ([]piece, error) {
	var pieces []piece
	var done int64
	upTo := func(end int64, partition string) {
		if end > done {
			pieces, done = append(pieces, piece{done, end, partition}), end
		}
	}
	if len(y.Partition) > 0 {
		keys, hashes := make([]string, len(y.Partition)), make([]string, len(y.Partition))
		for i, t := range y.Partition {
			keys[i], hashes[i] = t.sql()+" AS "+StagedColumn(i), "hash("+StagedColumn(i)+")"
		}
		var p piece
		err := s.Each(ctx, fmt.Sprintf(`
			WITH partitions AS (SELECT %s, min(n) AS low, max(n) + 1 AS high FROM (SELECT %s, %s AS n FROM %s) GROUP BY ALL)
			SELECT low, high, left(md5([%s]::VARCHAR), 12) FROM partitions
			WHERE high - low >= %d OR (SELECT count(*) FROM partitions) <= %d ORDER BY low`,
			StagedColumns(len(keys)), strings.Join(keys, ", "), ordinal, sorted, strings.Join(hashes, ", "),
			max(datafile.TinyRows, rows/datafile.FewPartitions), datafile.FewPartitions),
			[]any{&p.first, &p.end, &p.partition}, func() {
				upTo(p.first, "")
				upTo(p.end, p.partition)
			})
		if err != nil {
			return nil, err
		}
	}
	upTo(rows, "")
	return pieces, nil
}

// writePieces returns the files that it has written, also with an error. A file's size is known only once it is
// written, so one that turns out too large is written again in shorter pieces.
func (l *Lake) writePieces(ctx context.Context, s engine.Session, t Table, sorted string, pieces []piece) (whole []File, err error) {
	for _, p := range pieces {
		t.partition = p.partition
		for files := int64(1); p.first < p.end; {
			rows := (p.end - p.first + files - 1) / files
			file, err := l.makeParquet(ctx, s, t, func(path string) (int64, error) {
				// The window keeps the scan on one thread, and so the rows in order.
				written, err := l.copyCompactly(ctx, s, t, fmt.Sprintf(
					"SELECT * EXCLUDE (%[1]s) FROM %[2]s WHERE %[1]s >= %[3]d AND %[1]s < %[4]d QUALIFY row_number() OVER () > 0",
					ordinal, sorted, p.first, p.first+rows), path)
				if err != nil {
					return 0, err
				}
				info, err := os.Stat(path)
				if limit := t.Layout.FileBytes; err == nil && limit > 0 && rows > 1 && info.Size() > limit+limit/4 {
					files += (info.Size() - 1) / limit
					return 0, nil
				}
				if err == nil && written != rows {
					err = fmt.Errorf("wrote %d of a file's %d rows", written, rows)
				}
				return written, err
			})
			if err != nil {
				return whole, err
			}
			if len(file) > 0 {
				whole, p.first, files = append(whole, file...), p.first+rows, files-1
			}
		}
	}
	return whole, nil
}

// WriteInOrder is WriteQuery for rows that are there to stay, such as those of a compaction. It keeps the order that the
// query yields on one thread, unless the layout has another, and takes more time to make the files small.
func (l *Lake) WriteInOrder(ctx context.Context, t Table, query string) ([]File, error) {
	return l.writeInOrder(ctx, l.engine.Session, t, query)
}

// WriteInOrder is Lake.WriteInOrder for a query that sees the transaction's changes. The files outlast a rollback.
func (tx *Tx) WriteInOrder(ctx context.Context, t Table, query string) ([]File, error) {
	return tx.lake.writeInOrder(ctx, tx.session, t, query)
}

func (l *Lake) writeInOrder(ctx context.Context, s engine.Session, t Table, query string) ([]File, error) {
	if t.Layout.Arranges() {
		return l.arrange(ctx, s, t, query)
	}
	return l.makeParquet(ctx, s, t, func(path string) (int64, error) { return l.copyCompactly(ctx, s, t, query, path) })
}
