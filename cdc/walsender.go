package cdc

import (
	"cmp"
	"context"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/internal/source"
)

// walsender is a replication session in streaming mode. One goroutine runs it, and the consumer's sets what it is asked.
type walsender struct {
	reader  *Reader
	decoder *decoder
	conn    atomic.Pointer[pgconn.PgConn]
	// dialed is the session that the walsender has opened by itself, or nil.
	dialed *pgconn.PgConn
	stall  time.Duration
	heard  time.Time
	// reported is the confirmed position that the server was last told.
	reported uint64

	// cut is, if not 0, the position from which on the next boundary between transactions ends a batch.
	cut       atomic.Uint64
	confirmed atomic.Uint64
	asOf      atomic.Int64 // in microseconds since 2000
}

func newWalsender(r *Reader, d *decoder, stall time.Duration) *walsender {
	return &walsender{reader: r, decoder: d, stall: cmp.Or(stall, time.Minute)}
}

// dial starts on a new session, which close ends.
func (s *walsender) dial(ctx context.Context) error {
	s.close(ctx)
	conn, err := s.reader.connect(ctx)
	if err != nil {
		return err
	}
	s.dialed = conn
	if err := s.reader.Slot.awaitRelease(ctx, conn); err != nil {
		return err
	}
	return s.start(ctx, conn)
}

func (s *walsender) close(ctx context.Context) {
	if s.dialed != nil {
		source.Close(ctx, s.dialed)
		s.dialed = nil
	}
}

// start has a session send the transactions after the decoder's position.
func (s *walsender) start(ctx context.Context, conn *pgconn.PgConn) error {
	r := s.reader
	from := s.decoder.position
	// The publications' names must be sent in the encoding that the values are read in.
	query := "SELECT encode(convert_to(" + pg.Literal(r.publicationNames()) + ", current_setting('server_encoding')), 'hex')"
	row, err := pg.Command(ctx, conn, query, 1)
	if err != nil {
		return pg.Explain(err, "prepare to read changes")
	}
	// While it decodes, a walsender looks for our messages only after half of its own timeout.
	settings := fmt.Sprintf("%s; SET wal_sender_timeout = %d", r.settings(false, 1), s.stall.Milliseconds())
	if err := prepare(ctx, conn, settings, r.Slot.Name, from); err != nil {
		return err
	}
	names, err := hex.DecodeString(string(row[0]))
	if err != nil {
		return err
	}
	conn.Frontend().Send(&pgproto3.Query{String: fmt.Sprintf(
		"START_REPLICATION SLOT %s LOGICAL %s (proto_version '1', publication_names %s, \"binary\" '%t')",
		pg.Ident(r.Slot.Name), from, pg.Literal(string(names)), s.decoder.binary)})
	err = conn.Frontend().Flush()
	for err == nil {
		var message pgproto3.BackendMessage
		message, err = conn.ReceiveMessage(ctx)
		switch m := message.(type) {
		case *pgproto3.CopyBothResponse:
			source.ExpectStream(conn)
			s.conn.Store(conn)
			return nil
		case *pgproto3.ErrorResponse:
			err = pgconn.ErrorResponseToPgError(m)
		}
	}
	return explainRead(err)
}

// wake interrupts a read. read sets a new deadline before it looks at what has changed, so it misses nothing.
func (s *walsender) wake() { _ = s.conn.Load().Conn().SetReadDeadline(time.Now()) }

// run reads until ctx ends, the decoder's window has ended, or an error comes.
func (s *walsender) run(ctx context.Context) error {
	d := s.decoder
	emit := d.emit
	d.emit = func(batch *Batch) error {
		defer s.keepAlive()()
		return emit(batch)
	}
	defer func() { d.emit = emit }()
	defer context.AfterFunc(ctx, s.wake)()
	err := s.read(ctx)
	if !d.lacksBinary(err) {
		return err
	}
	if err := s.restartInText(ctx); err != nil {
		return err
	}
	return s.read(ctx)
}

// restartInText has the transaction that has failed sent again, and the decoder skips the changes that it has taken.
// That takes a new session, for the reason that [Slot.CanPeek] gives.
func (s *walsender) restartInText(ctx context.Context) error {
	d := s.decoder
	// A batch holds one format.
	d.overflow = true
	if err := d.flush(0); err != nil {
		return err
	}
	d.useText()
	return s.dial(ctx)
}

func (s *walsender) read(ctx context.Context) error {
	d := s.decoder
	s.heard = time.Now()
	// It talks past pgconn, which would watch the context anew for each message.
	frontend := s.conn.Load().Frontend()
	heard := false
	err := s.attend(ctx, false)
	for err == nil {
		if cut := s.cut.Load(); cut != 0 && !d.open && d.position >= LSN(cut) && s.cut.CompareAndSwap(cut, 0) {
			if err := d.flush(d.position); err != nil {
				return err
			}
		}
		var message pgproto3.BackendMessage
		message, err = frontend.Receive()
		switch {
		case err == nil:
			heard = true
			err = s.receive(message)
		case errors.Is(err, os.ErrDeadlineExceeded):
			err = s.attend(ctx, heard)
			heard = false
		default:
			err = explainRead(err)
		}
	}
	return err
}

// attend does what is due between reads, and sets the time for its next call.
func (s *walsender) attend(ctx context.Context, heard bool) error {
	now := time.Now()
	if heard {
		s.heard = now
	}
	if err := s.conn.Load().Conn().SetReadDeadline(now.Add(s.pulse())); err != nil {
		return explainRead(err)
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if now.Sub(s.heard) > s.stall {
		return pg.Lost(pg.ErrSilent, "read changes")
	}
	// The answer brings the walsender's position, which moves also when there is nothing to send.
	return s.report(true, true)
}

func (s *walsender) pulse() time.Duration { return min(s.stall/5, 5*time.Second) }

func (s *walsender) receive(message pgproto3.BackendMessage) error {
	const dataHeader, keepaliveSize = 25, 18
	switch m := message.(type) {
	case *pgproto3.CopyData:
		switch data := m.Data; {
		case len(data) > dataHeader && data[0] == 'w':
			return s.decoder.decode(data[dataHeader:])
		case len(data) == keepaliveSize && data[0] == 'k':
			if err := s.decoder.pass(LSN(binary.BigEndian.Uint64(data[1:]))); err != nil {
				return err
			}
			if data[17] != 0 {
				// A server that shuts down waits until we have flushed all that it sent, or, if we name no flushed
				// position, until we have received it.
				return s.report(false, false)
			}
			return nil
		}
		return errors.New("the walsender sent a message of an unknown form")
	case *pgproto3.ErrorResponse:
		return explainRead(pgconn.ErrorResponseToPgError(m))
	case *pgproto3.CopyDone, *pgproto3.CommandComplete:
		return pg.Lost(errors.New("the server has ended the stream"), "read changes")
	}
	return nil
}

// keepAlive sends status updates while the consumer works on a batch, until the result is called.
func (s *walsender) keepAlive() (stop func()) {
	stopped := make(chan struct{})
	var pulsing sync.WaitGroup
	pulsing.Go(func() {
		for {
			select {
			case <-stopped:
				return
			case <-time.After(s.pulse()):
				_ = s.report(true, false) // the next read meets the same failure
			}
		}
	})
	return func() {
		close(stopped)
		pulsing.Wait()
		s.heard = time.Now()
	}
}

// report sends a status update.
func (s *walsender) report(withFlushed, askReply bool) error {
	s.reported = 0
	if withFlushed {
		s.reported = s.confirmed.Load()
	}
	s.conn.Load().Frontend().Send(statusUpdate(s.decoder.position, LSN(s.reported), s.asOf.Load(), askReply))
	return explainRead(s.conn.Load().Frontend().Flush())
}
