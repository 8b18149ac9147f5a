package arrowconv

import (
	"encoding/binary"
	"errors"
	"math"
	"slices"
)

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
	start := b.mark()
	unfit, err := b.appendFields(row[2:])
	if err != nil {
		b.rewind(start)
		return err
	}
	b.bareRows++
	if unfit != nil {
		return unfit
	}
	return nil
}

func (b *Builder) appendFields(fields []byte) (first *UnfitError, _ error) {
	link := &first
	for column := range b.vectors {
		value, rest, ok := cutField(fields)
		fields = rest
		if !ok {
			return nil, b.columns[column].wrap(errMalformedRow)
		}
		if value == nil {
			b.AppendNull(column)
		} else if err := b.Append(column, value); err != nil {
			unfit, isUnfit := errors.AsType[*UnfitError](err)
			if !isUnfit {
				return nil, err
			}
			*link = unfit
			link = &unfit.Next
		}
	}
	if len(fields) > 0 {
		return nil, &DecodeError{Err: errMalformedRow}
	}
	return first, nil
}

// appendRows is the copy's inner loop. It adds all rows or none, and leaves it to appendRow to say what is wrong with them.
//
// It takes one column of all rows at a time. Each loop then has one kind of value, and no row waits for the one before it.
func (b *Builder) appendRows(bytes []byte, rows []Span) bool {
	b.cursors = b.cursors[:0]
	for _, row := range rows {
		if row.End-row.Start < 2 || int(binary.BigEndian.Uint16(bytes[row.Start:])) != len(b.vectors) {
			return false
		}
		b.cursors = append(b.cursors, row.Start+2)
	}
	start := b.mark()
	ok := true
	for i := 0; ok && i < len(b.vectors); i++ {
		v := &b.vectors[i]
		before := v.payload()
		ok = v.appendColumn(bytes, b.cursors, &b.sieve)
		b.bytes += len(rows)<<v.shift + v.payload() - before
	}
	// A wrong length can take a cursor into the next row, but never out of bytes.
	for i, at := range b.cursors {
		ok = ok && at == rows[i].End
	}
	if !ok {
		b.rewind(start)
		return false
	}
	b.bareRows += len(rows)
	return true
}

// appendColumn appends the field at each cursor, and moves the cursor past it.
func (v *vector) appendColumn(bytes []byte, cursors []uint32, s *sieve) bool {
	v.slots.reserve(len(cursors)<<v.shift + widestSlot)
	rest, ok := v.appendUntilNull(bytes, cursors)
	if !ok || len(rest) == 0 {
		return ok
	}
	first := v.len()
	if !s.sift(bytes, rest) {
		return false
	}
	if _, ok := v.appendUntilNull(bytes, s.cursors); !ok {
		return false
	}
	for i, row := range s.rows {
		rest[row] = s.cursors[i]
	}
	v.insertNulls(first, s.present)
	return true
}

// appendUntilNull returns the cursors that it has not moved.
func (v *vector) appendUntilNull(bytes []byte, cursors []uint32) (rest []uint32, ok bool) {
	for len(cursors) > 0 {
		if v.shortcut != nil {
			cursors = cursors[v.shortcut(v, bytes, cursors):]
			if len(cursors) == 0 {
				break
			}
		}
		value, after, ok := cutField(bytes[cursors[0]:])
		if !ok || value == nil {
			return cursors, ok
		}
		if v.decode(v, value) != nil {
			return cursors, false
		}
		cursors[0] = uint32(len(bytes) - len(after))
		cursors = cursors[1:]
	}
	return nil, true
}

// sieve parts the values of a column from its NULLs. It takes no branch on which is which, since that is hard to predict.
type sieve struct {
	// present holds 1 for each value and 0 for each NULL.
	present []uint8
	// cursors and rows hold the cursor of each value, and its index among all.
	cursors, rows []uint32
}

// sift moves the cursors of the NULLs past them, and leaves the others undefined.
func (s *sieve) sift(bytes []byte, all []uint32) bool {
	present := slices.Grow(s.present[:0], len(all))[:len(all)]
	cursors := slices.Grow(s.cursors[:0], len(all))[:len(all)]
	rows := slices.Grow(s.rows[:0], len(all))[:len(all)]
	values := 0
	for i, at := range all {
		field := bytes[at:]
		if len(field) < 4 {
			return false
		}
		// Only nullLength carries.
		isValue := 1 - (uint64(binary.BigEndian.Uint32(field))+1)>>32
		present[i] = uint8(isValue)
		cursors[values] = at
		rows[values] = uint32(i)
		values += int(isValue)
		all[i] = at + 4
	}
	*s = sieve{present, cursors[:values], rows[:values]}
	return true
}

// mark is the size that a Builder has between two rows.
type mark struct{ rows, bytes int }

func (b *Builder) mark() mark { return mark{b.Rows(), b.bytes} }

func (b *Builder) rewind(to mark) {
	for i := range b.vectors {
		b.vectors[i].truncate(to.rows)
	}
	b.bytes = to.bytes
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
