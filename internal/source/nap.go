package source

import (
	"context"
	"crypto/tls"
	"net"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

const (
	// A walsender makes a system call for each message, and runs twice as fast if it need not wake its reader each time.
	streamNap = 2 * time.Millisecond
	// A query sends 8 kB at a time, and being woken for them takes longer than decoding them.
	rowsNap = time.Millisecond
	// briskBytes is a read that is worth its system call. A sender that fills those must not be kept waiting.
	briskBytes = 64 << 10
)

// napping waits a moment before it reads a socket in which the last read has found little. It lies beneath TLS, which
// hands on one record at a time however many have arrived.
type napping struct {
	net.Conn
	nap     atomic.Int64 // a time.Duration
	drained bool
	// received counts the bytes of all of a Source's sockets.
	received *atomic.Int64
}

func (s *Source) dialNapping(dial pgconn.DialFunc) pgconn.DialFunc {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return &napping{Conn: conn, received: &s.received}, nil
	}
}

// ExpectStream has a session on which changes are about to be streamed read them in fewer and larger pieces.
func ExpectStream(conn *pgconn.PgConn) { setNap(conn.Conn(), streamNap) }

// ExpectRows does so for a long answer, until done is called. A short one would only come later.
func ExpectRows(conn *pgconn.PgConn) (done func()) {
	setNap(conn.Conn(), rowsNap)
	return func() { setNap(conn.Conn(), 0) }
}

// setNap does nothing to a connection that dialNapping has not made.
func setNap(conn net.Conn, nap time.Duration) {
	switch c := conn.(type) {
	case *tls.Conn:
		setNap(c.NetConn(), nap)
	case *napping:
		c.nap.Store(int64(nap))
	}
}

func (c *napping) Read(p []byte) (int, error) {
	if c.drained {
		time.Sleep(time.Duration(c.nap.Load()))
	}
	n, err := c.Conn.Read(p)
	c.received.Add(int64(n))
	c.drained = n < min(len(p), briskBytes) && err == nil
	return n, err
}
