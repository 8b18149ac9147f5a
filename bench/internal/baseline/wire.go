package baseline

import (
	"bufio"
	"context"
	"encoding/binary"
	"net"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
)

// wire reads a session's messages in place. A floor must cost its client next to nothing, and a driver decodes each one.
type wire struct {
	conn   net.Conn
	reader *bufio.Reader
	stop   func() bool
}

// takeOver ends the driver's use of a session.
func takeOver(ctx context.Context, session *pgconn.PgConn) (*wire, error) {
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

// drain reads until the server is ready again or visit returns false. Of a long message, visit gets only the start.
func (w *wire) drain(visit func(kind byte, body []byte) bool) error {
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
