package baseline

import (
	"context"
	"encoding/binary"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/lakeferry/lakeferry/bench/internal/scratch"
	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/internal/source"
)

const roomToDecode = "SET logical_decoding_work_mem = '256MB'"

func isChange(message byte) bool { return message == 'I' || message == 'U' || message == 'D' }

// peekFloor reads all changes after the bookmark with one call of the peek function, and discards them.
func peekFloor(ctx context.Context, job Job) (outcome Outcome, err error) {
	conn, err := scratch.Connect(ctx, job.source)
	if err != nil {
		return outcome, err
	}
	if _, err := conn.Exec(ctx, roomToDecode); err != nil {
		return outcome, err
	}
	w, err := takeOver(ctx, conn.PgConn())
	if err != nil {
		return outcome, err
	}
	defer w.close()
	query := fmt.Sprintf(`SELECT data FROM pg_logical_slot_peek_binary_changes(%[1]s, NULL, NULL,
		'proto_version', '1', 'publication_names', %[1]s, 'binary', 'true')`, pg.Literal(job.Bookmark))
	err = w.send(&pgproto3.Parse{Query: query}, &pgproto3.Bind{ResultFormatCodes: []int16{pgproto3.BinaryFormat}}, &pgproto3.Execute{}, &pgproto3.Sync{})
	if err != nil {
		return outcome, err
	}
	err = w.drain(func(kind byte, body []byte) bool {
		const value = 6 // It follows the number of columns and the length of the first.
		if kind == 'D' && isChange(body[value]) {
			outcome.Rows++
		}
		return true
	})
	return outcome, err
}

// walsenderFloor has the same changes streamed, and discards them. It confirms none, so the slot stays where it is.
func walsenderFloor(ctx context.Context, job Job) (outcome Outcome, err error) {
	src, err := source.New(job.source, time.Minute)
	if err != nil {
		return outcome, err
	}
	session, err := src.ConnectReplication(ctx)
	if err != nil {
		return outcome, err
	}
	if err := session.Exec(ctx, roomToDecode+"; SET wal_sender_timeout = 0").Close(); err != nil {
		return outcome, err
	}
	w, err := takeOver(ctx, session)
	if err != nil {
		return outcome, err
	}
	defer w.close()
	err = w.send(&pgproto3.Query{String: fmt.Sprintf("START_REPLICATION SLOT %s LOGICAL 0/0 (proto_version '1', publication_names %s, binary 'true')",
		pg.Ident(job.Bookmark), pg.Literal(job.Bookmark))})
	if err != nil {
		return outcome, err
	}
	err = w.drain(func(kind byte, body []byte) bool {
		const message = 25 // It follows the type, two positions and a time.
		switch {
		case kind != 'd':
		case body[0] == 'k':
			// The walsender sends a keepalive as soon as it has run out of log.
			return int64(binary.BigEndian.Uint64(body[1:])) < job.Until
		case isChange(body[message]):
			outcome.Rows++
		}
		return true
	})
	return outcome, err
}
