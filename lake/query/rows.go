package query

import (
	"context"
	"database/sql"
	"unsafe"

	bindings "github.com/duckdb/duckdb-go-bindings"

	"github.com/lakeferry/lakeferry/lake/internal/engine"
)

// Column describes a column of a query's result.
type Column struct {
	Name string `json:"name"`
	// Type is a DuckDB type.
	Type string `json:"type"`
}

// Rows is a query's result. It must be closed.
type Rows struct {
	columns []Column
	values  []sql.NullString
	next    func(values []sql.NullString) (bool, error)
	close   func()
	ended   bool
	err     error
}

// Columns describes the result.
func (r *Rows) Columns() []Column { return r.columns }

// Next moves to the next row, and reports whether there is one.
func (r *Rows) Next() bool {
	if !r.ended {
		var more bool
		more, r.err = r.next(r.values)
		r.ended = !more
	}
	return !r.ended
}

// Values returns the current row as DuckDB prints it. It is valid until Next is called.
func (r *Rows) Values() []sql.NullString { return r.values }

// Err returns the error that ended the result early, if any.
func (r *Rows) Err() error { return r.err }

// Close frees the result.
func (r *Rows) Close() error {
	if r.close != nil {
		r.close()
	}
	r.close = nil
	r.ended = true
	return nil
}

// heldRows returns a result that is in memory.
func heldRows(columns []Column, held [][]sql.NullString) *Rows {
	return &Rows{columns: columns, values: make([]sql.NullString, len(columns)), next: func(values []sql.NullString) (bool, error) {
		if len(held) == 0 {
			return false, nil
		}
		copy(values, held[0])
		held = held[1:]
		return true, nil
	}}
}

// stream reads the result of a query as DuckDB produces it. The driver would hold all of it in memory first.
type stream struct {
	prepared bindings.PreparedStatement
	result   bindings.Result
	chunk    bindings.DataChunk
	// texts and valid point into chunk, by column. A column without NULLs has no valid.
	texts [][]bindings.StringT
	valid [][]uint64
	// rows counts those of chunk, and row is the next of them.
	rows, row int
	// unwatch returns once cancelling can no longer reach the connection.
	unwatch func()
}

// openStream starts a query with one parameter, all of whose columns are VARCHAR. The stream has conn to itself until
// it is closed.
func openStream(ctx context.Context, conn *sql.Conn, query, parameter string) (*stream, error) {
	handle, err := engine.Handle(conn)
	if err != nil {
		return nil, err
	}
	s := &stream{unwatch: engine.InterruptOnCancel(ctx, handle)}
	switch {
	case bindings.Prepare(handle, query, &s.prepared) == bindings.StateError,
		bindings.BindVarchar(s.prepared, 1, parameter) == bindings.StateError:
		err = engine.NewError(bindings.PrepareError(s.prepared))
	case bindings.ExecutePreparedStreaming(s.prepared, &s.result) == bindings.StateError:
		err = engine.NewError(bindings.ResultError(&s.result))
	default:
		return s, nil
	}
	s.close()
	return nil, engine.Explain(err)
}

// next fills values with the next row, and reports whether there was one.
func (s *stream) next(values []sql.NullString) (bool, error) {
	for s.row == s.rows {
		if more, err := s.fetch(len(values)); !more {
			return false, err
		}
	}
	for i := range values {
		values[i] = sql.NullString{}
		if s.valid[i] == nil || s.valid[i][s.row/64]>>(s.row%64)&1 == 1 {
			values[i] = sql.NullString{String: bindings.StringTData(&s.texts[i][s.row]), Valid: true}
		}
	}
	s.row++
	return true, nil
}

func (s *stream) fetch(columns int) (bool, error) {
	bindings.DestroyDataChunk(&s.chunk)
	s.texts = s.texts[:0]
	s.valid = s.valid[:0]
	s.rows = 0
	s.row = 0
	s.chunk = bindings.FetchChunk(s.result)
	if s.chunk.Ptr == nil {
		if message := bindings.ResultError(&s.result); message != "" {
			return false, engine.Explain(engine.NewError(message))
		}
		return false, nil
	}
	s.rows = int(bindings.DataChunkGetSize(s.chunk))
	for i := range columns {
		vector := bindings.DataChunkGetVector(s.chunk, bindings.IdxT(i))
		var valid []uint64
		if mask := bindings.VectorGetValidity(vector); mask != nil {
			valid = unsafe.Slice((*uint64)(mask), (s.rows+63)/64)
		}
		s.texts = append(s.texts, unsafe.Slice((*bindings.StringT)(bindings.VectorGetData(vector)), s.rows))
		s.valid = append(s.valid, valid)
	}
	return true, nil
}

func (s *stream) close() {
	s.unwatch()
	bindings.DestroyDataChunk(&s.chunk)
	bindings.DestroyResult(&s.result)
	bindings.DestroyPrepare(&s.prepared)
}
