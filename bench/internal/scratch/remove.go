package scratch

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/jackc/pgx/v5"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/internal/source"
)

// Remove removes all that the space holds, even if ctx has ended. It uses a new session, as Conn may be broken.
func (s *Space) Remove(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Minute)
	defer cancel()
	if s.Conn != nil {
		source.Close(ctx, s.Conn.PgConn())
	}
	if err := s.remove(ctx); err != nil {
		// The cause is not wrapped: its own remedy would take the place of this one.
		return fault.New(fault.Act, fault.BenchLeftovers, "the benchmark could not clean up: %v", err).
			WithHint("drop the replication slots, publications and the database or schema whose names start with %s", s.Name)
	}
	return nil
}

func (s *Space) remove(ctx context.Context) error {
	conn, err := Connect(ctx, s.home)
	if err != nil {
		return err
	}
	defer source.Close(ctx, conn.PgConn())
	if err := s.release(ctx, conn); err != nil {
		return err
	}
	if !s.OwnDatabase {
		return s.dropSchema(ctx, conn)
	}
	_, err = conn.Exec(ctx, "DROP DATABASE IF EXISTS "+pg.Ident(s.Name))
	return err
}

// Release drops the space's slots and publications.
func (s *Space) Release(ctx context.Context) error {
	return pg.Explain(s.release(ctx, s.Conn), "drop the benchmark's slots and publications")
}

func (s *Space) release(ctx context.Context, conn *pgx.Conn) error {
	if err := s.endSessions(ctx, conn); err != nil {
		return err
	}
	_, err := conn.Exec(ctx, "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE starts_with(slot_name, $1)", s.Name)
	if err != nil {
		return err
	}
	rows, _ := conn.Query(ctx, "SELECT quote_ident(pubname) FROM pg_publication WHERE starts_with(pubname, $1)", s.Name)
	publications, err := pgx.CollectRows(rows, pgx.RowTo[string])
	if err != nil || len(publications) == 0 {
		return err
	}
	_, err = conn.Exec(ctx, "DROP PUBLICATION "+strings.Join(publications, ", "))
	return err
}

// settle returns when the sessions of the last run are gone. They outlive their process, and may still hold a slot.
func (s *Space) settle(ctx context.Context) error {
	return pg.Explain(s.endSessions(ctx, s.Conn), "end the benchmark's sessions")
}

func (s *Space) endSessions(ctx context.Context, conn *pgx.Conn) error {
	_, err := backoff.Retry(ctx, func() (left int, err error) {
		err = conn.QueryRow(ctx, `
			SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity
			WHERE application_name = $1 AND usename = session_user AND pid <> pg_backend_pid()`, s.Name).Scan(&left)
		if err != nil {
			return 0, backoff.Permanent(err)
		}
		if left > 0 {
			return left, errors.New("a session does not end")
		}
		return 0, nil
	}, backoff.WithBackOff(backoff.NewConstantBackOff(10*time.Millisecond)), backoff.WithMaxElapsedTime(time.Minute))
	return err
}

// dropSchema drops a few tables at a time, because a transaction can hold only so many locks.
func (s *Space) dropSchema(ctx context.Context, conn *pgx.Conn) error {
	tables, err := Tables(ctx, conn, s.Name)
	if err != nil {
		return err
	}
	for chunk := range slices.Chunk(tables, 50) {
		if _, err := conn.Exec(ctx, "DROP TABLE "+s.qualified(chunk)); err != nil {
			return fmt.Errorf("drop the scratch tables: %w", err)
		}
	}
	rows, _ := conn.Query(ctx, "SELECT typname FROM pg_type WHERE typtype = 'e' AND typnamespace = to_regnamespace($1)", s.Name)
	enums, err := pgx.CollectRows(rows, pgx.RowTo[string])
	if err == nil && len(enums) > 0 {
		_, err = conn.Exec(ctx, "DROP TYPE "+s.qualified(enums))
	}
	if err == nil {
		_, err = conn.Exec(ctx, "DROP SCHEMA IF EXISTS "+pg.Ident(s.Name))
	}
	return pg.Explain(err, "drop the scratch schema")
}

func (s *Space) qualified(tables []string) string {
	names := make([]string, len(tables))
	for i, table := range tables {
		names[i] = pg.Ident(s.Name, table)
	}
	return strings.Join(names, ", ")
}
