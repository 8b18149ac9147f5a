package parquet

import "encoding/binary"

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
