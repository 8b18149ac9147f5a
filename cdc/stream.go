package cdc

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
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

// Stream reads the changes after a position over a replication session, until ctx ends or the feed is closed. The
// session is of no other use from then on, and the caller closes it after the feed. A server that says nothing for as
// long as stall, or for a minute if that is 0, is given up. If the server cannot send a value in binary, the feed goes on
// in text, over a session that it opens by itself.
//
// from counts as confirmed, so all before it must be durable at the consumer. If it is before the slot's position, the
// error is an [ErrUnreadable].
func (r *Reader) Stream(ctx context.Context, replication *pgconn.PgConn, from LSN, stall time.Duration) (*StreamFeed, error) {
	if err := r.checkPublications(ctx, replication); err != nil {
		return nil, err
	}
	f := &StreamFeed{interval: r.Interval, due: time.Now().Add(r.Interval)}
	ctx, f.stop = context.WithCancel(ctx)
	d := newDecoder(r, from, func(batch *Batch) error { return f.handover.hand(ctx, batch) })
	f.sender = newWalsender(r, d, stall)
	f.sender.confirmed.Store(uint64(from))
	if err := f.sender.start(ctx, replication); err != nil {
		f.stop()
		return nil, err
	}
	f.handover.start(func() error {
		defer func() { d.batch.Release() }()
		return f.sender.run(ctx)
	})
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
func (f *StreamFeed) Close(ctx context.Context) error {
	f.stop()
	<-f.handover.done
	defer f.sender.close(ctx)
	if s := f.sender; errors.Is(f.handover.err, context.Canceled) && s.confirmed.Load() > s.reported {
		return s.report(true, false)
	}
	return nil
}
