package source

import (
	"bytes"
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
)

// copyHeader starts a binary COPY: a signature, no flags and no extension.
const copyHeader = "PGCOPY\n\xff\r\n\x00" + "\x00\x00\x00\x00" + "\x00\x00\x00\x00"

// Rows is an arrowconv.RowSource that pulls the tuples of a binary COPY off the socket. Postgres sends each in a message of its own.
type Rows struct {
	frontend *pgproto3.Frontend
	started  bool
	complete bool
	// Count and Bytes say how much has been read.
	Count, Bytes int64
	// Progress, if it is set, is called after every few thousand rows.
	Progress func()
}

const progressRows = 1 << 12

// copyOut talks to the server past pgconn, whose CopyTo pushes rows where a reader must pull them.
func copyOut(ctx context.Context, conn *pgconn.PgConn, statement string, read func(*Rows) error) error {
	stop := context.AfterFunc(ctx, func() { _ = conn.Conn().SetDeadline(time.Now()) })
	rows := &Rows{frontend: conn.Frontend()}
	rows.frontend.Send(&pgproto3.Query{String: statement})
	err := rows.frontend.Flush()
	if err == nil {
		err = read(rows)
	}
	if !stop() {
		err = ctx.Err()
	}
	if err == nil && !rows.complete {
		err = errors.New("the rows of a COPY were not read to their end")
	}
	if err != nil {
		Close(ctx, conn)
	}
	return err
}

// Next returns the next tuple, which is valid until the next call. It returns nil once the server has confirmed that
// there are no more.
func (r *Rows) Next() ([]byte, error) {
	for !r.complete {
		message, err := r.frontend.Receive()
		if err != nil {
			return nil, err
		}
		switch m := message.(type) {
		case *pgproto3.CopyData:
			row := m.Data
			if !r.started {
				row, r.started = bytes.CutPrefix(row, []byte(copyHeader))
				if !r.started {
					return nil, errors.New("a binary COPY has an unknown header")
				}
			}
			if len(row) > 0 && string(row) != "\xff\xff" { // the trailer
				r.Count++
				r.Bytes += int64(len(row))
				if r.Count%progressRows == 0 && r.Progress != nil {
					r.Progress()
				}
				return row, nil
			}
		case *pgproto3.ErrorResponse:
			return nil, pgconn.ErrorResponseToPgError(m)
		case *pgproto3.ReadyForQuery:
			r.complete = true
		}
	}
	return nil, nil
}
