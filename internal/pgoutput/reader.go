package pgoutput

import (
	"bytes"
	"encoding/binary"
)

// reader consumes the fields of a message. Past the end it returns zeros and sets failed,
// so that a parser checks only once.
type reader struct {
	rest   []byte
	failed bool
}

func (r *reader) fail() {
	r.rest = nil
	r.failed = true
}

func (r *reader) take(n uint32) []byte {
	if uint64(n) > uint64(len(r.rest)) {
		r.fail()
		return nil
	}
	field := r.rest[:n:n]
	r.rest = r.rest[n:]
	return field
}

func (r *reader) uint8() byte {
	if field := r.take(1); field != nil {
		return field[0]
	}
	return 0
}

func (r *reader) uint16() uint16 {
	if field := r.take(2); field != nil {
		return binary.BigEndian.Uint16(field)
	}
	return 0
}

func (r *reader) uint32() uint32 {
	if field := r.take(4); field != nil {
		return binary.BigEndian.Uint32(field)
	}
	return 0
}

func (r *reader) uint64() uint64 {
	if field := r.take(8); field != nil {
		return binary.BigEndian.Uint64(field)
	}
	return 0
}

// name reads a string that ends in a zero byte.
func (r *reader) name() []byte {
	name, rest, found := bytes.Cut(r.rest, []byte{0})
	if !found {
		r.fail()
		return nil
	}
	r.rest = rest
	return name
}

// count returns n if the rest of the message can hold n items of at least size bytes,
// so that a corrupt count cannot cause a huge allocation.
func (r *reader) count(n uint32, size int) int {
	if uint64(n) > uint64(len(r.rest)/size) {
		r.fail()
		return 0
	}
	return int(n)
}
