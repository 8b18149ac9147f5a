package arrowconv

import (
	"bytes"
	"encoding/binary"
	"math"
)

// vectorHeader is the size of what precedes the elements of a Vector or a HalfVector: their number, and two zero bytes.
const vectorHeader = 4

// vectorElements returns what follows the header of a value in binary form, whose elements have size bytes each.
func vectorElements(value []byte, size int) (elements []byte, ok bool) {
	if len(value) < vectorHeader || binary.BigEndian.Uint16(value[2:]) != 0 {
		return nil, false
	}
	elements = value[vectorHeader:]
	return elements, len(elements) == size*int(binary.BigEndian.Uint16(value))
}

func binaryVector(v *vector, value []byte) error {
	elements, ok := vectorElements(value, 4)
	if !ok {
		return errMalformed
	}
	start := v.elements.len()
	floats := v.elements.slots.extend(len(elements))
	for i := 0; i < len(elements); i += 4 {
		binary.NativeEndian.PutUint32(floats[i:i+4], binary.BigEndian.Uint32(elements[i:i+4]))
	}
	return v.closeList(start, nil)
}

func binaryHalfVector(v *vector, value []byte) error {
	elements, ok := vectorElements(value, 2)
	if !ok {
		return errMalformed
	}
	start := v.elements.len()
	floats := v.elements.slots.extend(2 * len(elements))
	for i := 0; i < len(elements); i += 2 {
		binary.NativeEndian.PutUint32(floats[2*i:2*i+4], math.Float32bits(readHalf(elements[i:i+2])))
	}
	return v.closeList(start, nil)
}

func readFloat(element []byte) float32 { return math.Float32frombits(binary.BigEndian.Uint32(element)) }

// readHalf reads a float of 16 bits. A float32 holds each exactly.
func readHalf(element []byte) float32 {
	half := uint32(binary.BigEndian.Uint16(element))
	moved := half&0x8000<<16 | half&0x7fff<<13
	if half&0x7c00 == 0x7c00 { // an infinity or a NaN
		return math.Float32frombits(moved | 0xff<<23)
	}
	// The factor makes up for the exponent's other bias, also where the half is subnormal.
	return math.Float32frombits(moved) * 0x1p112
}

// textVector serves both kinds, because pgvector prints a half with all the digits that the equal float32 needs.
func textVector(v *vector, value []byte) error {
	if len(value) < 2 || value[0] != '[' || value[len(value)-1] != ']' {
		return errMalformed
	}
	start := v.elements.len()
	rest := value[1 : len(value)-1]
	for more := len(rest) > 0; more; {
		var element []byte
		element, rest, more = bytes.Cut(rest, []byte(","))
		v.elements.slots.reserve(widestSlot)
		if err := textFloat32(v.elements, element); err != nil {
			return v.closeList(start, err)
		}
	}
	return v.closeList(start, nil)
}

func printVector(dst, value []byte) ([]byte, error) { return appendVector(dst, value, 4, readFloat) }

func printHalfVector(dst, value []byte) ([]byte, error) { return appendVector(dst, value, 2, readHalf) }

func appendVector(dst, value []byte, size int, read func(element []byte) float32) ([]byte, error) {
	elements, ok := vectorElements(value, size)
	if !ok {
		return nil, errMalformed
	}
	dst = append(dst, '[')
	for i := 0; i < len(elements); i += size {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = appendFloat32(dst, read(elements[i:]))
	}
	return append(dst, ']'), nil
}
