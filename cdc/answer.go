package cdc

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/internal/source"
)

// question is one call of the peek function. It is asked with COPY, because a replication session takes no prepared
// statement, and no other plain one has a binary answer.
type question struct {
	slot   string
	window Window
	binary bool
	// sharers counts the sessions that share the server's memory for decoding.
	sharers int
}

// ask passes each message of the answer to take. After an error of take it reads what is left, which keeps the session
// and with it its locks. The peek function fails before its first message or not at all.
func (r *Reader) ask(ctx context.Context, conn *pgconn.PgConn, q question, take func([]byte) error) error {
	if err := prepare(ctx, conn, "BEGIN; "+r.settings(true, q.sharers), q.slot, q.window.From); err != nil {
		_ = source.Rollback(ctx, conn) // the first error says more
		return err
	}
	a := &answer{take: take}
	answered := source.ExpectRows(conn)
	// The names go as bytes, because text would be taken to be in the client encoding that was just set.
	_, readErr := conn.CopyTo(ctx, a, fmt.Sprintf(`
		COPY (SELECT data FROM pg_logical_slot_peek_binary_changes(%s, '%s', NULL,
			'proto_version', '1', 'publication_names', convert_from(decode('%x', 'hex'), 'UTF8'), 'binary', '%t'))
		TO STDOUT (FORMAT binary)`, pg.Literal(q.slot), q.window.To, r.publicationNames(), q.binary))
	answered()
	endErr := source.Rollback(ctx, conn)
	if errors.Is(a.err, errWindowEnd) {
		a.err = nil
	}
	return cmp.Or(a.err, explainRead(cmp.Or(readErr, endErr)))
}

// answer takes the rows of a binary COPY of one column. Postgres sends each in a message of its own.
type answer struct {
	take func([]byte) error
	err  error
}

// copyHeader comes before the first row: a signature, no flags and no extension.
var copyHeader = []byte("PGCOPY\n\xff\r\n\x00\x00\x00\x00\x00\x00\x00\x00\x00")

func (a *answer) Write(row []byte) (int, error) {
	// The count of columns and the value's length come before it. The last row has only a count.
	const value = 6
	fields := bytes.TrimPrefix(row, copyHeader)
	if a.err == nil && len(fields) > value {
		a.err = a.take(fields[value:])
	}
	return len(row), nil
}
