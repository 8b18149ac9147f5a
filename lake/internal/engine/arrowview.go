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
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/cdata"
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
