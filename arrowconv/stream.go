package arrowconv

import (
	"bufio"
	"encoding/binary"
	"io"
	"math"
	"slices"
)

// RowSource yields the rows of a binary COPY, without the stream's header and trailer. [SplitRows] makes one of a stream
// of bytes. A program that reads the protocol itself can spare that copy, since Postgres sends one row per message.
type RowSource interface {
	// Next returns a row's 16-bit count of fields, and then each field's 32-bit length and bytes. The row is valid until
	// the next call. It is nil at the end and with an error.
	Next() ([]byte, error)
}

// SplitRows reads the output of COPY TO with FORMAT binary. It reads r to its end, so that an error which follows the
// last row is not missed. A stream that is cut short gives a [*DecodeError] that wraps [io.ErrUnexpectedEOF].
func SplitRows(r io.Reader) RowSource { return &stream{from: bufio.NewReaderSize(r, streamBuffer)} }

const (
	streamBuffer  = 64 << 10
	copySignature = "PGCOPY\n\xff\r\n\x00"
	trailerCount  = math.MaxUint16
)

type stream struct {
	from    *bufio.Reader
	row     []byte
	started bool
	err     error // It is io.EOF after a whole stream.
}

func (s *stream) Next() ([]byte, error) {
	if !s.started {
		s.started = true
		s.err = s.readHeader()
	}
	if s.err == nil {
		s.err = s.readRow()
	}
	switch s.err { //nolint:errorlint // Only the stream's own io.EOF is its end.
	case nil:
		return s.row, nil
	case io.EOF:
		return nil, nil
	}
	return nil, s.err
}

func (s *stream) readHeader() error {
	header, err := s.read(len(copySignature) + 8)
	if err != nil {
		return err
	}
	// The upper half of the flags announces changes to the format that a reader must know.
	flags := header[len(copySignature):]
	if string(header[:len(copySignature)]) != copySignature || binary.BigEndian.Uint16(flags) != 0 {
		return &DecodeError{Err: errNotBinaryCopy}
	}
	_, err = s.read(int(binary.BigEndian.Uint32(flags[4:])))
	return err
}

func (s *stream) readRow() error {
	s.row = s.row[:0]
	count, err := s.read(2)
	if err != nil {
		return err
	}
	fields := binary.BigEndian.Uint16(count)
	if fields == trailerCount {
		if _, err := s.from.ReadByte(); err != nil {
			return err
		}
		return &DecodeError{Err: errAfterTrailer}
	}
	for range fields {
		length, err := s.read(4)
		if err == nil && binary.BigEndian.Uint32(length) != nullLength {
			_, err = s.read(int(binary.BigEndian.Uint32(length)))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// read appends n bytes to the row and returns them. The row grows as they arrive, so a wrong length takes no memory.
func (s *stream) read(n int) ([]byte, error) {
	start := len(s.row)
	for n > 0 {
		step := min(n, streamBuffer)
		end := len(s.row) + step
		s.row = slices.Grow(s.row, step)[:end]
		_, err := io.ReadFull(s.from, s.row[end-step:])
		if err == io.EOF || err == io.ErrUnexpectedEOF { //nolint:errorlint // A wrapped error is the reader's own.
			return nil, &DecodeError{Err: io.ErrUnexpectedEOF}
		}
		if err != nil {
			return nil, err
		}
		n -= step
	}
	return s.row[start:], nil
}
