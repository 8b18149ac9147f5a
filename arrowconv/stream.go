package arrowconv

import (
	"bytes"
	"encoding/binary"
	"io"
	"math"
)

// RowSource yields the rows of a binary COPY, without the stream's header and trailer. [SplitRows] makes one of a stream
// of bytes. A program that reads the protocol itself needs no splitting, since Postgres sends one row per message.
type RowSource interface {
	// Next returns a row's 16-bit count of fields, and then each field's 32-bit length and bytes. The row is valid until
	// the next call. It is nil at the end and with an error.
	Next() ([]byte, error)
}

// SplitRows reads the output of COPY TO with FORMAT binary. It reads r to its end, so that an error which follows the
// last row is not missed. A stream that is cut short gives a [*DecodeError] that wraps [io.ErrUnexpectedEOF].
//
// pgconn's CopyTo writes each row on its own, so for a large result put a bufio.Writer between it and an [io.Pipe].
func SplitRows(r io.Reader) RowSource { return &stream{from: r, store: make([]byte, 64<<10)} }

const (
	copySignature = "PGCOPY\n\xff\r\n\x00"
	trailerCount  = math.MaxUint16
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

// cutRow returns nil for the trailer.
func (s *stream) cutRow() ([]byte, error) {
	size := 2
	if err := s.await(size); err != nil {
		return nil, err
	}
	fields := binary.BigEndian.Uint16(s.unread)
	if fields == trailerCount {
		err := s.await(size + 1)
		if err == nil {
			return nil, &DecodeError{Err: errAfterTrailer}
		}
		if s.ended {
			return nil, nil
		}
		return nil, err
	}
	for range fields {
		size += 4
		if len(s.unread) < size { // This spares most fields a call.
			if err := s.await(size); err != nil {
				return nil, err
			}
		}
		if n := binary.BigEndian.Uint32(s.unread[size-4:]); n != nullLength {
			size += int(n)
		}
	}
	return s.cut(size)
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
