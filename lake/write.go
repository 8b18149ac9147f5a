package lake

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/lake/internal/bounds"
	"github.com/lakeferry/lakeferry/lake/internal/engine"
	"github.com/lakeferry/lakeferry/lake/internal/meta"
	"github.com/lakeferry/lakeferry/lake/internal/parquet"
)

// WriteFiles writes records, whose fields are named like the table's columns, to new Parquet files in the table's folder:
// one, or as many as their number, its layout and its store call for. The files are durable on return, and Tx.AddFiles adds them.
func (l *Lake) WriteFiles(ctx context.Context, t Table, records array.RecordReader) ([]File, error) {
	records, done := t.Stamp.ontoRecords(records)
	defer done()
	w := l.writer(t.Whole())
	limit := l.partBytes
	if !l.store.Remote() && !t.Layout.Arranges() && !t.Draft {
		limit = math.MaxInt64
	}
	var all []File
	for ended := false; !ended; {
		next := &partReader{RecordReader: records, limit: limit}
		files, err := w.records(ctx, next)
		if err != nil {
			w.abandon(all, err)
			return nil, err
		}
		l.prefetchFooters(files)
		all = append(all, files...)
		ended = next.ended
	}
	return all, nil
}

// WriteQuery is WriteFiles for the result of a query, whose columns are named like the table's.
func (l *Lake) WriteQuery(ctx context.Context, t Table, query string) ([]File, error) {
	return l.writer(t.Whole()).persist(ctx, writer.query, t.Stamp.ontoQuery(query))
}

// WriteQuery is Lake.WriteQuery for a query that sees the transaction's changes. The files are removed if it is rolled back.
func (tx *Tx) WriteQuery(ctx context.Context, t Table, query string) ([]File, error) {
	files, err := tx.writer(t.Whole()).query(ctx, t.Stamp.ontoQuery(query))
	tx.written = append(tx.written, files...)
	return files, err
}

// WriteInOrder is WriteQuery for rows that are there to stay, such as those of a compaction. It keeps the order that the
// query yields on one thread, unless the layout has another, and takes more time to make the files small. The error wraps
// ErrTooWide if the rows cannot be sorted within the lake's memory.
func (l *Lake) WriteInOrder(ctx context.Context, t Table, query string) ([]File, error) {
	return l.writer(t).persist(ctx, writer.inOrder, query)
}

// WriteInOrder is Lake.WriteInOrder for a query that sees the transaction's changes. The files outlast a rollback.
func (tx *Tx) WriteInOrder(ctx context.Context, t Table, query string) ([]File, error) {
	return tx.writer(t).inOrder(ctx, query)
}

// writer makes the Parquet files of one table.
type writer struct {
	lake *Lake
	// tx is nil outside a transaction.
	tx      *Tx
	session engine.Session
	table   Table
	// partition is the one that the rows belong to, or "".
	partition string
	// id is that of the next file, or "" for a random one.
	id     string
	thrift engine.Thrift
	// aside is set for a compaction, whose sort no other writer should wait for.
	aside bool
}

func (l *Lake) writer(t Table) writer {
	return writer{lake: l, session: l.engine.Session, table: t, thrift: l.engine.ViewThrift}
}

func (tx *Tx) writer(t Table) writer {
	return writer{lake: tx.lake, tx: tx, session: tx.session, table: t, thrift: tx.thrift}
}

// persist writes a query's rows outside any transaction, and tries again if memory runs out.
func (w writer) persist(ctx context.Context, write func(writer, context.Context, string) ([]File, error), query string) (files []File, err error) {
	err = w.lake.engine.Persist(ctx, func(thrift engine.Thrift) error {
		w.thrift = thrift
		files, err = write(w, ctx, query)
		return err
	})
	return files, err
}

// records may stop before their end.
func (w writer) records(ctx context.Context, records array.RecordReader) ([]File, error) {
	layout := w.table.Layout
	order, sortable := layout.orderOf(records.Schema())
	switch isPlain := w.isPlain(records.Schema()); {
	case isPlain && len(layout.Partition)+len(layout.Sort) == 0:
		return w.makeParquet(ctx, func(path string) (int64, error) { return w.writePlain(ctx, records, path) })
	case isPlain && sortable:
		return w.sortRecords(ctx, records, order)
	case layout.Arranges():
		return w.arrangeRecords(ctx, records)
	}
	return w.makeParquet(ctx, func(path string) (int64, error) {
		return w.lake.engine.ScanOnce(ctx, w.oneFile(records), func(view string) string { return w.copyTo(path, "FROM "+view) })
	})
}

// leastPlainBytes is the least size that package parquet can give a file, which it ends only between records.
const leastPlainBytes = 16 << 20

// isPlain reports whether package parquet, which is faster than DuckDB, can write the files as the table wants them.
func (w writer) isPlain(schema *arrow.Schema) bool { return w.wantsPlain() && parquet.Supports(schema) }

func (w writer) wantsPlain() bool {
	layout := w.table.Layout
	_, knownCodec := parquet.Codecs[cmp.Or(layout.Compression, "snappy")]
	knownSize := layout.FileBytes == 0 || layout.FileBytes >= leastPlainBytes
	return knownCodec && knownSize && len(w.lake.settings.parquet(w.table.Name)) == 0
}

func (w writer) codec() parquet.Codec {
	return parquet.Codecs[cmp.Or(w.table.Layout.Compression, "snappy")]
}

func create(path string) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	return file, engine.Explain(err)
}

// writePlain writes records to a local file, until that has the layout's size or enough rows.
func (w writer) writePlain(ctx context.Context, records array.RecordReader, path string) (int64, error) {
	file, err := create(path)
	if err != nil {
		return 0, err
	}
	rows, err := parquet.Write(ctx, &eagerFile{file: file}, w.oneFile(records), parquet.Options{
		Codec: w.codec(), GroupBytes: w.lake.engine.RowGroupBytes(), FileBytes: w.table.Layout.FileBytes,
	})
	return rows, errors.Join(err, engine.Explain(file.Close()))
}

func (w writer) query(ctx context.Context, query string) ([]File, error) {
	if w.table.Layout.Arranges() {
		widest, err := widestVector(ctx, w.session, w.table.Columns, query)
		if err != nil {
			return nil, err
		}
		if widest <= w.lake.sortableBytes() {
			return w.arrange(ctx, query)
		}
		// The rows are written as they come. A thorough compaction knows such files by their names.
		w.table.Layout = w.table.Layout.Unarranged()
	}
	return w.copyToFiles(ctx, query, w.copyQuickly)
}

func (w writer) inOrder(ctx context.Context, query string) ([]File, error) {
	w.aside = true
	if !w.table.Layout.Arranges() {
		return w.copyToFiles(ctx, query, w.copyCompactly)
	}
	columns, err := describe(ctx, w.session, query)
	if err != nil {
		return nil, err
	}
	widest, err := widestVector(ctx, w.session, columns, query)
	if err != nil {
		return nil, err
	}
	// A sort that is bound to fail would first take far more memory than it may.
	if widest > 4*w.lake.sortableBytes() {
		return nil, ErrTooWide
	}
	return w.arrange(ctx, query)
}

// makeParquet is MakeFile for a Parquet file, whose statistics it mends and whose columns it numbers. It returns no file or one.
func (w writer) makeParquet(ctx context.Context, write func(local string) (rows int64, err error)) ([]File, error) {
	name := cmp.Or(w.id, newFileID()) + meta.FileSuffix(w.table.Layout.Tag(), w.partition)
	var fields []parquet.Field
	mended := func(local string) (int64, error) {
		rows, err := write(local)
		if err != nil || rows == 0 {
			return 0, err
		}
		foreseen, err := w.foresee(ctx)
		if err != nil {
			return 0, engine.Explain(err)
		}
		number := parquet.Number(func(unnumbered []parquet.Field) []parquet.Field {
			fields = numbering(foreseen)(unnumbered)
			return fields
		})
		return rows, engine.Explain(bounds.Mend(ctx, w.session, local, number))
	}
	var file File
	var err error
	if w.table.Draft && w.lake.hasRoomForDraft() {
		file, err = w.lake.makeDraft(name, mended)
	} else {
		file, err = w.lake.makeFile(ctx, w.table.Folder, name, mended)
	}
	if file.Path == "" {
		return nil, err
	}
	file.Fields = digestOf(fields)
	return []File{file}, nil
}

// abandon removes the files that were written before an error, unless that would only wait for the store again.
func (w writer) abandon(files []File, cause error) {
	if fault.CodeOf(cause) != fault.StoreUnreachable {
		w.lake.Discard(files)
	}
}

// copyTo returns the statement that writes a query's result to a local file, with the table's options and some more.
func (w writer) copyTo(path, query string, more ...string) string {
	groupBytes := w.lake.engine.RowGroupBytes() / int64(w.thrift)
	options := map[string]string{"FORMAT": "parquet", "ROW_GROUP_SIZE_BYTES": strconv.FormatInt(groupBytes, 10)}
	maps.Copy(options, w.lake.settings.parquet(w.table.Name))
	if codec := w.table.Layout.Compression; codec != "" {
		options["COMPRESSION"] = duck.Literal(codec)
		if codec != "zstd" {
			delete(options, "COMPRESSION_LEVEL") // DuckDB refuses it for other codecs
		}
	}
	if w.table.Layout.Portable {
		delete(options, "PARQUET_VERSION")
	}
	for name, value := range options {
		more = append(more, name+" "+value)
	}
	return fmt.Sprintf("COPY (%s) TO %s (%s)", query, duck.Literal(path), strings.Join(more, ", "))
}

// copyQuickly writes a query's rows to a local file.
func (w writer) copyQuickly(ctx context.Context, query, path string) (int64, error) {
	return w.session.Count(ctx, w.copyTo(path, query))
}

// copyCompactly writes a query's rows to a local file, with delta encodings where it can. Without them the file would be
// larger and slower to scan than those of a copy.
func (w writer) copyCompactly(ctx context.Context, query, path string) (int64, error) {
	if w.table.Layout.Portable || w.lake.settings.parquet(w.table.Name)["PARQUET_VERSION"] != "" {
		return w.copyQuickly(ctx, query, path)
	}
	rows, err := w.session.Count(ctx, w.copyTo(path, query, "PARQUET_VERSION V2"))
	if err != nil {
		return 0, err
	}
	// DuckDB gives 33 bits to the deltas of 32-bit values that lie far apart, which other Parquet readers refuse.
	tooWide, err := w.session.Count(ctx, `
		SELECT count(*) FROM parquet_metadata(`+duck.Glob(path)+`)
		WHERE type = 'INT32' AND contains(encodings, 'DELTA') AND stats_max_value IS NOT NULL AND NOT coalesce(
			try(stats_max_value::BIGINT - least(stats_min_value::BIGINT, 0) < 2147483648),
			try(isfinite(stats_min_value::DATE) AND stats_max_value::DATE <= DATE '9999-12-31'), false)`)
	if err != nil || tooWide == 0 {
		return rows, err
	}
	if err := os.Remove(path); err != nil {
		return 0, engine.Explain(err)
	}
	return w.copyQuickly(ctx, query, path)
}

// eagerFile has the disk write what it is given meanwhile, so that the last fsync has little left to wait for.
type eagerFile struct {
	file             *os.File
	written, started int64
}

func (f *eagerFile) Write(bytes []byte) (int, error) {
	const step = 4 << 20
	n, err := f.file.Write(bytes)
	f.written += int64(n)
	if f.written-f.started >= 2*step {
		startWriteback(f.file, f.started, step)
		f.started += step
	}
	return n, engine.Explain(err)
}
