// Package parquet writes Arrow records as a Parquet file, in a fraction of the CPU time that DuckDB's writer takes.
//
// The file has the schema, statistics and Bloom filters that DuckDB would give it, so package bounds applies to both
// alike. It differs in the encoding of integers without a dictionary, which are stored as deltas where that is smaller.
// Pages are of version 1 and compressed with Snappy or Zstandard.
package parquet

import (
	"bufio"
	"cmp"
	"context"
	"io"
	"math"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
)

const (
	magic = "PAR1"
	// groupRows is the size of DuckDB's row groups.
	groupRows = 122_880
	// vectorRows is how many of a row group's rows DuckDB reads at a time, however wide they are.
	vectorRows = 2048
)

// Options say what a file is to be like.
type Options struct {
	Codec Codec
	// Records are held until they make a row group, which ends with the record that takes it to GroupBytes. A group that
	// is read all at once ends at a quarter of that, since each step of a query may copy it.
	GroupBytes int64
	// FileBytes, unless it is 0, ends the file with the row group that takes it to about that size.
	FileBytes int64
}

// Write writes records to out until they or the file end, and returns the number of rows. Their schema must be one that
// Supports accepts.
func Write(ctx context.Context, out io.Writer, records array.RecordReader, opts Options) (rows int64, err error) {
	columns, err := describe(records.Schema())
	if err != nil {
		return 0, err
	}
	w := writer{encoder: encoders.Get().(*encoder), columns: columns}
	w.out.Reset(out)
	w.offset = 0
	w.codec = opts.Codec
	defer w.release()

	groupBytes := opts.GroupBytes
	fileBytes := int64(math.MaxInt64)
	if opts.FileBytes > 0 {
		groupBytes = min(groupBytes, opts.FileBytes/4)
		fileBytes = opts.FileBytes - groupBytes/2
	}
	w.write([]byte(magic))
	for w.err == nil && (w.rows == 0 || w.offset < fileBytes) && ctx.Err() == nil && records.Next() {
		w.hold(records.RecordBatch())
		if w.heldRows >= groupRows || w.heldBytes >= groupBytes || w.heldRows <= vectorRows && w.heldBytes >= groupBytes/4 {
			w.writeGroup()
		}
	}
	if err := cmp.Or(records.Err(), ctx.Err()); err != nil {
		return 0, err
	}
	w.writeGroup()
	w.write(footer(columns, w.groups, w.rows))
	if w.err != nil {
		return 0, w.err
	}
	return w.rows, w.out.Flush()
}

// encoders spares each of many small files the cost of new buffers.
var encoders = sync.Pool{New: func() any { return &encoder{out: bufio.NewWriterSize(nil, 256<<10)} }}

type writer struct {
	*encoder
	columns []column
	groups  []group
	rows    int64

	held                []arrow.RecordBatch
	heldRows, heldBytes int64
}

// group is what the footer says of a row group.
type group struct {
	rows   int64
	chunks []chunk
}

func (w *writer) hold(record arrow.RecordBatch) {
	record.Retain()
	w.held = append(w.held, record)
	w.heldRows += record.NumRows()
	for _, values := range record.Columns() {
		w.heldBytes += int64(values.Data().SizeInBytes())
		if list, ok := values.(*array.List); ok {
			// An element can take more room in the encoder than in the record.
			w.heldBytes += 16 * int64(list.ListValues().Len())
		}
	}
}

func (w *writer) writeGroup() {
	defer w.dropHeld()
	if w.heldRows == 0 {
		return
	}
	g := group{rows: w.heldRows, chunks: make([]chunk, len(w.columns))}
	arrays := make([]arrow.Array, len(w.held))
	for i := range w.columns {
		for j, record := range w.held {
			arrays[j] = record.Column(i)
		}
		g.chunks[i] = w.writeChunk(&w.columns[i], arrays)
	}
	// Bloom filters come after the chunks, which readers fetch in one piece.
	for i := range g.chunks {
		if c := &g.chunks[i]; c.bloom != nil {
			c.bloomOffset = w.offset
			c.bloomBytes = int64(len(c.bloom))
			w.write(c.bloom)
			c.bloom = nil
		}
	}
	w.groups = append(w.groups, g)
	w.rows += g.rows
}

func (w *writer) dropHeld() {
	for _, record := range w.held {
		record.Release()
	}
	w.held = nil
	w.heldRows = 0
	w.heldBytes = 0
}

func (w *writer) release() {
	w.dropHeld()
	w.out.Reset(nil)
	// Buffers that a huge value has grown are not worth keeping.
	if w.err == nil && cap(w.page) <= 8*pageBytes {
		encoders.Put(w.encoder)
	}
}
