package cdc

import (
	"context"
	"time"
)

// Window is a stretch of the log. [Slot.Pending] returns the one that holds all changes so far.
type Window struct {
	// From is the consumer's position. One before the slot's is an [ErrUnreadable], because the changes between are gone.
	// To must not be after the end of the flushed log.
	From, To LSN
	// Marked says that To comes from [Slot.Mark]. A log that ends before it is then an error.
	Marked bool
}

// PeekFeed is the [Feed] of one window, read over an ordinary session.
type PeekFeed struct {
	handover handover
	read     windowRead
	// stop ends the decoding at its next batch.
	stop      context.CancelFunc
	confirmed LSN
	took      time.Duration
}

// Peek reads the transactions that commit in a window. The last batch, which may be empty, ends at w.To or just after.
// The slot's connection is busy until the feed has ended or is closed, and breaks if ctx ends before that.
//
// The next batch is decoded while the consumer works on the one before.
//
// Postgres decodes the whole window before it sends the first change, and keeps the result in a temporary file
// meanwhile. Each call decodes again from the slot's restart_lsn. So windows should be bounded, and few. If
// temp_file_limit or the disk has no room for that file, or a value cannot be sent in binary, the feed reads the window
// over a replication session instead.
func (r *Reader) Peek(ctx context.Context, w Window) *PeekFeed {
	// Cancelling the query would end the session, and with it its locks and temporary slots.
	handing, stop := context.WithCancel(ctx)
	f := &PeekFeed{stop: stop}
	reached := false
	d := newDecoder(r, w.From, func(batch *Batch) error {
		reached = batch.End != 0 && batch.End >= w.To
		return f.handover.hand(handing, batch)
	})
	f.read = windowRead{reader: r, window: w, decoder: d}
	f.handover.start(func() error {
		defer func() { d.batch.Release() }()
		defer func(began time.Time) { f.took = time.Since(began) }(time.Now())
		err := r.checkWindow(ctx, w)
		if err == nil {
			err = f.read.run(ctx)
		}
		if err != nil || reached {
			return err
		}
		return d.flush(max(d.position, w.To))
	})
	return f
}

// Next implements [Feed].
func (f *PeekFeed) Next(ctx context.Context) (*Batch, error) { return f.handover.next(ctx) }

// Confirm notes the position for Close, because the slot cannot move while it is read.
func (f *PeekFeed) Confirm(_ context.Context, position LSN) error {
	f.confirmed = max(f.confirmed, position)
	return nil
}

// Close frees the slot's connection, and advances the slot to the confirmed position if there is one.
func (f *PeekFeed) Close(ctx context.Context) error {
	f.stop()
	<-f.handover.done
	position := f.confirmed
	if position == 0 {
		return nil
	}
	f.confirmed = 0
	return f.read.reader.Advance(ctx, position)
}

// Stretch says, once the feed is closed, what its window has cost. Spilled and Skipped are not measured.
func (f *PeekFeed) Stretch() Stretch {
	return Stretch{Window: f.read.window, Sent: f.read.decoder.received, Took: f.took, Overflowed: f.read.overflowed}
}

// LastBefore returns the latest transaction between the slot's position and another that changed a published table.
func (r *Reader) LastBefore(ctx context.Context, position LSN) (Commit, error) {
	status, err := r.Slot.Status(ctx)
	if err != nil {
		return Commit{}, err
	}
	bare := *r
	bare.Tables = nil
	// Without tables no batch fills up, so none is emitted.
	read := windowRead{reader: &bare, window: Window{From: status.Confirmed, To: position}, decoder: newDecoder(&bare, status.Confirmed, nil)}
	err = read.run(ctx)
	return read.decoder.last, err
}
