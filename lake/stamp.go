package lake

import (
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/lakeferry/lakeferry/internal/cmem"
	"github.com/lakeferry/lakeferry/internal/duck"
)

// Stamp is a column that a table has beside its Columns. Every row that is written for the table gets the same time there,
// and no row is compared by it. The zero value is for a table without one.
type Stamp struct {
	Name string
	At   time.Time
}

// Column describes the stamp's column.
func (s Stamp) Column() Column { return Column{Name: s.Name, Type: "TIMESTAMPTZ"} }

// Whole returns the table with its stamp as the last of its columns, for writing rows that keep the times that they have.
func (t Table) Whole() Table {
	if t.Stamp.Name != "" {
		t.Columns = append(slices.Clone(t.Columns), t.Stamp.Column())
		t.Stamp = Stamp{}
	}
	return t
}

// ontoQuery adds the stamp to a query's rows.
func (s Stamp) ontoQuery(query string) string {
	if s.Name == "" {
		return query
	}
	return "SELECT *, " + duck.Time(s.At) + " AS " + duck.Ident(s.Name) + " FROM (" + query + ")"
}

// ontoRecords adds the stamp to some records. The reader that it returns is valid until done is called.
func (s Stamp) ontoRecords(records array.RecordReader) (stamped array.RecordReader, done func()) {
	if s.Name == "" {
		return records, func() {}
	}
	field := arrow.Field{Name: s.Name, Type: arrow.FixedWidthTypes.Timestamp_us, Nullable: true}
	r := &stampedReader{RecordReader: records, at: s.At.UnixMicro(), schema: arrow.NewSchema(append(records.Schema().Fields(), field), nil)}
	return r, r.drop
}

type stampedReader struct {
	array.RecordReader
	at      int64
	schema  *arrow.Schema
	current arrow.RecordBatch
}

func (r *stampedReader) Next() bool {
	r.drop()
	if !r.RecordReader.Next() {
		return false
	}
	record := r.RecordReader.RecordBatch()
	rows := int(record.NumRows())
	buffer := memory.NewResizableBuffer(&cmem.Heap)
	defer buffer.Release()
	buffer.Resize(rows * arrow.Int64SizeBytes)
	times := arrow.Int64Traits.CastFromBytes(buffer.Bytes())
	for i := range times {
		times[i] = r.at
	}
	data := array.NewData(arrow.FixedWidthTypes.Timestamp_us, rows, []*memory.Buffer{nil, buffer}, nil, 0, 0)
	defer data.Release()
	column := array.MakeFromData(data)
	defer column.Release()
	r.current = array.NewRecordBatch(r.schema, append(slices.Clone(record.Columns()), column), record.NumRows())
	return true
}

func (r *stampedReader) Schema() *arrow.Schema          { return r.schema }
func (r *stampedReader) RecordBatch() arrow.RecordBatch { return r.current }
func (r *stampedReader) Record() arrow.RecordBatch      { return r.current }

func (r *stampedReader) drop() {
	if r.current != nil {
		r.current.Release()
		r.current = nil
	}
}
