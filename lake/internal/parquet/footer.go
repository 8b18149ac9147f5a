package parquet

import (
	"encoding/binary"
)

// The numbers below are those of the fields in Parquet's parquet.thrift.

const (
	optional = 1
	repeated = 2
	// createdBy has the form that parquet-java must be able to parse before it trusts the bounds of text.
	createdBy = "lakeferry version 1.0.0 (build 1)"
)

// footer returns the end of a file: its FileMetaData, the length of that, and the magic.
func footer(columns []column, groups []group, rows int64) []byte {
	var t thrift
	t.bareObject(func() {
		t.int32(1, 1)
		t.schema(columns)
		t.int64(3, rows)
		t.list(4, thriftStruct, len(groups))
		for _, g := range groups {
			t.bareObject(func() { t.rowGroup(columns, g) })
		}
		t.string(6, createdBy)
		t.list(7, thriftStruct, len(columns))
		for range columns {
			t.bareObject(func() { t.object(1, func() {}) }) // bounds follow the type's own order
		}
	})
	return appendTrailer(t.bytes)
}

func (t *thrift) schema(columns []column) {
	elements := 1 + len(columns)
	for _, c := range columns {
		if c.list {
			elements += 2
		}
	}
	t.list(2, thriftStruct, elements)
	t.bareObject(func() {
		t.int32(3, 0)
		t.string(4, "schema")
		t.int32(5, int32(len(columns)))
	})
	for _, c := range columns {
		path := c.path()
		if c.list {
			t.bareObject(func() {
				t.int32(3, optional)
				t.string(4, path[0])
				t.int32(5, 1)
				t.int32(6, int32(convertedList))
			})
			t.bareObject(func() {
				t.int32(3, repeated)
				t.string(4, path[1])
				t.int32(5, 1)
			})
		}
		t.bareObject(func() { t.leaf(&c, path[len(path)-1]) })
	}
}

func (c *column) path() []string {
	if c.list {
		return []string{c.name, "list", "element"}
	}
	return []string{c.name}
}

func (t *thrift) leaf(c *column, name string) {
	t.int32(1, int32(c.physical))
	if c.physical == physicalSixteen {
		t.int32(2, 16)
	}
	t.int32(3, optional)
	t.string(4, name)
	if c.converted != notConverted {
		t.int32(6, int32(c.converted))
	}
	const logicalType, microseconds = 10, 2
	instant := func() {
		t.bool(1, c.utc)
		t.choice(2, microseconds)
	}
	switch {
	case c.converted == convertedDecimal:
		t.int32(7, c.scale)
		t.int32(8, c.precision)
		t.object(logicalType, func() {
			t.object(5, func() {
				t.int32(1, c.scale)
				t.int32(2, c.precision)
			})
		})
	case c.converted == convertedTime:
		t.object(logicalType, func() { t.object(7, instant) })
	case c.converted == convertedTimestamp:
		t.object(logicalType, func() { t.object(8, instant) })
	case c.converted == convertedJSON:
		t.choice(logicalType, 12)
	case c.isUUID():
		t.choice(logicalType, 14)
	}
}

func (t *thrift) rowGroup(columns []column, g group) {
	var plainBytes, storedBytes int64
	t.list(1, thriftStruct, len(columns))
	for i := range g.chunks {
		c := &g.chunks[i]
		plainBytes += c.plainBytes
		storedBytes += c.storedBytes
		t.bareObject(func() {
			t.int64(2, 0)
			t.object(3, func() { t.columnChunk(&columns[i], c) })
		})
	}
	t.int64(2, plainBytes)
	t.int64(3, g.rows)
	t.int64(5, g.chunks[0].offset)
	t.int64(6, storedBytes)
}

func (t *thrift) columnChunk(col *column, c *chunk) {
	t.int32(1, int32(col.physical))
	encodings := []encoding{c.encoding, encodingRuns}
	if c.encoding == encodingDictionary {
		encodings = append(encodings, encodingPlain)
	}
	t.list(2, thriftInt32, len(encodings))
	for _, e := range encodings {
		t.bareInt(int64(e))
	}
	path := col.path()
	t.list(3, thriftString, len(path))
	for _, name := range path {
		t.bareString(name)
	}
	t.int32(4, int32(c.codec))
	t.int64(5, c.slots)
	t.int64(6, c.plainBytes)
	t.int64(7, c.storedBytes)
	t.int64(9, c.dataOffset)
	if c.encoding == encodingDictionary {
		t.int64(11, c.offset)
	}
	t.object(12, func() {
		t.int64(3, c.nulls)
		if c.encoding == encodingDictionary {
			t.int64(4, c.distinct)
		}
		if b := c.bounds; b != nil {
			t.string(5, b.max)
			t.string(6, b.min)
			t.bool(7, !b.looseMax)
			t.bool(8, !b.looseMin)
		}
	})
	if c.bloomBytes > 0 {
		t.int64(14, c.bloomOffset)
		t.int32(15, int32(c.bloomBytes))
	}
}

// The types of Thrift's compact protocol.
const (
	thriftTrue   = 1
	thriftFalse  = 2
	thriftInt32  = 5
	thriftInt64  = 6
	thriftString = 8
	thriftList   = 9
	thriftStruct = 12
)

// thrift encodes a struct in the compact protocol. The fields of each struct must come in the order of their numbers.
// arrow-go has Parquet's generated structs, but keeps them internal.
type thrift struct {
	bytes []byte
	last  int // the number of the open struct's last field
}

func (t *thrift) field(number int, kind byte) {
	if step := number - t.last; step < 16 {
		t.bytes = append(t.bytes, byte(step)<<4|kind)
	} else {
		t.bytes = binary.AppendVarint(append(t.bytes, kind), int64(number))
	}
	t.last = number
}

func (t *thrift) int32(number int, value int32) {
	t.field(number, thriftInt32)
	t.bareInt(int64(value))
}

func (t *thrift) int64(number int, value int64) {
	t.field(number, thriftInt64)
	t.bareInt(value)
}

func (t *thrift) bool(number int, value bool) {
	if value {
		t.field(number, thriftTrue)
	} else {
		t.field(number, thriftFalse)
	}
}

func (t *thrift) string(number int, value string) {
	t.field(number, thriftString)
	t.bareString(value)
}

func (t *thrift) object(number int, fields func()) {
	t.field(number, thriftStruct)
	t.bareObject(fields)
}

// choice writes a union whose chosen member is a struct without fields.
func (t *thrift) choice(number, member int) {
	t.object(number, func() { t.object(member, func() {}) })
}

// list starts a list, whose elements follow bare.
func (t *thrift) list(number int, kind byte, length int) {
	t.field(number, thriftList)
	if length < 15 {
		t.bytes = append(t.bytes, byte(length)<<4|kind)
	} else {
		t.bytes = binary.AppendUvarint(append(t.bytes, 0xf0|kind), uint64(length))
	}
}

func (t *thrift) bareInt(value int64) { t.bytes = binary.AppendVarint(t.bytes, value) }

func (t *thrift) bareString(value string) {
	t.bytes = append(binary.AppendUvarint(t.bytes, uint64(len(value))), value...)
}

func (t *thrift) bareObject(fields func()) {
	outer := t.last
	t.last = 0
	fields()
	t.bytes = append(t.bytes, 0)
	t.last = outer
}
