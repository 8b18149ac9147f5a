package engine

import (
	"context"
	"database/sql"
)

// Session runs statements on one connection or on a pool. Its errors have been through Explain.
type Session struct {
	on querier
	// working, if not nil, is told of the start and the end of each statement.
	working func() (done func())
}

// querier is what *sql.DB and *sql.Conn have in common.
type querier interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

// On returns the session of a connection.
func On(conn *sql.Conn) Session { return Session{on: conn} }

// Metered returns a session that calls working at the start of each statement, and its result at the end.
// Those that it calls already come first.
func (s Session) Metered(working func() (done func())) Session {
	return Session{s.on, func() func() {
		earlier := s.begin()
		done := working()
		return func() {
			earlier()
			done()
		}
	}}
}

// Pooled reports whether each statement may run on another connection.
func (s Session) Pooled() bool {
	_, pooled := s.on.(*sql.DB)
	return pooled
}

func (s Session) begin() (done func()) {
	if s.working == nil {
		return func() {}
	}
	return s.working()
}

// Exec runs statements in order, up to the first that fails.
func (s Session) Exec(ctx context.Context, statements ...string) error {
	for _, statement := range statements {
		if err := s.exec(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}

func (s Session) exec(ctx context.Context, statement string) error {
	if !s.Pooled() {
		_, err := s.Change(ctx, statement)
		return err
	}
	defer s.begin()()
	_, err := s.on.ExecContext(ctx, statement)
	return Explain(err)
}

// Count runs a statement whose result is one number, as those of DELETE, INSERT and COPY are.
func (s Session) Count(ctx context.Context, statement string) (n int64, err error) {
	defer s.begin()()
	err = s.on.QueryRowContext(ctx, statement).Scan(&n)
	return n, Explain(err)
}

// Each runs a query and calls row after it has scanned each result row into dest.
func (s Session) Each(ctx context.Context, query string, dest []any, row func()) error {
	done := s.begin()
	rows, err := s.on.QueryContext(ctx, query)
	done()
	if err != nil {
		return Explain(err)
	}
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(dest...); err != nil {
			return err
		}
		row()
	}
	return Explain(rows.Err())
}
