package parquet

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math"
	"os"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/arrow/scalar"
	"github.com/apache/arrow-go/v18/parquet/metadata"
)

// ErrForeign is the error for a file that Write has not made with the expected columns.
var ErrForeign = errors.New("the Parquet file has another writer or other columns")

// Prepend writes a file that has a column for each of some constants, and then those of source. names are those of all
// columns. The source's pages are copied as they are, which takes a fraction of the time of writing its rows again.
func Prepend(ctx context.Context, out io.Writer, source *os.File, names []string, constants []scalar.Scalar, codec Codec) (rows int64, err error) {
	info, err := source.Stat()
	if err != nil {
		return 0, err
	}
	meta, end, err := ReadFooter(source, info.Size())
	if err != nil {
		return 0, err
	}
	if meta.GetCreatedBy() != createdBy || len(meta.RowGroups) == 0 || !slices.Equal(namesOf(meta), names[len(constants):]) {
		return 0, ErrForeign
	}
	j := joiner{out: out}
	j.write([]byte(magic))
	var lead leadingGroup
	for i, group := range meta.RowGroups {
		if err := lead.make(ctx, names, constants, group.NumRows, codec); err != nil {
			return 0, err
		}
		// Write puts each group's Bloom filters before the next group.
		next := end
		if i+1 < len(meta.RowGroups) {
			next = meta.RowGroups[i+1].GetFileOffset()
		}
		j.copyGroup(lead.meta, 0, bytes.NewReader(lead.file), lead.end)
		j.copyGroup(meta, i, source, next)
		first := lead.meta.RowGroups[0]
		group.Columns = slices.Concat(first.Columns, group.Columns)
		group.FileOffset = first.FileOffset
		group.TotalByteSize += first.TotalByteSize
		*group.TotalCompressedSize += *first.TotalCompressedSize
	}
	// The first element of a schema is its root.
	elements := meta.FileMetaData.Schema
	*elements[0].NumChildren += int32(len(constants))
	meta.FileMetaData.Schema = slices.Concat(elements[:1], lead.meta.FileMetaData.Schema[1:], elements[1:])
	meta.ColumnOrders = slices.Concat(lead.meta.ColumnOrders, meta.ColumnOrders)
	tail, err := Tail(ctx, meta)
	j.write(tail)
	return meta.NumRows, errors.Join(err, j.err)
}

func namesOf(meta *metadata.FileMetaData) []string {
	root := meta.Schema.Root()
	names := make([]string, root.NumFields())
	for i := range names {
		names[i] = root.Field(i).Name()
	}
	return names
}

// leadingGroup is a file with one row group of the constants.
type leadingGroup struct {
	file []byte
	meta *metadata.FileMetaData
	// end is the offset of the footer.
	end int64
}

// make keeps the file if it has that many rows, as most groups do. The footer is always a new one.
func (g *leadingGroup) make(ctx context.Context, names []string, constants []scalar.Scalar, rows int64, codec Codec) (err error) {
	if g.meta == nil || g.meta.NumRows != rows {
		if g.file, err = writeConstants(ctx, names, constants, rows, codec); err != nil {
			return err
		}
	}
	g.meta, g.end, err = ReadFooter(bytes.NewReader(g.file), int64(len(g.file)))
	return err
}

// writeConstants works in Go's memory, which needs no release.
func writeConstants(ctx context.Context, names []string, constants []scalar.Scalar, rows int64, codec Codec) (_ []byte, err error) {
	fields := make([]arrow.Field, len(constants))
	columns := make([]arrow.Array, len(constants))
	for i, constant := range constants {
		fields[i] = arrow.Field{Name: names[i], Type: constant.DataType(), Nullable: true}
		if columns[i], err = scalar.MakeArrayFromScalar(constant, int(rows), memory.NewGoAllocator()); err != nil {
			return nil, err
		}
	}
	schema := arrow.NewSchema(fields, nil)
	records, err := array.NewRecordReader(schema, []arrow.RecordBatch{array.NewRecordBatch(schema, columns, rows)})
	if err != nil {
		return nil, err
	}
	var file bytes.Buffer
	_, err = Write(ctx, &file, records, Options{Codec: codec, GroupBytes: math.MaxInt64})
	return file.Bytes(), err
}

// joiner makes one file of the row groups of others. After its first error it writes nothing.
type joiner struct {
	out    io.Writer
	offset int64
	err    error
}

func (j *joiner) write(content []byte) { j.copy(bytes.NewReader(content), 0, int64(len(content))) }

func (j *joiner) copy(from io.ReadSeeker, start, end int64) {
	if j.err == nil {
		_, j.err = from.Seek(start, io.SeekStart)
	}
	if j.err == nil {
		_, j.err = io.CopyN(j.out, from, end-start)
	}
	j.offset += end - start
}

// copyGroup copies one of a file's row groups up to end, and changes its offsets in meta to the new ones.
func (j *joiner) copyGroup(meta *metadata.FileMetaData, index int, from io.ReadSeeker, end int64) {
	group := meta.RowGroups[index]
	start := group.GetFileOffset()
	offsets := []*int64{group.FileOffset}
	for _, column := range group.Columns {
		chunk := column.MetaData
		offsets = append(offsets, &chunk.DataPageOffset, chunk.DictionaryPageOffset, chunk.BloomFilterOffset)
	}
	for _, offset := range offsets {
		if offset != nil {
			*offset += j.offset - start
		}
	}
	j.copy(from, start, end)
}
