package cdc

import (
	"cmp"
	"context"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/lakeferry/lakeferry/internal/pg"
)

// StreamFeed is the [Feed] of a walsender, which has no end. It decodes the next batch while the consumer works on the
// one before. A batch ends when it is full, when [Reader.Interval] has passed, or when Cut asks for it.
type StreamFeed struct {
	handover handover
	sender   *walsender
	stop     context.CancelFunc
	interval time.Duration
	// due is when Next stops waiting for a full batch.
	due time.Time
}

// walsender is a replication session in streaming mode. One goroutine runs it, and the consumer's sets what it is asked.
type walsender struct {
	conn    *pgconn.PgConn
	decoder *decoder
	stall   time.Duration
	heard   time.Time
	// reported is the confirmed position that the server was last told.
	reported uint64

	// cut is, if not 0, the position from which on the next boundary between transactions ends a batch.
	cut       atomic.Uint64
	confirmed atomic.Uint64
	asOf      atomic.Int64 // in microseconds since 2000
}

// Stream reads the changes after a position over a replication session, until ctx ends or the feed is closed. The
// session is of no other use from then on, and the caller closes it after the feed. A server that says nothing for as
// long as stall, or for a minute if that is 0, is given up.
//
// from counts as confirmed, so all before it must be durable at the consumer. If it is before the slot's position, the
// error is an [ErrUnreadable].
func (r *Reader) Stream(ctx context.Context, replication *pgconn.PgConn, from LSN, stall time.Duration) (*StreamFeed, error) {
	s := &walsender{conn: replication, stall: cmp.Or(stall, time.Minute)}
	s.confirmed.Store(uint64(from))
	s.decoder = newDecoder(r, from, nil)
	if err := s.start(ctx, r, from); err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(ctx)
	f := &StreamFeed{sender: s, stop: stop, interval: r.Interval, due: time.Now().Add(r.Interval)}
	s.decoder.emit = func(batch *Batch) error { return s.hand(ctx, batch, f.handover.batches) }
	f.handover.start(func() error { return s.run(ctx) })
	return f, nil
}

// Next implements [Feed]. A batch that is not full may be empty, and still have an End that is worth confirming.
func (f *StreamFeed) Next(ctx context.Context) (*Batch, error) {
	if f.interval == 0 {
		return f.handover.next(ctx)
	}
	timer := time.AfterFunc(time.Until(f.due), func() {
		if f.sender.cut.CompareAndSwap(0, 1) {
			f.sender.wake()
		}
	})
	defer timer.Stop()
	batch, err := f.handover.next(ctx)
	if err == nil {
		f.due = time.Now().Add(f.interval)
	}
	return batch, err
}

// Cut asks for a batch of the changes so far, as soon as they reach a position. It replaces an earlier request.
func (f *StreamFeed) Cut(atLeast LSN) {
	f.sender.cut.Store(uint64(max(atLeast, 1)))
	f.sender.wake()
}

// Confirm implements [Feed]. The server is told in the background, so a crash may leave the slot at an earlier position.
func (f *StreamFeed) Confirm(_ context.Context, position LSN) error {
	f.sender.confirmed.Store(max(f.sender.confirmed.Load(), uint64(position)))
	f.sender.wake()
	return nil
}

// ReportTime sets what pg_stat_replication shows as reply_time. A consumer can tell there how fresh its data is,
// without a write of its own.
func (f *StreamFeed) ReportTime(asOf time.Time) {
	f.sender.asOf.Store(asOf.Sub(postgresEpoch).Microseconds())
	f.sender.wake()
}

// Close stops the stream, and sends the confirmed position unless the server has it or the stream had failed.
func (f *StreamFeed) Close(context.Context) error {
	f.stop()
	<-f.handover.done
	if s := f.sender; errors.Is(f.handover.err, context.Canceled) && s.confirmed.Load() > s.reported {
		return s.report(true, false)
	}
	return nil
}

// start puts the session into streaming mode.
func (s *walsender) start(ctx context.Context, r *Reader, from LSN) error {
	if err := r.checkPublications(ctx, s.conn); err != nil {
		return err
	}
	// The publications' names must be sent in the encoding that the values are read in.
	query := "SELECT encode(convert_to(" + pg.Literal(r.publicationNames()) + ", current_setting('server_encoding')), 'hex')"
	row, err := pg.Command(ctx, s.conn, query, 1)
	if err != nil {
		return pg.Explain(err, "prepare to read changes")
	}
	// While it decodes, a walsender looks for our messages only after half of its own timeout.
	settings := fmt.Sprintf("%s; SET wal_sender_timeout = %d", r.settings(""), s.stall.Milliseconds())
	if err := r.prepare(ctx, s.conn, settings, from); err != nil {
		return err
	}
	names, err := hex.DecodeString(string(row[0]))
	if err != nil {
		return err
	}
	s.conn.Frontend().Send(&pgproto3.Query{String: fmt.Sprintf(
		"START_REPLICATION SLOT %s LOGICAL %s (proto_version '1', publication_names %s, \"binary\" '%t')",
		pg.Ident(r.Slot.Name), from, pg.Literal(string(names)), s.decoder.binary)})
	err = s.conn.Frontend().Flush()
	for err == nil {
		var message pgproto3.BackendMessage
		message, err = s.conn.ReceiveMessage(ctx)
		switch m := message.(type) {
		case *pgproto3.CopyBothResponse:
			return nil
		case *pgproto3.ErrorResponse:
			err = pgconn.ErrorResponseToPgError(m)
		}
	}
	return explainRead(err)
}

// wake interrupts a read. run sets a new deadline before it looks at what has changed, so it misses nothing.
func (s *walsender) wake() { _ = s.conn.Conn().SetReadDeadline(time.Now()) }

// run reads until ctx ends or an error comes.
func (s *walsender) run(ctx context.Context) error {
	d := s.decoder
	defer func() { d.batch.Release() }()
	defer context.AfterFunc(ctx, s.wake)()
	s.heard = time.Now()
	// It talks past pgconn, which would watch the context anew for each message.
	frontend := s.conn.Frontend()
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
	if err := s.conn.Conn().SetReadDeadline(now.Add(s.pulse())); err != nil {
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
			if !s.decoder.open {
				s.decoder.position = max(s.decoder.position, LSN(binary.BigEndian.Uint64(data[1:])))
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

// hand keeps the connection alive while the consumer works on the batch before.
func (s *walsender) hand(ctx context.Context, batch *Batch, batches chan<- *Batch) error {
	pulse := time.NewTicker(s.pulse())
	defer pulse.Stop()
	for {
		var err error
		select {
		case batches <- batch:
			s.heard = time.Now()
			return nil
		case <-ctx.Done():
			err = ctx.Err()
		case <-pulse.C:
			err = s.report(true, false)
		}
		if err != nil {
			batch.Release()
			return err
		}
	}
}

// report sends a status update.
func (s *walsender) report(withFlushed, askReply bool) error {
	clock := uint64(s.asOf.Load())
	s.reported = 0
	if withFlushed {
		s.reported = s.confirmed.Load()
	}
	data := []byte{'r'}
	for _, field := range []uint64{uint64(s.decoder.position), s.reported, s.reported, clock} {
		data = binary.BigEndian.AppendUint64(data, field)
	}
	data = append(data, 0)
	if askReply {
		data[len(data)-1] = 1
	}
	s.conn.Frontend().Send(&pgproto3.CopyData{Data: data})
	return explainRead(s.conn.Frontend().Flush())
}
