package cdc

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"strconv"
	"sync"

	"github.com/lakeferry/lakeferry/internal/pgoutput"
)

// Window is a stretch of the log. [Slot.Pending] returns the one that holds all changes so far.
type Window struct {
	// From is the consumer's position. One before the slot's is an [ErrUnreadable], because the changes between are gone.
	// To must not be after the end of the flushed log.
	From, To LSN
	// Marked says that To comes from [Slot.Mark]. Not seeing that mark is then an error.
	Marked bool
}

// PeekFeed is the [Feed] of one window, read over an ordinary session.
type PeekFeed struct {
	handover handover
	slot     Slot
	// stop ends the decoding at its next batch.
	stop func()
	// resume lets the decoding go on after the batch that Next returned last.
	resume    func()
	confirmed LSN
}

// Peek reads the transactions that commit in a window. The last batch, which may be empty, ends at w.To or just after.
// The slot's connection is busy until the feed has ended or is closed, and breaks if ctx ends before that.
//
// A batch is decoded in the background once the one before it is released, or else when Next asks for it. A consumer
// that releases a batch before it commits thus overlaps the two, and still has only one batch in memory.
//
// Postgres decodes the whole window before it sends the first change, and keeps the result in a temporary file
// meanwhile. Each call decodes again from the slot's restart_lsn. So windows should be bounded, and few.
func (r *Reader) Peek(ctx context.Context, w Window) *PeekFeed {
	// Cancelling the query would end the session, and with it its locks and temporary slots.
	stopped := make(chan struct{})
	f := &PeekFeed{slot: r.Slot, stop: sync.OnceFunc(func() { close(stopped) }), resume: func() {}}
	d := newDecoder(r, w.From, func(batch *Batch) error { return f.hand(batch, stopped) })
	f.handover.start(func() error {
		defer func() { d.batch.Release() }()
		if err := r.checkPublications(ctx, r.Slot.Conn.PgConn()); err != nil {
			return err
		}
		if err := r.peek(ctx, w, d.binary, d.decode); err != nil {
			return err
		}
		if w.Marked && !d.marked {
			return fmt.Errorf("the changes ended before the target LSN %s", w.To)
		}
		return d.flush(max(d.position, w.To))
	})
	return f
}

// hand passes a batch to Next, and waits until there is room for another.
func (f *PeekFeed) hand(batch *Batch, stopped <-chan struct{}) error {
	released := make(chan struct{})
	batch.released = sync.OnceFunc(func() { close(released) })
	select {
	case f.handover.batches <- batch:
	case <-stopped:
		batch.Release()
		return errClosed
	}
	select {
	case <-released:
		return nil
	case <-stopped:
		return errClosed
	}
}

// Next implements [Feed].
func (f *PeekFeed) Next(ctx context.Context) (*Batch, error) {
	f.resume()
	batch, err := f.handover.next(ctx)
	if err == nil {
		f.resume = batch.released
	}
	return batch, err
}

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
	return f.slot.Advance(ctx, position)
}

// LastBefore returns the latest transaction between the slot's position and another that changed a published table.
func (r *Reader) LastBefore(ctx context.Context, position LSN) (Commit, error) {
	var m pgoutput.Message
	var current, last Commit
	err := r.peek(ctx, Window{From: math.MaxUint64, To: position}, true, func(data []byte) error {
		err := pgoutput.Parse(data, &m)
		if m.Kind == pgoutput.KindBegin {
			current = Commit{LSN(m.CommitLSN), m.CommitTime}
		}
		if changed := m.Old != nil || m.New != nil || m.Kind == pgoutput.KindTruncate; changed && current.At < position {
			last = current
		}
		return err
	})
	return last, err
}

// peek passes each pgoutput message from the slot's position up to the window's end to a function.
func (r *Reader) peek(ctx context.Context, w Window, binary bool, message func([]byte) error) error {
	conn := r.Slot.Conn.PgConn()
	if err := r.prepare(ctx, conn, "BEGIN; "+r.settings("LOCAL"), w.From); err != nil {
		_ = conn.Exec(ctx, "ROLLBACK").Close() // the first error says more
		return err
	}
	// The names go as bytes, because text would be taken to be in the client encoding that was just set.
	const binaryFormat = 1
	result := conn.ExecParams(ctx, `
		SELECT data FROM pg_logical_slot_peek_binary_changes($1, $2, NULL,
			'proto_version', '1', 'publication_names', convert_from($3, 'UTF8'), 'binary', $4, 'messages', 'true')`,
		[][]byte{[]byte(r.Slot.Name), []byte(w.To.String()), []byte(r.publicationNames()), []byte(strconv.FormatBool(binary))},
		nil, []int16{0, 0, binaryFormat, 0}, []int16{binaryFormat})
	var err error
	for err == nil && result.NextRow() {
		err = message(result.Values()[0])
	}
	// Close reads what is left, which keeps the session and with it its locks.
	_, readErr := result.Close()
	endErr := conn.Exec(ctx, "ROLLBACK").Close()
	return cmp.Or(err, explainRead(cmp.Or(readErr, endErr)))
}
