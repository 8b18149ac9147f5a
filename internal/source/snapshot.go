package source

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/jackc/pgx/v5"

	"github.com/lakeferry/lakeferry/arrowconv"
	"github.com/lakeferry/lakeferry/internal/pg"
)

// ErrChanged is the cause of the error for a table that DDL has changed since the snapshot, which can then no longer
// see its rows as they were.
var ErrChanged = errors.New("was altered at the same time")

// ErrRewritten is an ErrChanged after which the table's rows are gone, or in other places.
var ErrRewritten = fmt.Errorf("%w", ErrChanged)

// TableError is a failure that concerns one table, or one partition, and need not stop the others.
type TableError struct {
	OID uint32
	Err error
}

func (e *TableError) Error() string { return e.Err.Error() }

func (e *TableError) Unwrap() error { return e.Err }

// Snapshot reads tables as of an exported snapshot. It is safe for concurrent use, with a session for each caller.
type Snapshot struct {
	// Name is the exported snapshot's.
	Name      string
	Inspector Inspector
	// Encoding is the client_encoding for rows.
	Encoding string
	// Control is a session outside the snapshot, which sees the catalog as it is now. Nobody else uses it meanwhile.
	// Without one, what is read counts only once a Snapshot that has one has passed the relation in Check.
	Control *pgx.Conn

	controlMu sync.Mutex
}

// With returns the same snapshot with another control session.
func (s *Snapshot) With(control *pgx.Conn) *Snapshot {
	return &Snapshot{Name: s.Name, Inspector: s.Inspector, Encoding: s.Encoding, Control: control}
}

// CopyQuery runs a SELECT that reads only from r.Where, and lets read consume its rows, whose fields are in binary form.
// After an error conn may be closed.
func (s *Snapshot) CopyQuery(ctx context.Context, conn *pgx.Conn, r Range, query string, read func(*Rows) error) error {
	return s.copyAs(ctx, conn, r, query, []int16{pgx.BinaryFormatCode}, read)
}

// CopyColumns is CopyQuery for some columns of the rows that meet a filter, each in its own form. A column without a name
// is NULL.
func (s *Snapshot) CopyColumns(
	ctx context.Context, conn *pgx.Conn, r Range, columns []arrowconv.Column, filter string, read func(*Rows) error,
) error {
	names := make([]string, len(columns))
	formats := make([]int16, len(columns))
	for i, c := range columns {
		names[i] = "NULL"
		if c.Name != "" {
			names[i] = pg.Ident(c.Name)
		}
		if c.Binary && c.Type.Native() {
			formats[i] = pgx.BinaryFormatCode
		}
	}
	return s.copyAs(ctx, conn, r, "SELECT "+strings.Join(names, ", ")+" FROM "+r.Where(filter), formats, read)
}

// CheaperAsText reports whether Postgres prints a type's values in less time than it sends them in binary form, for which
// it takes a kilobyte of memory each time, while they are decoded as fast.
func CheaperAsText(t arrowconv.Type) bool {
	kinds := []arrowconv.Kind{arrowconv.Text, arrowconv.JSON, arrowconv.JSONB, arrowconv.Decimal, arrowconv.Rounded}
	return !t.List && slices.Contains(kinds, t.Kind)
}

func (s *Snapshot) copyAs(ctx context.Context, conn *pgx.Conn, r Range, query string, formats []int16, read func(*Rows) error) error {
	return s.read(ctx, conn, r, func() error {
		before, query, err := copyStatements(ctx, conn, r, query)
		if err != nil {
			return err
		}
		if r.First > 0 || r.End > 0 || len(r.Places) > 0 {
			before += "SET LOCAL enable_seqscan = off; SET LOCAL enable_tidscan = on"
		}
		request := request{before: before, query: query, formats: formats, encoding: s.Encoding}
		if err := request.run(ctx, conn.PgConn(), read); err != nil {
			return err
		}
		// The tables that a view reads through a function are locked only now.
		return checkBeneath(ctx, conn, r.Relation)
	})
}

// read runs body under the snapshot, with the range's relation locked.
func (s *Snapshot) read(ctx context.Context, conn *pgx.Conn, part Range, body func() error) error {
	r := part.Relation
	err := inSnapshot(ctx, conn, s.Name, func() error {
		if err := s.lock(ctx, conn, part); err != nil {
			return err
		}
		return body()
	})
	switch {
	case err == nil, errors.Is(err, ErrUnfindable):
		return err
	case errors.Is(err, ErrChanged):
		return fmt.Errorf("%s %w", r, err)
	case s.Control == nil:
		return pg.Explain(err, "read "+r.String())
	}
	s.controlMu.Lock()
	defer s.controlMu.Unlock()
	refused := pg.Code(err) != ""
	if err = pg.Blocked(context.WithoutCancel(ctx), s.Control, err, "read "+r.String(), pg.HoldsLock, []uint32{r.OID}); refused {
		return &TableError{OID: r.OID, Err: err}
	}
	return err
}

// Check returns an error that wraps ErrChanged if the relation's fingerprint is no longer the snapshot's.
func (s *Snapshot) Check(ctx context.Context, r Relation) error {
	err := s.compare(ctx, r)
	if errors.Is(err, ErrChanged) {
		return fmt.Errorf("%s %w", r, err)
	}
	return pg.Explain(err, "look at "+r.String())
}

// lock keeps DDL away from the relation until the transaction ends, and then makes sure that none came before.
// After a TRUNCATE or a rewrite the table would look empty to the snapshot.
func (s *Snapshot) lock(ctx context.Context, conn *pgx.Conn, part Range) error {
	r := part.Relation
	_, err := conn.Exec(ctx, touch(part))
	code := pg.Code(err)
	gone := code == pg.UndefinedTable || code == pg.InvalidSchema || code == pg.UndefinedColumn && part.Detour != nil
	if gone && !pg.MissedInFunction(err) {
		return ErrRewritten
	}
	if err != nil {
		return err
	}
	if part.Detour != nil {
		return s.compareDetour(ctx, conn, part.Detour)
	}
	if err := checkBeneath(ctx, conn, r); err != nil || s.Control == nil {
		return err
	}
	return s.compare(ctx, r)
}

// checkBeneath returns ErrChanged for a view if a table that the session has locked was rewritten after the snapshot.
func checkBeneath(ctx context.Context, conn *pgx.Conn, r Relation) error {
	if r.Kind != View {
		return nil
	}
	var rewritten bool
	err := conn.QueryRow(ctx, `
		SELECT EXISTS (SELECT FROM pg_locks JOIN pg_class c ON c.oid = relation
			WHERE pid = pg_backend_pid() AND relkind IN ('r', 'm') AND relfilenode NOT IN (0, pg_relation_filenode(c.oid)))`).Scan(&rewritten)
	if rewritten {
		return ErrChanged
	}
	return err
}

func (s *Snapshot) compareDetour(ctx context.Context, conn *pgx.Conn, d *Detour) error {
	for _, r := range d.Path {
		if err := s.compare(ctx, r); err != nil {
			return err
		}
	}
	s.controlMu.Lock()
	defer s.controlMu.Unlock()
	return d.check(ctx, conn, s.Control)
}

func (s *Snapshot) compare(ctx context.Context, r Relation) error {
	s.controlMu.Lock()
	defer s.controlMu.Unlock()
	// Cancelling a query closes its session, and this one holds the pipeline's lock.
	now, _, err := s.Inspector.relations(context.WithoutCancel(ctx), s.Control, []uint32{r.OID})
	if err != nil {
		return err
	}
	switch is := now[r.OID]; {
	case is == nil || is.FileNode != r.FileNode:
		return ErrRewritten
	case !is.Equal(r):
		return ErrChanged
	}
	return nil
}
