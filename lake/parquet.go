package lake

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"os"
	"strconv"
	"strings"

	"github.com/lakeferry/lakeferry/lake/internal/engine"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/lake/internal/parquet"
)

// WriteFiles writes records, whose fields are named like the table's columns, to a new file in the table's folder, or
// to as many as its layout calls for.
// The file is durable on return. The records' buffers must not be Go memory.
func (l *Lake) WriteFiles(ctx context.Context, t Table, records array.RecordReader) ([]File, error) {
	if l.store.Remote() || t.Layout.Arranges() {
		return l.writeParts(ctx, t, records)
	}
	return l.writeRecords(ctx, t, records)
}

func (l *Lake) writeRecords(ctx context.Context, t Table, records array.RecordReader) ([]File, error) {
	if t.Layout.Arranges() {
		return l.arrangeRecords(ctx, t, records)
	}
	if !l.ownWriter(t, records.Schema()) {
		return l.writeFile(ctx, l.engine.Session, t, func(target string) (int64, error) {
			return l.ScanOnce(ctx, records, func(view string) string { return "COPY (FROM " + view + ") TO " + target })
		})
	}
	return l.makeParquet(ctx, l.engine.Session, t, func(path string) (int64, error) {
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
		if err != nil {
			return 0, engine.Explain(err)
		}
		rows, err := parquet.Write(ctx, &eagerFile{file: file}, records, l.RowGroupBytes())
		return rows, errors.Join(err, engine.Explain(file.Close()))
	})
}

// ownWriter reports whether package parquet, which is the faster, writes a table's records instead of DuckDB.
func (l *Lake) ownWriter(t Table, schema *arrow.Schema) bool {
	return parquet.Supports(schema) && len(l.settings.parquet(t.Name)) == 0 && cmp.Or(t.Layout.Compression, "snappy") == "snappy"
}

// writeFile makes a file with copyTo, which gets the part of a COPY statement that follows TO.
func (l *Lake) writeFile(ctx context.Context, s engine.Session, t Table, copyTo func(target string) (int64, error)) ([]File, error) {
	return l.makeParquet(ctx, s, t, func(path string) (int64, error) {
		return copyTo(duck.Literal(path) + " (" + l.parquetOptions(t) + ")")
	})
}

// parquetOptions returns the options of the COPY that writes one of a table's files, without their parentheses.
func (l *Lake) parquetOptions(t Table) string {
	options := map[string]string{"FORMAT": "parquet", "ROW_GROUP_SIZE_BYTES": strconv.FormatInt(l.RowGroupBytes(), 10)}
	maps.Copy(options, l.settings.parquet(t.Name))
	if t.Layout.Compression != "" {
		options["COMPRESSION"] = duck.Literal(t.Layout.Compression)
		if t.Layout.Compression != "zstd" {
			delete(options, "COMPRESSION_LEVEL") // DuckDB refuses it for other codecs
		}
	}
	var list []string
	for name, value := range options {
		list = append(list, name+" "+value)
	}
	return strings.Join(list, ", ")
}

// RowGroupBytes limits a row group, which writers and readers both hold in memory several times over.
func (l *Lake) RowGroupBytes() int64 { return min(l.opts.memory()/16, 64<<20) }

// eagerFile has the disk write what it is given meanwhile, so that the last fsync has little left to wait for.
type eagerFile struct {
	file             *os.File
	written, started int64
}

func (f *eagerFile) Write(bytes []byte) (int, error) {
	const step = 4 << 20
	n, err := f.file.Write(bytes)
	if f.written += int64(n); f.written-f.started >= 2*step {
		startWriteback(f.file, f.started, step)
		f.started += step
	}
	return n, engine.Explain(err)
}
