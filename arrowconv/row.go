package arrowconv

import (
	"encoding/binary"
	"math"
)

// A shortcut names a decoder so simple that appendRow does its work in line, sparing the call.
type shortcut uint8

const (
	noShortcut shortcut = iota
	swap32
	swap64
	verbatim
)

func shortcutFor(t Type, isBinary, converted bool) shortcut {
	switch {
	case t.List:
		return noShortcut
	case (t.Kind == Text || t.Kind == Printed) && !converted && !t.Escaped:
		return verbatim
	case isBinary && (t.Kind == Int32 || t.Kind == Float32 || t.Kind == OID):
		return swap32
	case isBinary && (t.Kind == Int64 || t.Kind == Float64):
		return swap64
	}
	return noShortcut
}

const nullLength = math.MaxUint32

// appendRow adds one tuple of COPY BINARY: a 16-bit count, then each field's 32-bit length and bytes.
// A column that is not Binary takes its field as text. The row is not retained.
//
// Unfit values become NULL and the row is completed; the error is then an *UnfitError for the first,
// with the others chained in Next. After any other error nothing has been added.
func (b *Builder) appendRow(row []byte) error {
	if len(row) < 2 || int(binary.BigEndian.Uint16(row)) != len(b.vectors) {
		return &DecodeError{Err: errMalformedRow}
	}
	var first *UnfitError
	link := &first
	before := b.bytes
	rest := row[2:]
	for column := 0; ; column++ {
		var err error
		if column, rest, err = b.appendFields(column, rest); err == nil {
			break
		}
		if column < len(b.vectors) {
			*link, err = b.reject(column, err)
		} else {
			err = &DecodeError{Err: err}
		}
		if err != nil {
			for i := range column {
				b.vectors[i].truncate(b.vectors[i].len() - 1)
			}
			b.bytes = before
			return err
		}
		link = &(*link).Next
	}
	b.bytes += b.rowSlots
	b.bareRows++
	if first != nil {
		return first
	}
	return nil
}

// appendFields is the copy's inner loop. It starts at a column, and on an error returns the one
// that failed, which is still empty, and the fields after it.
func (b *Builder) appendFields(column int, fields []byte) (failed int, rest []byte, err error) {
	at := 0
	for vectors := b.vectors; column < len(vectors); column++ {
		v := &vectors[column]
		v.slots.reserve(widestSlot)
		if len(fields)-at < 4 {
			return column, nil, errMalformedRow
		}
		n := int(binary.BigEndian.Uint32(fields[at : at+4]))
		at += 4
		// Where n is known, adding a constant to at lets the processor run ahead of the load of n.
		switch left := len(fields) - at; {
		case n > left:
			if n != nullLength {
				return column, nil, errMalformedRow
			}
			v.appendNull()
		case v.shortcut == swap32 && n == 4:
			v.slots.put32(binary.BigEndian.Uint32(fields[at : at+4]))
			at += 4
		case v.shortcut == swap64 && n == 8:
			v.slots.put64(binary.BigEndian.Uint64(fields[at : at+8]))
			at += 8
		case v.shortcut == verbatim && n <= maxOffset-len(v.data.bytes):
			v.slots.put32(uint32(len(v.data.bytes)))
			v.data.reserve(n)
			copy(v.data.claim(n), fields[at:at+n])
			at += n
			b.bytes += n
		default:
			if v.offsets {
				b.bytes -= v.payload()
				err = v.decode(v, fields[at:at+n])
				b.bytes += v.payload()
			} else {
				err = v.decode(v, fields[at:at+n])
			}
			at += n
			if err != nil {
				return column, fields[at:], err
			}
		}
	}
	if at != len(fields) {
		return column, nil, errMalformedRow
	}
	return column, nil, nil
}

// rowField returns one field of a tuple of COPY BINARY, without copying it. A field that the tuple lacks is NULL.
func rowField(row []byte, column int) (value []byte, null bool) {
	if len(row) < 2 || column < 0 {
		return nil, true
	}
	rest := row[2:]
	for range column + 1 {
		var ok bool
		value, rest, ok = cutField(rest)
		if !ok {
			return nil, true
		}
	}
	return value, value == nil
}

// cutField splits off a 32-bit length and that many bytes. The value is nil only for a NULL.
func cutField(fields []byte) (value, rest []byte, ok bool) {
	if len(fields) < 4 {
		return nil, nil, false
	}
	n := int(binary.BigEndian.Uint32(fields))
	rest = fields[4:]
	if n > len(rest) {
		return nil, rest, n == nullLength
	}
	return rest[:n], rest[n:], true
}
