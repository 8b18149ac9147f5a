package engine

import (
	"fmt"
	"unsafe"

	bindings "github.com/duckdb/duckdb-go-bindings"
)

// Vector is a column of some rows in DuckDB's memory, which Go reads without a call into C per value. It is valid for as
// long as its chunk is. Only the slice for its type is set, and a NULL's entry there must not be read.
type Vector struct {
	// Integers is for BIGINT, Floats for DOUBLE, and Texts for VARCHAR and BLOB.
	Integers []int64
	Floats   []float64
	Texts    []Text
	// Fixed is for the other scalars, each of which takes Width bytes.
	Fixed []byte
	Width int
	// Lists says which of Elements each list has.
	Lists    []Span
	Elements *Vector

	// valid has a bit for each row, and is nil if none is NULL.
	valid []uint64
}

// Null reports whether a row is NULL.
func (v *Vector) Null(row int) bool { return v.valid != nil && v.valid[row>>6]>>(row&63)&1 == 0 }

// Span has the layout of duckdb_list_entry.
type Span struct{ First, Length uint64 }

// Text has the layout of duckdb_string_t. A short value lies in rest, and a longer one has its address at the end of rest.
type Text struct {
	length uint32
	rest   [12]byte
}

// Bytes returns the value without copying it.
func (t *Text) Bytes() []byte {
	if int(t.length) <= len(t.rest) {
		return t.rest[:t.length]
	}
	return unsafe.Slice(*(**byte)(unsafe.Pointer(&t.rest[4])), t.length)
}

// ReadChunk returns the columns of a chunk, and the number of its rows.
func ReadChunk(chunk bindings.DataChunk) (columns []Vector, rows int, err error) {
	rows = int(bindings.DataChunkGetSize(chunk))
	columns = make([]Vector, bindings.DataChunkGetColumnCount(chunk))
	for i := range columns {
		if err := columns[i].read(bindings.DataChunkGetVector(chunk, bindings.IdxT(i)), rows); err != nil {
			return nil, 0, err
		}
	}
	return columns, rows, nil
}

func (v *Vector) read(vector bindings.Vector, rows int) error {
	if mask := bindings.VectorGetValidity(vector); mask != nil {
		v.valid = unsafe.Slice((*uint64)(mask), (rows+63)/64)
	}
	logical := bindings.VectorGetColumnType(vector)
	defer bindings.DestroyLogicalType(&logical)
	data := bindings.VectorGetData(vector)
	switch id := bindings.GetTypeId(logical); id {
	case bindings.TypeBigInt:
		v.Integers = unsafe.Slice((*int64)(data), rows)
	case bindings.TypeDouble:
		v.Floats = unsafe.Slice((*float64)(data), rows)
	case bindings.TypeVarchar, bindings.TypeBlob:
		v.Texts = unsafe.Slice((*Text)(data), rows)
	case bindings.TypeList:
		v.Lists = unsafe.Slice((*Span)(data), rows)
		v.Elements = new(Vector)
		return v.Elements.read(bindings.ListVectorGetChild(vector), int(bindings.ListVectorGetSize(vector)))
	default:
		if id == bindings.TypeDecimal {
			id = bindings.DecimalInternalType(logical)
		}
		v.Width = widths[id]
		if v.Width == 0 {
			return fmt.Errorf("a vector of DuckDB's type %d cannot be read", id)
		}
		v.Fixed = unsafe.Slice((*byte)(data), rows*v.Width)
	}
	return nil
}

var widths = map[bindings.Type]int{
	bindings.TypeBoolean: 1, bindings.TypeSmallInt: 2, bindings.TypeInteger: 4, bindings.TypeUInteger: 4, bindings.TypeDate: 4,
	bindings.TypeBigInt: 8, bindings.TypeTime: 8, bindings.TypeTimestamp: 8, bindings.TypeTimestampTZ: 8,
	bindings.TypeHugeInt: 16, bindings.TypeUUID: 16,
}
