package source

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"golang.org/x/time/rate"

	"github.com/lakeferry/lakeferry/internal/pg"
)

// Limits bounds what a source's sessions may take. A zero field is no limit.
type Limits struct {
	// Silence is how long a session waits for an answer before it asks whether the server is still at work on it.
	Silence time.Duration
	// Rate is the bytes per second that all sessions together may read.
	Rate int64
}

// Limit applies to the sessions that are opened afterwards.
func (s *Source) Limit(limits Limits) {
	s.silence = limits.Silence
	if s.silence > 0 {
		s.address.Config.ConnectTimeout = min(s.address.Config.ConnectTimeout, s.silence)
	}
	if limits.Rate > 0 {
		// A read is small enough to be paid for in a moment, because that wait cannot be cancelled.
		s.limiter = rate.NewLimiter(rate.Limit(limits.Rate), int(max(1, min(limits.Rate/50, readBytes))))
	}
}

// link is the way from the server to one session.
//
// A query may rightly say nothing for an hour, and TCP keepalives are answered by a frozen proxy or server too. So a
// read that has waited long asks the server, on a new connection, whether that session is still working.
type link struct {
	source *Source
	from   io.Reader
	// buffer reads from the link, for pgconn and for Rows.
	buffer *bufio.Reader
	conn   atomic.Pointer[pgconn.PgConn] // nil while it is being made
	// backend is the pid of the session's process. Until the server has named it, it is the one from the login.
	backend atomic.Uint32
	alarm   *time.Timer
	// reads is odd while a read is waiting.
	reads   atomic.Uint64
	stalled atomic.Bool
}

func (l *link) Read(p []byte) (int, error) {
	limiter := l.source.limiter
	if limiter != nil {
		p = p[:min(len(p), limiter.Burst())]
	}
	l.reads.Add(1)
	if l.alarm != nil {
		l.alarm.Reset(l.source.silence)
	}
	n, err := l.from.Read(p)
	l.reads.Add(1)
	if l.alarm != nil {
		l.alarm.Stop()
	}
	if err != nil && l.stalled.Load() {
		return n, pg.ErrSilent
	}
	if limiter != nil && n > 0 {
		time.Sleep(limiter.ReserveN(time.Now(), n).Delay())
	}
	return n, err
}

// watch starts to look out for silence on a session that nobody is using yet.
func (l *link) watch(conn *pgconn.PgConn) {
	if l.source.silence > 0 {
		l.conn.Store(conn)
		l.backend.Store(conn.PID())
		l.alarm = time.AfterFunc(time.Hour, l.check)
		l.alarm.Stop()
	}
}

func (l *link) check() {
	read := l.reads.Load()
	conn := l.conn.Load()
	if read%2 == 0 {
		return
	}
	if l.source.working(l.backend.Load()) {
		if l.reads.Load() == read {
			l.alarm.Reset(l.source.silence)
		}
		return
	}
	time.Sleep(min(l.source.silence/2, time.Second)) // the answer may just be on its way
	if l.reads.Load() == read {
		l.stalled.Store(true)
		_ = conn.Conn().Close()
	}
}

// working reports whether the server has a session that is waiting for something other than its client.
func (s *Source) working(pid uint32) bool {
	ctx, cancel := context.WithTimeout(context.Background(), min(s.silence, 15*time.Second))
	defer cancel()
	conn, err := s.connectBare(ctx)
	if err != nil {
		return pg.Code(err) == pg.TooManyConnections
	}
	defer Close(ctx, conn)
	_, err = pg.Command(ctx, conn, fmt.Sprintf(`
		SELECT 1 FROM pg_catalog.pg_stat_activity WHERE pid OPERATOR(pg_catalog.=) %d
			AND coalesce(wait_event, '') OPERATOR(pg_catalog.<>) ALL ('{ClientRead,ClientWrite}')`, pid), 1)
	return err == nil
}
