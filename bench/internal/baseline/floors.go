package baseline

import (
	"bufio"
	"context"
	"encoding/binary"
	"fmt"
	"net"
	"sync/atomic"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
	"golang.org/x/sync/errgroup"

	"github.com/lakeferry/lakeferry/arrowconv"
	"github.com/lakeferry/lakeferry/bench/internal/scratch"
	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/internal/source"
)

// copyFloor reads every table on parallel streams, and discards it.
func copyFloor(ctx context.Context, job Job) (Outcome, error) {
	reads, err := planReads(ctx, job)
	if err != nil {
		return Outcome{}, err
	}
	queue := make(chan read, len(reads))
	for _, r := range reads {
		queue <- r
	}
	close(queue)

	var rows atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	for range job.Workers {
		group.Go(func() error { return discardRows(ctx, job, queue, &rows) })
	}
	err = group.Wait()
	return Outcome{Rows: rows.Load()}, err
}

// read is the query for one range, and the form of each of its columns.
type read struct {
	query   string
	formats []int16
}

// planReads gives each worker an equal part of each large table, and asks for the forms that cost the server least.
// A binary COPY would be no floor: in a new session, glibc can return a wide row's buffers to the kernel after each row.
func planReads(ctx context.Context, job Job) (reads []read, err error) {
	conn, err := scratch.Connect(ctx, job.source)
	if err != nil {
		return nil, err
	}
	defer source.Close(ctx, conn.PgConn())
	tables, err := scratch.Describe(ctx, conn, job.Schema)
	if err != nil {
		return nil, err
	}
	var relations []source.Relation
	for _, t := range tables {
		relations = append(relations, source.Relation{OID: t.OID, Schema: job.Schema, Name: t.Name})
	}
	sizes, err := source.Sizes(ctx, conn, relations)
	for i, size := range sizes {
		formats := make([]int16, len(tables[i].Columns))
		for j, column := range tables[i].Columns {
			c := arrowconv.ColumnOf(column.Name, column.TypeOID, column.Modifier)
			if column.Vector || c.Binary && !source.CheaperAsText(c.Type) {
				formats[j] = pgproto3.BinaryFormat
			}
		}
		for _, part := range source.Split(relations[i], size, 0, job.Workers, size.Bytes+1) {
			reads = append(reads, read{"SELECT * FROM " + part.Where(""), formats})
		}
	}
	return reads, err
}

func discardRows(ctx context.Context, job Job, queue <-chan read, rows *atomic.Int64) error {
	conn, err := scratch.Connect(ctx, job.source)
	if err != nil {
		return err
	}
	w, err := takeOver(ctx, conn.PgConn(), "SET enable_seqscan = off")
	if err != nil {
		return err
	}
	defer w.close()
	count := func(kind byte, body []byte) bool {
		if kind == 'C' {
			rows.Add(pgconn.NewCommandTag(string(body[:len(body)-1])).RowsAffected())
		}
		return true
	}
	for r := range queue {
		if err := w.ask(count, query(r.query, r.formats...)...); err != nil {
			return err
		}
	}
	return nil
}

func query(text string, formats ...int16) []pgproto3.FrontendMessage {
	return []pgproto3.FrontendMessage{
		&pgproto3.Parse{Query: text}, &pgproto3.Bind{ResultFormatCodes: formats}, &pgproto3.Execute{}, &pgproto3.Sync{},
	}
}

var roomToDecode = source.RoomToDecode(false, 1)

func isChange(message byte) bool { return message == 'I' || message == 'U' || message == 'D' }

// peekFloor reads all changes after the bookmark with one call of the peek function, and discards them.
func peekFloor(ctx context.Context, job Job) (outcome Outcome, err error) {
	conn, err := scratch.Connect(ctx, job.source)
	if err != nil {
		return outcome, err
	}
	w, err := takeOver(ctx, conn.PgConn(), roomToDecode)
	if err != nil {
		return outcome, err
	}
	defer w.close()
	peek := fmt.Sprintf(`SELECT data FROM pg_logical_slot_peek_binary_changes(%s, NULL, NULL,
		'proto_version', '1', 'publication_names', %s, 'binary', 'true')`, pg.Literal(job.Slot), pg.Literal(job.Publication))
	err = w.ask(func(kind byte, body []byte) bool {
		const value = 6 // It follows the number of columns and the length of the first.
		if kind == 'D' && isChange(body[value]) {
			outcome.Rows++
		}
		return true
	}, query(peek, pgproto3.BinaryFormat)...)
	return outcome, err
}

// walsenderFloor has the same changes streamed, and discards them. It confirms none, so the slot stays where it is.
func walsenderFloor(ctx context.Context, job Job) (outcome Outcome, err error) {
	session, err := scratch.ConnectReplication(ctx, job.source)
	if err != nil {
		return outcome, err
	}
	source.ExpectStream(session)
	w, err := takeOver(ctx, session, roomToDecode, "SET wal_sender_timeout = 0")
	if err != nil {
		return outcome, err
	}
	defer w.close()
	start := fmt.Sprintf("START_REPLICATION SLOT %s LOGICAL 0/0 (proto_version '1', publication_names %s, binary 'true')",
		pg.Ident(job.Slot), pg.Literal(job.Publication))
	err = w.ask(func(kind byte, body []byte) bool {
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
	}, &pgproto3.Query{String: start})
	return outcome, err
}

// wire reads a session's messages in place. A floor must cost its client next to nothing, and a driver decodes each one.
type wire struct {
	conn   net.Conn
	reader *bufio.Reader
	stop   func() bool
}

// takeOver ends the driver's use of a session, after the statements that set it up.
func takeOver(ctx context.Context, session *pgconn.PgConn, setup ...string) (*wire, error) {
	for _, statement := range setup {
		if err := session.Exec(ctx, statement).Close(); err != nil {
			return nil, err
		}
	}
	if err := session.SyncConn(ctx); err != nil {
		return nil, err
	}
	taken, err := session.Hijack()
	if err != nil {
		return nil, err
	}
	w := &wire{conn: taken.Conn, reader: bufio.NewReaderSize(taken.Conn, 256<<10)}
	w.stop = context.AfterFunc(ctx, func() { _ = w.conn.Close() })
	return w, nil
}

func (w *wire) close() {
	w.stop()
	_ = w.send(&pgproto3.Terminate{}) // It only spares the server's log a complaint.
	_ = w.conn.Close()
}

func (w *wire) send(messages ...pgproto3.FrontendMessage) (err error) {
	var out []byte
	for _, message := range messages {
		if out, err = message.Encode(out); err != nil {
			return err
		}
	}
	_, err = w.conn.Write(out)
	return err
}

// ask sends a request, and reads until the server is ready again or visit returns false. Of a long message, visit gets
// only the start.
func (w *wire) ask(visit func(kind byte, body []byte) bool, request ...pgproto3.FrontendMessage) error {
	if err := w.send(request...); err != nil {
		return err
	}
	const headerSize = 5
	for {
		header, err := w.reader.Peek(headerSize)
		if err != nil {
			return err
		}
		kind := header[0]
		size := 1 + int(binary.BigEndian.Uint32(header[1:]))
		message, err := w.reader.Peek(max(min(size, 4096), headerSize))
		if err != nil {
			return err
		}
		if kind == 'E' {
			var failure pgproto3.ErrorResponse
			if err := failure.Decode(message[headerSize:]); err != nil {
				return err
			}
			return pgconn.ErrorResponseToPgError(&failure)
		}
		more := kind != 'Z' && visit(kind, message[headerSize:])
		if _, err := w.reader.Discard(size); err != nil || !more {
			return err
		}
	}
}
