package arrowconv

import (
	"encoding/binary"
	"errors"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
)

// Options say how to read a database's values. The zero value reads UTF-8, and stops at an unfit value.
type Options struct {
	// OnUnfit lets a reader from NewReader go on after unfit values. A Builder does not call it.
	OnUnfit UnfitFunc
	// Convert turns text in the database's encoding into UTF-8. Nil means that all text is valid UTF-8,
	// which is then not checked. It is called only for text that holds a byte above 0x7f.
	//
	// It appends to dst the conversion of the longest prefix of src that it can convert, and returns
	// the length n of that prefix. If n < len(src), src[n] is invalid.
	Convert func(dst, src []byte) (out []byte, n int, err error)
	// Width gives the length of the character that starts with a byte. Nil means 1. A character that cannot be
	// converted is escaped whole, so that its later bytes are not read as the start of another.
	Width func(first byte) int
}

// Builder decodes Postgres values into Arrow records. Their buffers are in C memory, so a record can be passed
// through Arrow's C interface, and both it and the Builder must be released. A Builder is for one goroutine.
type Builder struct {
	vectors  []vector
	bytes    int // the size of what has been appended, without validity bitmaps and spare capacity
	rowSlots int // the bytes that one slot of each vector takes
	bareRows int // the number of rows, if there is no column to tell it
	columns  []Column
	schema   *arrow.Schema
	text     transcoder
}

// NewBuilder returns an empty Builder. It takes no C memory until a value is appended.
func NewBuilder(columns []Column, opts Options) *Builder {
	b := &Builder{
		vectors: make([]vector, len(columns)),
		columns: slices.Clone(columns),
		text:    transcoder{convert: opts.Convert, width: opts.Width},
	}
	fields := make([]arrow.Field, len(columns))
	for i, c := range columns {
		held := c.Type
		v := &b.vectors[i]
		if c.Key != "" || c.Companion {
			held = Type{Kind: Text}
		}
		fields[i] = held.field(c.Name)
		v.init(held, fields[i].Type, c.isBinary(), &b.text)
		switch {
		case c.Key != "":
			v.decode = masking(c)
			v.shortcut = noShortcut
		case c.Companion && c.isBinary():
			v.decode = printing(c)
			v.shortcut = noShortcut
		}
		b.rowSlots += 1 << v.shift
	}
	b.schema = arrow.NewSchema(fields, nil)
	return b
}

// Schema returns the schema of the records.
func (b *Builder) Schema() *arrow.Schema { return b.schema }

// Append adds a value that is not NULL to a column, and does not retain it.
// After an *UnfitError a NULL has been added instead, and the caller may go on. After any other error nothing has.
func (b *Builder) Append(column int, value []byte) error {
	v := &b.vectors[column]
	v.slots.reserve(widestSlot)
	before := v.payload()
	err := v.decode(v, value)
	if err != nil {
		misfit, fatal := b.reject(column, err)
		if fatal != nil {
			return fatal
		}
		err = misfit
	}
	b.bytes += 1<<(v.shift&7) + v.payload() - before
	return err
}

// reject deals with a decoder's error: an unfit value becomes a NULL, and any other error gets the column's name.
func (b *Builder) reject(column int, err error) (*UnfitError, error) {
	reason, ok := errors.AsType[unfit](err)
	if !ok {
		return nil, b.columns[column].wrap(err)
	}
	b.vectors[column].appendNull()
	fallback := Type{Kind: Printed, Escaped: reason == unfitEncoding}
	return &UnfitError{Column: column, Name: b.columns[column].Name, Reason: string(reason), Fallback: fallback}, nil
}

// AppendNull adds a NULL to a column.
func (b *Builder) AppendNull(column int) {
	v := &b.vectors[column]
	v.appendNull()
	b.bytes += 1 << v.shift
}

// Rows returns the number of values in the last column.
func (b *Builder) Rows() int {
	if len(b.vectors) == 0 {
		return b.bareRows
	}
	return b.vectors[len(b.vectors)-1].len()
}

// Record hands over what has been appended, and the Builder starts empty again.
// It panics unless every column has the same number of values.
func (b *Builder) Record() arrow.RecordBatch {
	rows := b.Rows()
	for i := range b.vectors {
		if b.vectors[i].len() != rows {
			panic("arrowconv: Record called with columns of different lengths")
		}
	}
	arrays := make([]arrow.Array, len(b.vectors))
	for i := range b.vectors {
		data := b.vectors[i].finish(b.schema.Field(i).Type)
		arrays[i] = array.MakeFromData(data)
		data.Release()
	}
	record := array.NewRecordBatch(b.schema, arrays, int64(rows))
	for _, a := range arrays {
		a.Release()
	}
	b.bytes = 0
	b.bareRows = 0
	return record
}

// Release frees what has been appended since the last record. It may be called more than once.
func (b *Builder) Release() {
	for i := range b.vectors {
		b.vectors[i].free()
	}
	b.bytes = 0
	b.bareRows = 0
}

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
