package query

import (
	"context"
	"database/sql"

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
	// columns point into chunk.
	columns []engine.Vector
	joined  []byte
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
		if more, err := s.fetch(); !more {
			return false, err
		}
	}
	// The row's values share one string, which outlives the chunk.
	s.joined = s.joined[:0]
	for i := range s.columns {
		if column := &s.columns[i]; !column.Null(s.row) {
			s.joined = append(s.joined, column.Texts[s.row].Bytes()...)
		}
	}
	rest := string(s.joined)
	for i := range s.columns {
		values[i] = sql.NullString{}
		if column := &s.columns[i]; !column.Null(s.row) {
			length := len(column.Texts[s.row].Bytes())
			values[i] = sql.NullString{String: rest[:length], Valid: true}
			rest = rest[length:]
		}
	}
	s.row++
	return true, nil
}

func (s *stream) fetch() (more bool, err error) {
	bindings.DestroyDataChunk(&s.chunk)
	s.rows = 0
	s.row = 0
	s.chunk = bindings.FetchChunk(s.result)
	if s.chunk.Ptr == nil {
		if message := bindings.ResultError(&s.result); message != "" {
			return false, engine.Explain(engine.NewError(message))
		}
		return false, nil
	}
	s.columns, s.rows, err = engine.ReadChunk(s.chunk)
	return err == nil, err
}

func (s *stream) close() {
	s.unwatch()
	bindings.DestroyDataChunk(&s.chunk)
	bindings.DestroyResult(&s.result)
	bindings.DestroyPrepare(&s.prepared)
}
