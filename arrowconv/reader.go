package arrowconv

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
)

// A record is cut at whichever limit comes first, so that it is still in the CPU's cache when its consumer reads it.
const (
	maxRecordRows  = 8192
	maxRecordBytes = 2 << 20
)

// NewReader decodes the rows of a binary COPY, which has one field for each column. It pulls rows only when a record is
// asked for, so nothing queues up. The caller releases the reader, and checks its Err once Next has returned false.
//
// Once ctx has ended Err is not nil, so that a part is never taken for the whole. The reader cannot interrupt rows, which
// must itself not block past the end of ctx.
func NewReader(ctx context.Context, columns []Column, rows RowSource, opts Options) array.RecordReader {
	p := &puller{builder: NewBuilder(columns, opts), rows: rows, opts: opts}
	p.buffer, _ = rows.(RowBuffer)
	return p.builder.Reader(ctx, p.pull)
}

// spansAtOnce is the most rows that are taken from a RowBuffer at a time.
const spansAtOnce = 256

// puller appends the rows of a source to a Builder.
type puller struct {
	builder *Builder
	rows    RowSource
	buffer  RowBuffer // nil unless rows is one
	opts    Options
	spans   [spansAtOnce]Span
}

func (p *puller) pull() (more bool, err error) {
	if p.buffer != nil {
		bytes, n := p.buffer.Buffered(p.spans[:min(spansAtOnce, maxRecordRows-p.builder.Rows())])
		if n > 0 {
			return true, p.appendRows(bytes, p.spans[:n])
		}
	}
	row, err := p.rows.Next()
	if row == nil || err != nil {
		return false, err
	}
	return true, p.appendRow(row)
}

func (p *puller) appendRows(bytes []byte, rows []Span) error {
	if p.builder.appendRows(bytes, rows) {
		return nil
	}
	for _, row := range rows {
		if err := p.appendRow(bytes[row.Start:row.End]); err != nil {
			return err
		}
	}
	return nil
}

func (p *puller) appendRow(row []byte) error {
	err := p.builder.appendRow(row)
	if err == nil {
		return nil
	}
	unfit, ok := errors.AsType[*UnfitError](err)
	if !ok || p.opts.OnUnfit == nil {
		return err
	}
	return p.opts.OnUnfit(unfit, func(column int) (*string, error) {
		value, null := rowField(row, column)
		if null {
			return nil, nil
		}
		printed, err := Print(p.builder.columns[column], value, p.opts)
		return &printed, err
	})
}

// Reader returns the records that fill appends to b. It calls fill whenever it needs more rows, and fill appends any
// number of whole rows and reports whether more may follow. Releasing the reader releases b. In all else it is like the
// result of [NewReader].
func (b *Builder) Reader(ctx context.Context, fill func() (more bool, err error)) array.RecordReader {
	r := &reader{ctx: ctx, builder: b, fill: fill}
	r.refs.Store(1)
	return r
}

type reader struct {
	ctx     context.Context //nolint:containedctx // Next has no parameters
	builder *Builder
	fill    func() (bool, error)
	record  arrow.RecordBatch
	done    bool
	err     error
	refs    atomic.Int64
}

func (r *reader) Next() bool {
	r.releaseRecord()
	if r.done {
		return false
	}
	r.err = r.ctx.Err()
	more := true
	for r.err == nil && more && r.builder.Rows() < maxRecordRows && r.builder.bytes < maxRecordBytes {
		more, r.err = r.fill()
	}
	r.done = r.err != nil || !more
	if r.err != nil || r.builder.Rows() == 0 {
		return false
	}
	r.record = r.builder.Record()
	return true
}

func (r *reader) RecordBatch() arrow.RecordBatch { return r.record }

func (r *reader) Record() arrow.RecordBatch { return r.record }

func (r *reader) Schema() *arrow.Schema { return r.builder.schema }

func (r *reader) Err() error { return r.err }

func (r *reader) Retain() { r.refs.Add(1) }

func (r *reader) Release() {
	if r.refs.Add(-1) == 0 {
		r.releaseRecord()
		r.builder.Release()
	}
}

func (r *reader) releaseRecord() {
	if r.record != nil {
		r.record.Release()
		r.record = nil
	}
}

// RowSource yields the rows of a binary COPY, without the stream's header and trailer. [SplitRows] makes one of a stream
// of bytes. A program that reads the protocol itself needs no splitting, since Postgres sends one row per message.
type RowSource interface {
	// Next returns a row's 16-bit count of fields, and then each field's 32-bit length and bytes. The row is valid until
	// the next call. It is nil at the end and with an error.
	Next() ([]byte, error)
}

// RowBuffer is a RowSource that can hand over many rows at once, which are then decoded in less than half the time.
type RowBuffer interface {
	RowSource
	// Buffered takes the next rows in place of Next, as far as they are at hand without waiting and spans has room. They lie
	// in bytes, which is valid until the next call of either method. A record never ends among them.
	Buffered(spans []Span) (bytes []byte, rows int)
}

// Span says where a row lies in the bytes of a [RowBuffer].
type Span struct{ Start, End uint32 }

// SplitRows reads the output of COPY TO with FORMAT binary. It reads r to its end, so that an error which follows the
// last row is not missed. A stream that is cut short gives a [*DecodeError] that wraps [io.ErrUnexpectedEOF].
//
// pgconn's CopyTo writes each row on its own, so for a large result put a bufio.Writer between it and an [io.Pipe].
func SplitRows(r io.Reader) RowSource { return &stream{from: r, store: make([]byte, streamBytes)} }

const (
	copySignature = "PGCOPY\n\xff\r\n\x00"
	trailerCount  = math.MaxUint16
	streamBytes   = 64 << 10
)

type stream struct {
	from    io.Reader
	store   []byte
	unread  []byte // a part of store
	started bool
	ended   bool
	err     error
}

func (s *stream) Next() (row []byte, err error) {
	if !s.started {
		s.started = true
		s.err = s.skipHeader()
	}
	if s.err == nil && !s.ended {
		row, s.err = s.cutRow()
	}
	return row, s.err
}

func (s *stream) skipHeader() error {
	const size = len(copySignature) + 8
	if err := s.await(size); err != nil {
		return err
	}
	// The upper half of the flags announces changes to the format that a reader must know.
	rest, ok := bytes.CutPrefix(s.unread, []byte(copySignature))
	if !ok || binary.BigEndian.Uint16(rest) != 0 {
		return &DecodeError{Err: errNotBinaryCopy}
	}
	_, err := s.cut(size + int(binary.BigEndian.Uint32(rest[4:])))
	return err
}

func (s *stream) Buffered(spans []Span) (bytes []byte, rows int) {
	if s.err != nil || s.ended {
		return nil, 0
	}
	bytes = s.unread[:min(len(s.unread), streamBytes)]
	start := 0
	for ; rows < len(spans); rows++ {
		end := start + rowLength(bytes[start:])
		if end > len(bytes) || binary.BigEndian.Uint16(bytes[start:]) == trailerCount {
			break
		}
		spans[rows] = Span{uint32(start), uint32(end)}
		start = end
	}
	s.unread = s.unread[start:]
	return bytes, rows
}

// rowLength returns the length of the row or trailer that bytes start with. If they end within it, it returns how many
// it takes to tell more.
func rowLength(bytes []byte) int {
	length := 2
	if len(bytes) < length || binary.BigEndian.Uint16(bytes) == trailerCount {
		return length
	}
	for range binary.BigEndian.Uint16(bytes) {
		length += 4
		if len(bytes) < length {
			break
		}
		if n := binary.BigEndian.Uint32(bytes[length-4:]); n != nullLength {
			length += int(n)
		}
	}
	return length
}

// cutRow returns nil for the trailer.
func (s *stream) cutRow() ([]byte, error) {
	length := rowLength(s.unread)
	for ; length > len(s.unread); length = rowLength(s.unread) {
		if err := s.await(length); err != nil {
			return nil, err
		}
	}
	if binary.BigEndian.Uint16(s.unread) != trailerCount {
		return s.cut(length)
	}
	err := s.await(length + 1)
	if err == nil {
		return nil, &DecodeError{Err: errAfterTrailer}
	}
	if s.ended {
		return nil, nil
	}
	return nil, err
}

func (s *stream) cut(n int) ([]byte, error) {
	if err := s.await(n); err != nil {
		return nil, err
	}
	part := s.unread[:n:n]
	s.unread = s.unread[n:]
	return part, nil
}

// await reads until n bytes are unread. The store grows only as they arrive, so a wrong length takes no memory.
func (s *stream) await(n int) error {
	for len(s.unread) < n {
		have := len(s.unread)
		if have == len(s.store) {
			s.store = make([]byte, 2*have)
		}
		if have == cap(s.unread) {
			s.unread = append(s.store[:0], s.unread...)
		}
		read, err := io.ReadAtLeast(s.from, s.unread[have:cap(s.unread)], 1)
		s.unread = s.unread[:have+read]
		if err == io.EOF {
			s.ended = true
			return &DecodeError{Err: io.ErrUnexpectedEOF}
		}
		if err != nil {
			return err
		}
	}
	return nil
}
