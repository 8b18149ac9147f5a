package arrange

import (
	"slices"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/lakeferry/lakeferry/internal/cmem"
)

// place names a row of one of several records.
type place struct{ in, row uint32 }

// stretch is the rows from first up to end of one of several records, or those values of one of several arrays.
type stretch struct{ in, first, end uint32 }

// picks is rows in the order in which they are wanted.
type picks struct {
	stretches []stretch
	rows      int
}

func (p *picks) add(s stretch) {
	p.rows += int(s.end - s.first)
	if last := len(p.stretches) - 1; last >= 0 && p.stretches[last].end == s.first && p.stretches[last].in == s.in {
		p.stretches[last].end = s.end
	} else {
		p.stretches = append(p.stretches, s)
	}
}

func (p *picks) addRow(at place) { p.add(stretch{at.in, at.row, at.row + 1}) }

func (p *picks) clear() { *p = picks{stretches: p.stretches[:0]} }

// columnsOf returns a function that gives one field's array in each batch.
func columnsOf(batches []*batch) func(field int) []arrow.ArrayData {
	return func(field int) []arrow.ArrayData {
		return each(batches, func(b *batch) arrow.ArrayData { return b.record.Column(field).Data() })
	}
}

// gather returns a new record of some rows. Arrow's own Take would first join the records that they are from.
func gather(schema *arrow.Schema, from func(field int) []arrow.ArrayData, wanted picks) arrow.RecordBatch {
	columns := make([]arrow.Array, schema.NumFields())
	for i := range columns {
		data := gatherData(schema.Field(i).Type, from(i), wanted)
		columns[i] = array.MakeFromData(data)
		data.Release()
	}
	record := array.NewRecordBatch(schema, columns, int64(wanted.rows))
	for _, column := range columns {
		column.Release()
	}
	return record
}

func gatherData(t arrow.DataType, from []arrow.ArrayData, wanted picks) arrow.ArrayData {
	buffers := make([]*memory.Buffer, 2, 3)
	var children []arrow.ArrayData
	nulls := 0
	if slices.ContainsFunc(from, func(data arrow.ArrayData) bool { return validityOf(data) != nil }) {
		buffers[0] = gatherBits(from, wanted, validityOf)
		nulls = wanted.rows - bitutil.CountSetBits(buffers[0].Bytes(), 0, wanted.rows)
	}
	switch list, isList := t.(*arrow.ListType); {
	case isList:
		var elements picks
		buffers[1], elements = gatherLists(from, wanted)
		children = []arrow.ArrayData{gatherData(list.Elem(), each(from, elementsOf), elements)}
		defer children[0].Release()
	case t.ID() == arrow.BOOL:
		buffers[1] = gatherBits(from, wanted, func(data arrow.ArrayData) []byte { return bytesOf(data, 1) })
	case widthOf(t) == 0:
		offsets, bytes := gatherTexts(from, wanted)
		buffers = append(buffers[:1], offsets, bytes)
	case widthOf(t) == 2:
		buffers[1] = gatherValues[uint16](from, wanted)
	case widthOf(t) == 4:
		buffers[1] = gatherValues[uint32](from, wanted)
	case widthOf(t) == 8:
		buffers[1] = gatherValues[uint64](from, wanted)
	default:
		buffers[1] = gatherValues[[16]byte](from, wanted)
	}
	data := array.NewData(t, wanted.rows, buffers, children, nulls, 0)
	for _, b := range buffers {
		if b != nil {
			b.Release()
		}
	}
	return data
}

func gatherValues[T any](from []arrow.ArrayData, wanted picks) *memory.Buffer {
	sources := each(from, valuesOf[T])
	buffer, values := allocate[T](wanted.rows)
	at := 0
	for _, s := range wanted.stretches {
		if s.end-s.first == 1 {
			values[at] = sources[s.in][s.first]
			at++
		} else {
			at += copy(values[at:], sources[s.in][s.first:s.end])
		}
	}
	return buffer
}

// gatherBits takes an array for which bitsOf returns nil to have all bits set.
func gatherBits(from []arrow.ArrayData, wanted picks, bitsOf func(arrow.ArrayData) []byte) *memory.Buffer {
	sources := each(from, bitsOf)
	offsets := each(from, arrow.ArrayData.Offset)
	buffer, bits := allocate[byte]((wanted.rows + 7) / 8)
	clear(bits)
	var at uint
	for _, s := range wanted.stretches {
		source := sources[s.in]
		offset := uint(offsets[s.in])
		for i := offset + uint(s.first); i < offset+uint(s.end); i++ {
			bit := byte(1)
			if source != nil {
				bit = source[i/8] >> (i % 8) & 1
			}
			bits[at/8] |= bit << (at % 8)
			at++
		}
	}
	return buffer
}

// gatherOffsets also returns the last of them.
func gatherOffsets(sources [][]int32, wanted picks) (buffer *memory.Buffer, end int32) {
	buffer, offsets := allocate[int32](wanted.rows + 1)
	offsets[0] = 0
	at := 1
	for _, s := range wanted.stretches {
		source := sources[s.in]
		shift := end - source[s.first]
		for _, offset := range source[s.first+1 : s.end+1] {
			end = offset + shift
			offsets[at] = end
			at++
		}
	}
	return buffer, end
}

func gatherTexts(from []arrow.ArrayData, wanted picks) (offsetBuffer, byteBuffer *memory.Buffer) {
	offsets := each(from, offsetsOf)
	sources := each(from, func(data arrow.ArrayData) []byte { return bytesOf(data, 2) })
	offsetBuffer, end := gatherOffsets(offsets, wanted)
	byteBuffer, bytes := allocate[byte](int(end))
	at := 0
	for _, s := range wanted.stretches {
		at += copy(bytes[at:], sources[s.in][offsets[s.in][s.first]:offsets[s.in][s.end]])
	}
	return offsetBuffer, byteBuffer
}

func gatherLists(from []arrow.ArrayData, wanted picks) (offsetBuffer *memory.Buffer, elements picks) {
	offsets := each(from, offsetsOf)
	offsetBuffer, _ = gatherOffsets(offsets, wanted)
	elements.stretches = make([]stretch, 0, len(wanted.stretches))
	for _, s := range wanted.stretches {
		if inner := (stretch{s.in, uint32(offsets[s.in][s.first]), uint32(offsets[s.in][s.end])}); inner.end > inner.first {
			elements.add(inner)
		}
	}
	return offsetBuffer, elements
}

// allocate returns a buffer of n values, and those, which are undefined.
func allocate[T any](n int) (*memory.Buffer, []T) {
	bytes := cmem.Heap.Allocate(n * int(unsafe.Sizeof(*new(T))))
	return memory.NewBufferWithAllocator(bytes, &cmem.Heap), cast[T](bytes)
}

func each[T, U any](items []T, part func(T) U) []U {
	parts := make([]U, len(items))
	for i, item := range items {
		parts[i] = part(item)
	}
	return parts
}
