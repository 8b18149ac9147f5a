package source

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/lakeferry/lakeferry/arrowconv"
	"github.com/lakeferry/lakeferry/internal/pg"
)

// bufferKey finds a session's link.buffer among its custom data.
const bufferKey = "lakeferry.buffer"

// copyLabel tells those who watch the server what the long query is for.
const copyLabel = "/* COPY (by lakeferry) */ "

// request is a query whose rows are copied, in a transaction.
//
// Its rows have the form of a binary COPY's. But unlike COPY a plain query can send each column in the form that is
// cheaper, which spares the server up to a third of its time.
type request struct {
	// before holds the statements that prepare the session.
	before, query string
	formats       []int16
	// encoding is the client_encoding for the rows.
	encoding string
}

// The stages of a request. Each but the last ends with a ReadyForQuery.
const (
	preparing = iota
	selecting
	pinningPath
	complete
)

func (q request) send(frontend *pgproto3.Frontend) error {
	const portal = "lakeferry_rows"
	frontend.Send(&pgproto3.Query{String: q.before})
	// The query's text is UTF-8, so it is bound before the encoding changes.
	frontend.Send(&pgproto3.Parse{Query: copyLabel + q.query})
	frontend.Send(&pgproto3.Bind{DestinationPortal: portal, ResultFormatCodes: q.formats})
	frontend.Send(&pgproto3.Parse{Query: "SET LOCAL client_encoding = " + pg.Literal(q.encoding)})
	frontend.Send(&pgproto3.Bind{})
	frontend.Send(&pgproto3.Execute{})
	frontend.Send(&pgproto3.Execute{Portal: portal})
	frontend.Send(&pgproto3.Close{ObjectType: 'P', Name: portal})
	frontend.Send(&pgproto3.Sync{})
	frontend.Send(&pgproto3.Query{String: pinPath})
	return frontend.Flush()
}

// run talks to the server past pgconn, which would copy each row and take it apart. It closes conn after an error.
func (q request) run(ctx context.Context, conn *pgconn.PgConn, read func(*Rows) error) error {
	buffer, ok := conn.CustomData()[bufferKey].(*bufio.Reader)
	if !ok {
		return errors.New("rows can be copied only through a session of a Source")
	}
	stop := context.AfterFunc(ctx, func() { _ = conn.Conn().SetDeadline(time.Now()) })
	rows := &Rows{from: buffer, conn: conn.Conn()}
	err := drain(conn.Frontend())
	if err == nil {
		err = q.send(conn.Frontend())
	}
	if err == nil {
		err = read(rows)
	}
	setNap(rows.conn, 0)
	if !stop() {
		err = ctx.Err()
	}
	if err == nil && rows.stage != complete {
		err = errors.New("the rows of a copy were not read to their end")
	}
	if err != nil {
		Close(ctx, conn)
	}
	return err
}

// drain takes the messages that the server has sent unasked and pgconn has begun to read.
func drain(frontend *pgproto3.Frontend) error {
	for frontend.ReadBufferLen() > 0 {
		message, err := frontend.Receive()
		if err != nil {
			return err
		}
		if refusal, ok := message.(*pgproto3.ErrorResponse); ok {
			return pgconn.ErrorResponseToPgError(refusal)
		}
	}
	return nil
}

// Rows is an arrowconv.RowBuffer that pulls the rows of a request off the socket. They stay in the session's buffer.
type Rows struct {
	from  *bufio.Reader
	conn  net.Conn
	stage int
	// large holds a message for which the buffer is too small.
	large []byte
	// Count and Bytes say how much has been read.
	Count, Bytes int64
	// Progress, if it is set, is called after every few thousand rows.
	Progress func()
}

const (
	progressRows = 1 << 12
	// headerBytes is the size of a message's type and length. The length counts itself.
	headerBytes = 5
	// cachedBytes limits the rows that are decoded together to what the CPU has close at hand.
	cachedBytes = 64 << 10
	// patientBytes is the size from which a result is worth naps, which delay its end.
	patientBytes = 1 << 20
)

// Next returns the next row, which is valid until the next call. It returns nil once the server has confirmed that
// there are no more.
func (r *Rows) Next() ([]byte, error) {
	for r.stage != complete {
		kind, body, err := r.receive()
		if errors.Is(err, io.EOF) {
			err = io.ErrUnexpectedEOF
		}
		switch {
		case err != nil:
			return nil, err
		case kind == 'D' && r.stage == selecting:
			r.count(1, len(body))
			return body, nil
		case kind == 'Z':
			r.stage++
			setNap(r.conn, 0)
		case kind == 'E':
			var refusal pgproto3.ErrorResponse
			if err := refusal.Decode(body); err != nil {
				return nil, err
			}
			return nil, pgconn.ErrorResponseToPgError(&refusal)
		}
	}
	return nil, nil
}

// Buffered takes the rows that have arrived whole, up to the first other message.
func (r *Rows) Buffered(spans []arrowconv.Span) (bytes []byte, rows int) {
	if r.stage != selecting {
		return nil, 0
	}
	bytes, _ = r.from.Peek(min(r.from.Buffered(), cachedBytes))
	at := 0
	for ; rows < len(spans) && at+headerBytes <= len(bytes) && bytes[at] == 'D'; rows++ {
		end := at + 1 + int(binary.BigEndian.Uint32(bytes[at+1:at+headerBytes]))
		if end > len(bytes) || end < at+headerBytes {
			break
		}
		spans[rows] = arrowconv.Span{Start: uint32(at + headerBytes), End: uint32(end)}
		at = end
	}
	_, _ = r.from.Discard(at)
	r.count(rows, at-rows*headerBytes)
	return bytes, rows
}

func (r *Rows) count(rows, bytes int) {
	if r.Bytes < patientBytes && r.Bytes+int64(bytes) >= patientBytes {
		setNap(r.conn, rowsNap)
	}
	r.Bytes += int64(bytes)
	r.Count += int64(rows)
	if r.Count%progressRows < int64(rows) && r.Progress != nil {
		r.Progress()
	}
}

// receive returns the next message, whose body is valid until the next read.
func (r *Rows) receive() (kind byte, body []byte, err error) {
	header, err := r.from.Peek(headerBytes)
	if err != nil {
		return 0, nil, err
	}
	size := 1 + int(int32(binary.BigEndian.Uint32(header[1:])))
	if size < headerBytes {
		return 0, nil, errors.New("a message of the server has an invalid length")
	}
	var message []byte
	if size <= r.from.Size() {
		message, err = r.from.Peek(size)
		_, _ = r.from.Discard(len(message))
	} else {
		r.large = slices.Grow(r.large[:0], size)
		message = r.large[:size]
		_, err = io.ReadFull(r.from, message)
	}
	if err != nil {
		return 0, nil, err
	}
	return message[0], message[headerBytes:], nil
}
