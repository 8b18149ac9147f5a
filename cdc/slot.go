package cdc

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/lakeferry/lakeferry/internal/pg"
)

// ConnectReplication opens a replication session, for [Slot.Create] or [Reader.Stream], to the database that conn is
// connected to. The role needs the REPLICATION attribute.
func ConnectReplication(ctx context.Context, conn *pgx.Conn) (*pgconn.PgConn, error) {
	config := conn.Config().Config.Copy()
	config.RuntimeParams["replication"] = "database"
	replication, err := pgconn.ConnectConfig(ctx, config)
	return replication, pg.Explain(err, "open a replication session")
}

// Slot is a logical replication slot, with the ordinary session that works on it. Until it is dropped, Postgres
// keeps all of the log that it has not confirmed.
type Slot struct {
	Conn *pgx.Conn
	Name string
	// Temporary is set for a slot that ends with the session that made it.
	Temporary bool
	// Failover has Create make a slot that standbys can keep a copy of. It needs a primary of Postgres 17 or later.
	Failover bool
}

// Snapshot is an exported snapshot. It can be imported until its replication session closes or runs another command.
type Snapshot struct {
	Name string
	// At is the position that the snapshot shows.
	At LSN
}

// Create makes the slot on a replication session, and returns the snapshot at which its changes begin.
// It waits for every open transaction that has written, up to the session's lock_timeout.
func (s Slot) Create(ctx context.Context, replication *pgconn.PgConn) (Snapshot, error) {
	kind := " LOGICAL pgoutput EXPORT_SNAPSHOT"
	if s.Temporary {
		kind = " TEMPORARY" + kind
	} else if s.Failover {
		kind = " LOGICAL pgoutput (SNAPSHOT 'export', FAILOVER true)"
	}
	row, err := pg.Command(ctx, replication, "CREATE_REPLICATION_SLOT "+pg.Ident(s.Name)+kind, 3)
	if err != nil {
		return Snapshot{}, pg.Blocked(ctx, s.Conn, err, "create slot "+s.Name, "backend_xid IS NOT NULL")
	}
	snapshot := Snapshot{Name: string(row[2])}
	err = snapshot.At.UnmarshalText(row[1])
	return snapshot, err
}

// SlotStatus is what the source knows of a slot.
type SlotStatus struct {
	Exists bool
	// Invalidated is set if Postgres has removed WAL or catalog rows that the slot needs.
	Invalidated bool
	// Reason is then Postgres's word for the cause, as pg_replication_slots.invalidation_reason has it from version 17 on.
	Reason string
	// Confirmed is the position from which the slot sends changes.
	Confirmed LSN
	// Flushed is the end of the source's log, or on a standby of what it has replayed.
	Flushed LSN
	// Holding is set if the slot keeps a finished segment of the log from being removed.
	Holding bool
	// Shadow is set for a standby's copy of a failover slot, which cannot be read until the standby is promoted.
	Shadow bool
}

// Status looks the slot up.
func (s Slot) Status(ctx context.Context) (SlotStatus, error) {
	status := SlotStatus{Exists: true}
	err := s.Conn.QueryRow(ctx, `
		SELECT `+pg.InvalidationReason+`,
			coalesce(confirmed_flush_lsn - '0/0', 0), log_end, coalesce(div(restart_lsn - '0/0', segment) < div(log_end, segment), false),
			coalesce(newer ->> 'synced' = 'true', false) AND pg_is_in_recovery()
		FROM pg_replication_slots s, to_jsonb(s) newer, pg_size_bytes(current_setting('wal_segment_size')) segment,
			(SELECT `+pg.LogEnd+` - '0/0') e (log_end)
		WHERE slot_name = $1 AND database = current_database()`, s.Name).
		Scan(&status.Reason, (*uint64)(&status.Confirmed), (*uint64)(&status.Flushed), &status.Holding, &status.Shadow)
	if errors.Is(err, pgx.ErrNoRows) {
		return SlotStatus{}, nil
	}
	status.Invalidated = status.Reason != ""
	return status, pg.Explain(err, "look up slot "+s.Name)
}

// Drop removes the slot if it exists.
func (s Slot) Drop(ctx context.Context) error {
	return s.exec(ctx, "drop", "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = $1", s.Name)
}

// awaitRelease waits, on a session of any kind, until a walsender that has failed or was closed has let go of the slot.
func (s Slot) awaitRelease(ctx context.Context, conn *pgconn.PgConn) error {
	return s.awaitNone(ctx, conn, "release", "active AND slot_name = "+pg.Literal(s.Name))
}

// awaitNone waits until no row of pg_replication_slots meets a condition.
func (s Slot) awaitNone(ctx context.Context, conn *pgconn.PgConn, verb, condition string) error {
	return s.retry(ctx, verb, func() error {
		row, err := pg.Command(ctx, conn, "SELECT EXISTS (SELECT FROM pg_replication_slots WHERE "+condition+")", 1)
		if err == nil && string(row[0]) == "t" {
			return errInUse
		}
		return err
	})
}

var errInUse = errors.New("a walsender still has it")

// exec waits a little for a slot that is in use: the session of a consumer that was just killed may still have it.
func (s Slot) exec(ctx context.Context, verb, statement string, args ...any) error {
	return s.retry(ctx, verb, func() error {
		_, err := s.Conn.Exec(ctx, statement, args...)
		return err
	})
}

// retry repeats an attempt for as long as it finds the slot in use, or until its patience ends.
func (s Slot) retry(ctx context.Context, verb string, attempt func() error) error {
	inUse := func(err error) bool { return pg.Code(err) == pg.InUse || errors.Is(err, errInUse) }
	wait := backoff.NewExponentialBackOff()
	wait.InitialInterval = 2 * time.Millisecond
	wait.MaxInterval = 50 * time.Millisecond
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		err := attempt()
		if err != nil && !inUse(err) {
			err = backoff.Permanent(err)
		}
		return struct{}{}, err
	}, backoff.WithBackOff(wait), backoff.WithMaxElapsedTime(10*time.Second))
	if inUse(err) {
		return pg.Lost(err, verb+" slot "+s.Name)
	}
	return pg.Explain(err, verb+" slot "+s.Name)
}

// Pending returns the window from the slot's position to the present. On a primary that is a Mark.
//
// The slot may be behind the consumer, because a peek's Confirm takes effect only at Close. A consumer that stores
// [Batch.End] sets the window's From to it, or else gets rows twice after a crash.
func (s Slot) Pending(ctx context.Context) (Window, error) {
	status, err := s.Status(ctx)
	if err != nil {
		return Window{}, err
	}
	if !status.Exists || status.Invalidated {
		return Window{}, fmt.Errorf("%w: %s is gone or invalidated", ErrUnreadable, s.Name)
	}
	w := Window{From: status.Confirmed, To: status.Flushed}
	var version int
	err = s.Conn.QueryRow(ctx, "SELECT NOT pg_is_in_recovery(), current_setting('server_version_num')::int / 10000").Scan(&w.Marked, &version)
	if err == nil && w.Marked {
		w.To, err = s.Mark(ctx, version)
	}
	return w, pg.Explain(err, "look up slot "+s.Name)
}
