package engine

/*
#include <stdlib.h>

// The driver wraps this function only under a build tag, but always links it.
extern int duckdb_arrow_scan(void *connection, const char *name, void *stream);
*/
import "C"

import (
	"context"
	"database/sql"
	"errors"
	"reflect"
	"runtime"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/cdata"
	"github.com/apache/arrow-go/v18/arrow/memory"
	bindings "github.com/duckdb/duckdb-go-bindings"

	"github.com/lakeferry/lakeferry/internal/duck"
)

// ScanOnce registers records as an Arrow view and runs the statement that is made from the view's name, which must
// yield one number. The caller keeps its reference to records.
//
// The statement must read the view whole, as in `FROM view`: DuckDB hands projections and filters to the stream, which
// ignores them. A view can be scanned only once, and cannot be made inside a lake transaction, so it gets a connection
// of its own and is gone on return.
func (e *Engine) ScanOnce(ctx context.Context, records array.RecordReader, statement func(view string) string) (int64, error) {
	defer e.scanning()()
	conn, err := e.db.Conn(ctx)
	if err != nil {
		return 0, err
	}
	defer conn.Close()

	stream := (*cdata.CArrowArrayStream)(C.calloc(1, C.size_t(unsafe.Sizeof(cdata.CArrowArrayStream{}))))
	defer C.free(unsafe.Pointer(stream))
	pinned := &pinningReader{RecordReader: records}
	defer pinned.drop()
	cdata.ExportRecordReader(pinned, stream)
	defer cdata.ReleaseCArrowArrayStream(stream)

	name := e.UniqueName("arrow")
	if err := register(conn, name, stream); err != nil {
		return 0, err
	}
	view := duck.Ident("memory", "main", name)
	n, err := On(conn).Count(ctx, statement(view))
	// The view goes before the stream does, because a scan of a released stream crashes the process.
	dropErr := On(conn).Exec(context.WithoutCancel(ctx), "DROP VIEW "+view)
	if readErr := records.Err(); readErr != nil {
		return 0, readErr // DuckDB passes on only its text
	}
	return n, errors.Join(err, dropErr)
}

func register(conn *sql.Conn, name string, stream *cdata.CArrowArrayStream) error {
	handle, err := Handle(conn)
	if err != nil {
		return err
	}
	cName := C.CString(name)
	defer C.free(unsafe.Pointer(cName))
	if C.duckdb_arrow_scan(handle.Ptr, cName, unsafe.Pointer(stream)) != 0 {
		return errors.New("DuckDB refused an Arrow view")
	}
	return nil
}

// Handle returns the connection of DuckDB's C interface that lies under conn. It is valid for as long as conn is open.
func Handle(conn *sql.Conn) (handle bindings.Connection, err error) {
	err = conn.Raw(func(driverConn any) error {
		handle.Ptr, err = connectionHandle(driverConn)
		return err
	})
	return handle, err
}

// connectionHandle reads the duckdb_connection from a private field of the driver's connection.
func connectionHandle(driverConn any) (unsafe.Pointer, error) {
	field := reflect.Indirect(reflect.ValueOf(driverConn))
	for _, name := range []string{"conn", "Ptr"} {
		if field.Kind() == reflect.Struct {
			field = field.FieldByName(name)
		}
	}
	if field.Kind() != reflect.UnsafePointer {
		return nil, errors.New("this version of duckdb-go hides its connection handle; build with the version in lakeferry's go.mod")
	}
	return field.UnsafePointer(), nil
}

// pinningReader lets DuckDB read records whose buffers are Go memory, which C may point to only while it is pinned. It
// copies no values. Each buffer stays pinned until DuckDB has released it, and pinning other memory does nothing.
type pinningReader struct {
	array.RecordReader
	current arrow.RecordBatch
}

func (r *pinningReader) Next() bool {
	r.drop()
	// DuckDB calls from a thread of its own, on which a reader that is built on iter.Pull would abort the process.
	more := make(chan bool)
	go func() { more <- r.RecordReader.Next() }()
	if !<-more {
		return false
	}
	record := r.RecordReader.RecordBatch()
	columns := make([]arrow.Array, record.NumCols())
	for i, column := range record.Columns() {
		data := pinData(column.Data())
		columns[i] = array.MakeFromData(data)
		data.Release()
	}
	r.current = array.NewRecordBatch(record.Schema(), columns, record.NumRows())
	for _, column := range columns {
		column.Release()
	}
	return true
}

func (r *pinningReader) RecordBatch() arrow.RecordBatch { return r.current }

func (r *pinningReader) Record() arrow.RecordBatch { return r.current }

func (r *pinningReader) drop() {
	if r.current != nil {
		r.current.Release()
		r.current = nil
	}
}

// pinData returns data with the same values, which the caller must release.
func pinData(data arrow.ArrayData) *array.Data {
	buffers := make([]*memory.Buffer, len(data.Buffers()))
	for i, buffer := range data.Buffers() {
		if buffer == nil || buffer.Len() == 0 {
			buffers[i] = buffer
			continue
		}
		buffer.Retain()
		p := &pin{original: buffer}
		p.pinner.Pin(&buffer.Bytes()[0])
		buffers[i] = memory.NewBufferWithAllocator(buffer.Bytes(), p)
		defer buffers[i].Release()
	}
	children := make([]arrow.ArrayData, len(data.Children()))
	for i, child := range data.Children() {
		children[i] = pinData(child)
		defer children[i].Release()
	}
	pinned := array.NewData(data.DataType(), data.Len(), buffers, children, data.NullN(), data.Offset())
	if dictionary, _ := data.Dictionary().(*array.Data); dictionary != nil {
		values := pinData(dictionary)
		defer values.Release()
		pinned.SetDictionary(values)
	}
	return pinned
}

// pin stands in for the allocator of one buffer that is never resized, in order to learn of its last release.
type pin struct {
	memory.Allocator
	original *memory.Buffer
	pinner   runtime.Pinner
}

func (p *pin) Free([]byte) {
	p.pinner.Unpin()
	p.original.Release()
}
