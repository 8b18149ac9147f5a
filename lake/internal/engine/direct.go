package engine

import (
	"context"
	"database/sql"
	"errors"
	"time"

	bindings "github.com/duckdb/duckdb-go-bindings"
)

// Change runs a statement that changes rows, and returns their number. The session must be that of one connection.
//
// The driver prepares each statement first. DuckDB then plans one that reads files twice, and DuckLake asks its catalog
// for the files each time. So this goes past the driver.
func (s Session) Change(ctx context.Context, statement string) (rows int64, err error) {
	conn, ok := s.on.(*sql.Conn)
	if !ok {
		return 0, errors.New("a change needs a connection of its own")
	}
	handle, err := Handle(conn)
	if err := errors.Join(err, ctx.Err()); err != nil {
		return 0, err
	}
	defer s.begin()()
	defer InterruptOnCancel(ctx, handle)()
	var result bindings.Result
	defer bindings.DestroyResult(&result)
	if bindings.Query(handle, statement, &result) == bindings.StateError {
		return 0, Explain(errors.Join(ctx.Err(), NewError(bindings.ResultError(&result))))
	}
	return int64(bindings.RowsChanged(&result)), nil
}

// InterruptOnCancel keeps interrupting, because DuckDB forgets an interrupt when a statement starts.
func InterruptOnCancel(ctx context.Context, handle bindings.Connection) (stop func()) {
	stopping := make(chan struct{})
	prevent := context.AfterFunc(ctx, func() {
		for {
			bindings.Interrupt(handle)
			select {
			case <-time.After(50 * time.Millisecond):
			case <-stopping:
				return
			}
		}
	})
	return func() {
		if !prevent() {
			stopping <- struct{}{} // once this is received, no interrupt follows
		}
	}
}
