package cdc

import (
	"context"
	"encoding/binary"
	"fmt"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/internal/source"
)

// Advance moves the slot to a position, after which the changes before it are gone for good.
//
// The source frees WAL only up to the slot's restart_lsn. One call moves that only as far as the first place after
// the confirmed position from which decoding could restart, so a second follows if a segment or more is still held.
func (s Slot) Advance(ctx context.Context, to LSN) error {
	const advance = `
		SELECT pg_replication_slot_advance(slot_name, $2::text::pg_lsn) FROM pg_replication_slots
		WHERE slot_name = $1 AND confirmed_flush_lsn <= $2::text::pg_lsn AND %s`
	restart, confirmed, err := s.positions(ctx)
	if err != nil {
		return err
	}
	if err := s.exec(ctx, "move", fmt.Sprintf(advance, "true"), s.Name, to.String()); err != nil || confirmed >= to {
		return err
	}
	return s.exec(ctx, "move", fmt.Sprintf(advance, `restart_lsn > $3::text::pg_lsn
		AND confirmed_flush_lsn - restart_lsn > pg_size_bytes(current_setting('wal_segment_size'))`), s.Name, to.String(), restart.String())
}

// positions returns zeros for a slot that is missing.
func (s Slot) positions(ctx context.Context) (restart, confirmed LSN, err error) {
	err = s.Conn.QueryRow(ctx, `
		SELECT coalesce(max(restart_lsn - '0/0'), 0), coalesce(max(confirmed_flush_lsn - '0/0'), 0)
		FROM pg_replication_slots WHERE slot_name = $1`, s.Name).Scan((*uint64)(&restart), (*uint64)(&confirmed))
	return restart, confirmed, pg.Explain(err, "look up slot "+s.Name)
}

// longMove is the distance from which on a second pass over the log takes longer than a new session.
const longMove = 16 << 20

// Advance is [Slot.Advance] in half the time for a long way: it confirms the position first, so that Postgres reads the
// log only once.
func (r *Reader) Advance(ctx context.Context, to LSN) error {
	_, confirmed, err := r.Slot.positions(ctx)
	if err != nil {
		return err
	}
	if confirmed+longMove < to {
		// After a failure the slot is moved all the same.
		if conn, err := r.connect(ctx); err == nil {
			_ = confirm(ctx, conn, r.Slot.Name, to)
			source.Close(ctx, conn)
		}
	}
	return r.Slot.Advance(ctx, to)
}

// confirm sets a slot's confirmed position without reading the log, which only a walsender can. A session can do so once.
// The position must not be before the slot's.
//
// All goes in one write, so the stream ends before it has caught up, and Postgres never counts it as a synchronous standby.
// It starts at the end of all logs, so that no publication is looked up.
func confirm(ctx context.Context, replication *pgconn.PgConn, slot string, position LSN) error {
	frontend := replication.Frontend()
	frontend.Send(&pgproto3.Query{
		String: "START_REPLICATION SLOT " + pg.Ident(slot) + " LOGICAL FFFFFFFF/0 (proto_version '1', publication_names 'none')",
	})
	frontend.Send(statusUpdate(position, position, 0, false))
	frontend.Send(statusUpdate(0, 0, 0, false))
	frontend.Send(&pgproto3.CopyDone{})
	if err := frontend.Flush(); err != nil {
		return err
	}
	for {
		message, err := replication.ReceiveMessage(ctx)
		if err != nil {
			return err
		}
		switch m := message.(type) {
		case *pgproto3.ErrorResponse:
			return pgconn.ErrorResponseToPgError(m)
		case *pgproto3.ReadyForQuery:
			return nil
		}
	}
}

// statusUpdate tells a walsender what has been received, and what it may forget. clock is in microseconds since 2000.
func statusUpdate(received, flushed LSN, clock int64, askReply bool) *pgproto3.CopyData {
	data := []byte{'r'}
	for _, field := range []uint64{uint64(received), uint64(flushed), uint64(flushed), uint64(clock)} {
		data = binary.BigEndian.AppendUint64(data, field)
	}
	if askReply {
		return &pgproto3.CopyData{Data: append(data, 1)}
	}
	return &pgproto3.CopyData{Data: append(data, 0)}
}
