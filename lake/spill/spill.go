// Package spill keeps Arrow records in a temporary file, from which they can be read many times and in any order. Unlike
// staged rows they cost DuckDB no work and no memory, and they come back as they went in.
package spill

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"

	"github.com/lakeferry/lakeferry/internal/cmem"
	"github.com/lakeferry/lakeferry/lake/internal/engine"
)

// File is a series of records of one schema, in the lake's temporary folder. It is open only while it is used, since
// thousands of tables may have one. It must be dropped.
type File struct {
	path string
	// stored is the schema in the file.
	schema, stored *arrow.Schema
	writer         *ipc.Writer
	out            *bufio.Writer
	// ends holds the offset after each record.
	ends []int64
}

// New returns an empty file, for a lake's Engine. It is made with its first record.
func New(e *engine.Engine, schema *arrow.Schema) *File {
	f := &File{path: e.SpillPath(".arrows"), schema: schema, stored: plainSchema(schema)}
	f.writer = ipc.NewWriter((*sink)(f), ipc.WithSchema(f.stored))
	return f
}

// sink is where the file's writer writes, during a call of Append.
type sink File

func (s *sink) Write(bytes []byte) (int, error) { return s.out.Write(bytes) }

// Schema returns that of the records.
func (f *File) Schema() *arrow.Schema { return f.schema }

// Append adds a record with the types of the file's schema. After an error the file can only be dropped.
func (f *File) Append(record arrow.RecordBatch) error {
	stored, err := retyped(record, f.stored)
	if err != nil {
		return err
	}
	defer stored.Release()
	if err := f.write(stored); err != nil {
		return fmt.Errorf("spill rows: %w", engine.Explain(err))
	}
	return nil
}

// buffers are large, because the kernel takes far longer over a write for each of a record's columns than over one for all.
var buffers = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, 512<<10) }}

func (f *File) write(record arrow.RecordBatch) (err error) {
	// A file that the next run has removed must not begin again in the middle.
	flags := os.O_WRONLY | os.O_APPEND
	if len(f.ends) == 0 {
		flags |= os.O_CREATE | os.O_EXCL
		if err := os.MkdirAll(filepath.Dir(f.path), 0o700); err != nil {
			return err
		}
	}
	file, err := os.OpenFile(f.path, flags, 0o600)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	f.out = buffers.Get().(*bufio.Writer)
	f.out.Reset(file)
	defer func() {
		buffers.Put(f.out)
		f.out = nil
	}()
	err = f.writer.Write(record)
	// The flush repeats an error of the disk, of which the writer may have kept only the text.
	if err := cmp.Or(f.out.Flush(), err); err != nil {
		return err
	}
	end, err := file.Seek(0, io.SeekCurrent)
	f.ends = append(f.ends, end)
	return err
}

// Bytes returns the size of a record in the file, which is about that in memory. Records count from 0.
func (f *File) Bytes(record int) int64 {
	if record == 0 {
		return f.ends[0]
	}
	return f.ends[record] - f.ends[record-1]
}

// Drop removes the file. Closing the lake does so too.
func (f *File) Drop() error { return os.RemoveAll(f.path) }

// Cursor reads a file's records. It is for one goroutine, and must be closed.
type Cursor struct {
	from   *File
	file   *os.File
	reader *ipc.Reader
	// first is the offset of the first record, which follows the schema.
	first int64
}

// Open returns a cursor on a file that has a record.
func (f *File) Open() (*Cursor, error) {
	file, err := os.Open(f.path)
	if err != nil {
		return nil, errReading(err)
	}
	// C memory is free again as soon as a record is released. One value may be larger than the reader's usual limit.
	reader, err := ipc.NewReader(file, ipc.WithAllocator(&cmem.Heap), ipc.WithBodySizeLimit(0))
	if err != nil {
		return nil, errors.Join(errReading(err), file.Close())
	}
	c := &Cursor{from: f, file: file, reader: reader}
	if c.first, err = file.Seek(0, io.SeekCurrent); err != nil {
		c.Close()
		return nil, errReading(err)
	}
	return c, nil
}

// Read returns a record, which the caller must release.
func (c *Cursor) Read(record int) (arrow.RecordBatch, error) {
	offset := c.first
	if record > 0 {
		offset = c.from.ends[record-1]
	}
	if _, err := c.file.Seek(offset, io.SeekStart); err != nil {
		return nil, errReading(err)
	}
	if !c.reader.Next() {
		return nil, errReading(cmp.Or(c.reader.Err(), io.ErrUnexpectedEOF))
	}
	return retyped(c.reader.RecordBatch(), c.from.schema)
}

// Close leaves the records that were read valid.
func (c *Cursor) Close() {
	c.reader.Release()
	_ = c.file.Close() // it was only read
}

func errReading(err error) error { return fmt.Errorf("read spilled rows: %w", engine.Explain(err)) }
