package lake

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/lake/internal/engine"
	"github.com/lakeferry/lakeferry/lake/internal/meta"
)

// Layout says how a table's rows are to lie in its files. The zero value leaves them as they come.
//
// It is not DuckLake's partitioning, which takes a column's value from the name of the added file's folder. Readers skip
// files by their statistics alone, so no layout, old or new, can change what a query finds.
type Layout struct {
	// Partition divides the rows among files, and Sort orders those of each partition.
	Partition, Sort []Term
	// Compression is DuckDB's name for a Parquet codec, or "" for the lake's own setting.
	Compression string
	// FileBytes is the size that files should have, or 0.
	FileBytes int64
	// Portable keeps DuckDB from the encodings of Parquet's second version, some of which Spark cannot read.
	Portable bool
}

// Unarranged returns the layout without all that needs rows to be gathered.
func (y Layout) Unarranged() Layout { return Layout{Compression: y.Compression, Portable: y.Portable} }

// Term is a column by which rows are divided or ordered.
type Term struct {
	Column
	// ID stays the same when the column is renamed.
	ID int
	// Unit is "year", "month" or "day" for that period of the calendar in UTC, or "" for the value itself.
	Unit       string
	Descending bool
}

func (t Term) sql() string {
	column := duck.Ident(t.Name)
	if t.Unit == "" {
		return column
	}
	moment := column
	if t.Type == "TIMESTAMPTZ" {
		moment = "make_timestamp(epoch_us(" + column + "))" // whatever the session's time zone
	}
	// date_trunc would overflow on dates beyond the range of timestamps.
	period := map[string]string{
		"year": "year(%[1]s)", "month": "year(%[1]s) * 100 + month(%[1]s)", "day": "year(%[1]s) * 10000 + month(%[1]s) * 100 + day(%[1]s)",
	}[t.Unit]
	return fmt.Sprintf("CASE WHEN isfinite(%[1]s) THEN %[2]s WHEN %[1]s = 'infinity' THEN 1::BIGINT << 60 "+
		"WHEN %[1]s = '-infinity' THEN -(1::BIGINT << 60) END",
		column, fmt.Sprintf(period, moment))
}

// Arranges reports whether rows must be gathered before they can be written.
func (y Layout) Arranges() bool { return len(y.Partition)+len(y.Sort) > 0 || y.FileBytes > 0 }

// Tag tells the files of this layout from others. It is "" for the zero value.
func (y Layout) Tag() string {
	if !y.Arranges() && y.Compression == "" {
		return ""
	}
	text := fmt.Sprintf("%s %d", y.Compression, y.FileBytes)
	for i, terms := range [][]Term{y.Partition, y.Sort} {
		for _, t := range terms {
			text += fmt.Sprintf(",%d %d %s %t", i, t.ID, t.Unit, t.Descending)
		}
	}
	return fmt.Sprintf("%.4x", sha256.Sum256([]byte(text)))
}

// ordinal numbers the rows of a scratch table from 0. It is longer than a name in Postgres can be.
const ordinal = "lakeferry_position_of_the_row_in_the_order_that_the_layout_calls_for"

// piece is the rows of a scratch table from first up to end.
type piece struct {
	first, end int64
	// partition is "" if they belong to several, or the table has none.
	partition string
}

// arrangeRecords has DuckDB lay out records that are not plain. It stops early if the rows are wide, so that they are sorted
// a few at a time.
func (w writer) arrangeRecords(ctx context.Context, records array.RecordReader) ([]File, error) {
	staged, err := w.lake.Stage(ctx, &partReader{RecordReader: records, limit: w.lake.sortableBytes(), perVector: true})
	if err != nil {
		return nil, err
	}
	files, err := w.persist(ctx, writer.arrange, selectStaged(w.table, staged.SQL()))
	return files, errors.Join(err, staged.Drop(ctx))
}

// arrange sorts rows into a scratch table, which spills to disk, and then writes one file at a time. So the memory that
// it needs does not grow with the number of partitions.
func (w writer) arrange(ctx context.Context, query string) (whole []File, err error) {
	if w.session.Pooled() {
		conn, err := w.lake.engine.Conn(ctx) // a temporary table belongs to one connection
		if err != nil {
			return nil, err
		}
		defer engine.Discard(conn)
		w.session = engine.On(conn)
	}
	// A sort takes what memory there is, and the workers of a copy would starve each other.
	if !w.aside {
		w.lake.sorting.Lock()
		defer w.lake.sorting.Unlock()
	}
	sorted := duck.Ident("temp", "main", w.lake.engine.UniqueName("sorted"))
	rows, err := w.session.Count(ctx, fmt.Sprintf("CREATE TEMP TABLE %s AS SELECT *, row_number() OVER () - 1 AS %s FROM (FROM (%s) %s)",
		sorted, ordinal, query, w.table.Layout.orderBy()))
	if err != nil {
		return nil, err
	}
	pieces, err := divide(ctx, w.session, w.table.Layout, sorted, rows)
	if err == nil {
		whole, err = w.writePieces(ctx, sorted, pieces)
	}
	if err == nil {
		err = w.session.Exec(ctx, "DROP TABLE "+sorted)
	}
	if err != nil {
		w.abandon(whole, err)
		return nil, err
	}
	return whole, nil
}

// keys returns the expressions that tell partitions apart.
func (y Layout) keys() (keys []string) {
	for _, t := range y.Partition {
		keys = append(keys, t.sql())
	}
	return keys
}

// partitionName is the expression for what the names of a partition's files say of it.
func partitionName(keys []string) string {
	return "left(md5([hash(" + strings.Join(keys, "), hash(") + ")]::VARCHAR), 12)"
}

func (y Layout) orderBy() string {
	keys := y.keys()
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
			pieces = append(pieces, piece{done, end, partition})
			done = end
		}
	}
	if len(y.Partition) > 0 {
		keys := y.keys()
		names := make([]string, len(keys))
		for i := range keys {
			names[i] = StagedColumn(i)
			keys[i] += " AS " + names[i]
		}
		var p piece
		err := s.Each(ctx, fmt.Sprintf(`
			WITH partitions AS (SELECT %s, min(n) AS low, max(n) + 1 AS high FROM (SELECT %s, %s AS n FROM %s) GROUP BY ALL)
			SELECT low, high, %s FROM partitions
			WHERE high - low >= %d OR (SELECT count(*) FROM partitions) <= %d ORDER BY low`,
			StagedColumns(len(keys)), strings.Join(keys, ", "), ordinal, sorted, partitionName(names),
			max(meta.TinyRows, rows/meta.FewPartitions), meta.FewPartitions),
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
func (w writer) writePieces(ctx context.Context, sorted string, pieces []piece) (whole []File, err error) {
	var ids series
	for _, p := range pieces {
		w.partition = p.partition
		for files := 1 + (p.end-p.first-1)/w.fileRows(); p.first < p.end; {
			w.id = ids.nextID()
			rows := (p.end - p.first + files - 1) / files
			file, err := w.makeParquet(ctx, func(path string) (int64, error) {
				// The window keeps the scan on one thread, and so the rows in order.
				written, err := w.copyCompactly(ctx, fmt.Sprintf(
					"SELECT * EXCLUDE (%[1]s) FROM %[2]s WHERE %[1]s >= %[3]d AND %[1]s < %[4]d QUALIFY row_number() OVER () > 0",
					ordinal, sorted, p.first, p.first+rows), path)
				if err != nil {
					return 0, err
				}
				info, err := os.Stat(path)
				if limit := w.table.Layout.FileBytes; err == nil && limit > 0 && rows > 1 && info.Size() > limit+limit/4 {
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
				whole = append(whole, file...)
				p.first += rows
				files--
			}
		}
	}
	return whole, nil
}
