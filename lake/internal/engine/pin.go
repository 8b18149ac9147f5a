package engine

import (
	"runtime"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

// pinningReader lets DuckDB read records whose buffers are Go memory, which C may point to only while it is pinned. It
// copies no values. Each buffer stays pinned until DuckDB has released it, and pinning other memory does nothing.
type pinningReader struct {
	array.RecordReader
	current arrow.RecordBatch
}

func (r *pinningReader) Next() bool {
	r.drop()
	// DuckDB calls from a thread of its own, on which a reader that is built on iter.Pull would abort the process.
	more := make(chan bool)
	go func() { more <- r.RecordReader.Next() }()
	if !<-more {
		return false
	}
	record := r.RecordReader.RecordBatch()
	columns := make([]arrow.Array, record.NumCols())
	for i, column := range record.Columns() {
		data := pinData(column.Data())
		columns[i] = array.MakeFromData(data)
		data.Release()
	}
	r.current = array.NewRecordBatch(record.Schema(), columns, record.NumRows())
	for _, column := range columns {
		column.Release()
	}
	return true
}

func (r *pinningReader) RecordBatch() arrow.RecordBatch { return r.current }

func (r *pinningReader) Record() arrow.RecordBatch { return r.current }

func (r *pinningReader) drop() {
	if r.current != nil {
		r.current.Release()
		r.current = nil
	}
}

// pinData returns data with the same values, which the caller must release.
func pinData(data arrow.ArrayData) *array.Data {
	buffers := make([]*memory.Buffer, len(data.Buffers()))
	for i, buffer := range data.Buffers() {
		if buffer == nil || buffer.Len() == 0 {
			buffers[i] = buffer
			continue
		}
		buffer.Retain()
		p := &pin{original: buffer}
		p.pinner.Pin(&buffer.Bytes()[0])
		buffers[i] = memory.NewBufferWithAllocator(buffer.Bytes(), p)
		defer buffers[i].Release()
	}
	children := make([]arrow.ArrayData, len(data.Children()))
	for i, child := range data.Children() {
		children[i] = pinData(child)
		defer children[i].Release()
	}
	pinned := array.NewData(data.DataType(), data.Len(), buffers, children, data.NullN(), data.Offset())
	if dictionary, _ := data.Dictionary().(*array.Data); dictionary != nil {
		values := pinData(dictionary)
		defer values.Release()
		pinned.SetDictionary(values)
	}
	return pinned
}

// pin stands in for the allocator of one buffer that is never resized, in order to learn of its last release.
type pin struct {
	memory.Allocator
	original *memory.Buffer
	pinner   runtime.Pinner
}

func (p *pin) Free([]byte) {
	p.pinner.Unpin()
	p.original.Release()
}
