package cdc

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

// Cutter divides a window into stretches for a [ForkFeed], which calls it from one goroutine of its own.
type Cutter interface {
	// Decoders says how many stretches Postgres may decode at once from now on. It is at least 1.
	Decoders() int
	// Cut returns the end of the stretch that starts at a position. Any position after that will do.
	Cut(from LSN) LSN
	// Note is told of each stretch that has been read, in order.
	Note(Stretch)
}

// Stretch says what a part of a window has cost.
type Stretch struct {
	Window
	// Sent counts the bytes of its changes, and Spilled those that Postgres has put on disk while it decoded them.
	Sent, Spilled int64
	// Skipped counts the bytes of log before From that Postgres had to read again.
	Skipped int64
	Took    time.Duration
	// Overflowed is set if the server had no room for the stretch. It then decoded a part of it twice, which a smaller
	// stretch avoids unless a single transaction is too large.
	Overflowed bool
}

// ForkFeed is the [Feed] of one window whose stretches are decoded by temporary copies of the slot, several at once.
// A transaction belongs to the stretch in which it commits, and the stretches are read in order, so the feed has the same
// changes as a [PeekFeed]. A batch ends with each stretch.
type ForkFeed struct {
	handover handover
	stop     context.CancelFunc
	reader   *Reader
	window   Window
	cutter   Cutter
	forks    *Forks

	// slot is held while the reader's own slot and its session are in use.
	slot  sync.Mutex
	moves errgroup.Group
}

// PeekInForks reads the transactions that commit in a window, like [Reader.Peek]. Each decoder takes a replication
// session and a temporary slot; a single decoder takes two of each. They share the memory that one would get. The slot's
// own connection, and forks, are busy until the feed is closed.
//
// The slot need not move between stretches, so a consumer can commit as seldom as it likes.
func (r *Reader) PeekInForks(ctx context.Context, w Window, cutter Cutter, forks *Forks) *ForkFeed {
	f := &ForkFeed{reader: r, window: w, cutter: cutter, forks: forks}
	reading, stop := context.WithCancel(ctx)
	f.stop = stop
	d := newDecoder(r, w.From, func(batch *Batch) error { return f.handover.hand(reading, batch) })
	f.handover.start(func() error {
		defer func() { d.batch.Release() }()
		defer forks.close(ctx)
		if err := forks.Adopt(ctx, r, w); err != nil {
			return err
		}
		if err := r.checkWindow(ctx, w); err != nil {
			return err
		}
		return f.run(ctx, reading, d)
	})
	return f
}

// run uses ctx on the slot's own session, which must outlast reading.
func (f *ForkFeed) run(ctx, reading context.Context, d *decoder) error {
	for from := f.window.From; from < f.window.To; {
		f.forks.Start(reading, f.reader, Window{From: from, To: f.window.To}, f.cutter)
		stretch, err := f.readNext(ctx, reading, d)
		if err != nil {
			return err
		}
		from = stretch.To
		f.cutter.Note(stretch)
		// The server gets its next stretch before the consumer, which may be busy, gets the batch.
		f.forks.Start(reading, f.reader, Window{From: from, To: f.window.To}, f.cutter)
		// The consumer may take the slot to the batch's end, so no walsender must start before that.
		d.position = max(d.position, from)
		if err := d.flush(d.position); err != nil {
			return err
		}
	}
	return nil
}

// readNext passes the first stretch of the queue to the decoder.
func (f *ForkFeed) readNext(ctx, reading context.Context, d *decoder) (Stretch, error) {
	next := f.forks.pop()
	d.binary = next.question.binary
	d.until = next.question.window.To
	d.received = 0
	next.turn <- d
	forget := context.AfterFunc(reading, next.stop) // It may have been started before the feed.
	<-next.done
	forget()
	if next.err == nil {
		f.forks.setParent(ctx, next)
		next.stretch.Sent = d.received
		return next.stretch, nil
	}
	next.close(ctx)
	switch {
	case d.lacksBinary(next.err):
		d.useText()
		f.forks.closeQueue(ctx)
		f.forks.push(reading, f.reader, next.stretch.Window, f.cutter.Decoders())
		return f.readNext(ctx, reading, d)
	case overflows(next.err):
		f.slot.Lock()
		defer f.slot.Unlock()
		read := windowRead{reader: f.reader, window: next.stretch.Window, decoder: d}
		err := read.stream(ctx)
		return Stretch{Window: read.window, Sent: d.received, Took: time.Since(next.began), Overflowed: true}, err
	}
	return Stretch{}, next.err
}

// Next implements [Feed].
func (f *ForkFeed) Next(ctx context.Context) (*Batch, error) { return f.handover.next(ctx) }

// Confirm moves the slot in the background, for as long as ctx lasts. Close tells of a failure.
func (f *ForkFeed) Confirm(ctx context.Context, position LSN) error {
	f.moves.Go(func() error {
		f.slot.Lock()
		defer f.slot.Unlock()
		return f.reader.Advance(ctx, position)
	})
	return nil
}

// Close waits until the slot has moved, and until the server has dropped all copies of it.
func (f *ForkFeed) Close(ctx context.Context) error {
	f.stop()
	<-f.handover.done
	if err := f.moves.Wait(); err != nil {
		return err
	}
	return f.forks.Drop(ctx)
}
