package arrange

import (
	"slices"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
)

// batch is a record with what it takes to order its rows, and to cut them by size. It owns a reference to the record.
type batch struct {
	record arrow.RecordBatch
	keys   keys
	// sizes holds the bytes of each row.
	sizes []int
}

// take replaces the batch's record, and takes over the caller's reference.
func (b *batch) take(record arrow.RecordBatch, order Order) {
	b.release()
	b.record = record
	b.keys.fill(record, order)
	fixed := 0
	b.sizes = resize(b.sizes, int(record.NumRows()))
	clear(b.sizes)
	for _, column := range record.Columns() {
		fixed += slotBytes(column.DataType())
		addPayloads(b.sizes, column.Data())
	}
	for i := range b.sizes {
		b.sizes[i] += fixed
	}
}

func (b *batch) release() {
	if b.record != nil {
		b.record.Release()
		b.record = nil
	}
}

// slotBytes is the size of a value, or of its offset.
func slotBytes(t arrow.DataType) int {
	if width := widthOf(t); width > 0 {
		return width
	}
	return 4
}

// addPayloads adds the size of what each value's offset points to.
func addPayloads(sizes []int, data arrow.ArrayData) {
	if widthOf(data.DataType()) > 0 {
		return
	}
	offsets := offsetsOf(data)
	unit := 1
	if list, isList := data.DataType().(*arrow.ListType); isList {
		unit = slotBytes(list.Elem())
		if widthOf(list.Elem()) == 0 && elementsOf(data).Len() > 0 {
			texts := offsetsOf(elementsOf(data))
			for i := range sizes {
				sizes[i] += int(texts[offsets[i+1]] - texts[offsets[i]])
			}
		}
	}
	for i := range sizes {
		sizes[i] += unit * int(offsets[i+1]-offsets[i])
	}
}

// widthOf is 0 for a type whose values differ in size.
func widthOf(t arrow.DataType) int {
	if fixed, ok := t.(arrow.FixedWidthDataType); ok {
		return (fixed.BitWidth() + 7) / 8
	}
	return 0
}

// bytesOf returns one of an array's buffers, which an empty array may lack.
func bytesOf(data arrow.ArrayData, buffer int) []byte {
	if b := data.Buffers()[buffer]; b != nil {
		return b.Bytes()
	}
	return nil
}

// validityOf is nil if no value is NULL.
func validityOf(data arrow.ArrayData) []byte {
	if bits := bytesOf(data, 0); data.NullN() != 0 && len(bits) > 0 {
		return bits
	}
	return nil
}

func valuesOf[T any](data arrow.ArrayData) []T {
	values := cast[T](bytesOf(data, 1))
	return values[min(data.Offset(), len(values)):]
}

func offsetsOf(data arrow.ArrayData) []int32 { return valuesOf[int32](data) }

func elementsOf(list arrow.ArrayData) arrow.ArrayData { return list.Children()[0] }

func cast[T any](bytes []byte) []T {
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(bytes))), len(bytes)/int(unsafe.Sizeof(*new(T))))
}

// resize returns a slice of length n with undefined contents, in the memory of s if that is enough.
func resize[T any](s []T, n int) []T { return slices.Grow(s[:0], n)[:n] }
