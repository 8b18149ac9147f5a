package arrowconv

import (
	"errors"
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
	bareRows int // the number of rows, if there is no column to tell it
	columns  []Column
	schema   *arrow.Schema
	text     transcoder
	cursors  []uint32 // the next field of each row that appendRows is working on
	sieve    sieve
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
			v.shortcut = nil
		case c.Companion && c.isBinary():
			v.decode = printing(c)
			v.shortcut = nil
		}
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
