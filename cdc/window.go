package cdc

import (
	"context"
	"errors"
	"fmt"

	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/internal/source"
)

// windowRead passes the messages of one window to a decoder, by the peek function if Postgres can answer that.
type windowRead struct {
	reader  *Reader
	window  Window
	decoder *decoder
	// overflowed is set if the server had no room for the peek function's answer.
	overflowed bool
}

// errWindowEnd ends the decoding at the first transaction that commits after a window.
var errWindowEnd = errors.New("the window has ended")

// failedPeek is the key by which a session remembers that a peek has failed in it.
const failedPeek = "lakeferry failed peek"

// CanPeek reports whether the slot's session can still run the peek function. After an error, pgoutput keeps a cache that
// points into freed memory and takes relations for announced, unless the server is a recent minor release. [Reader.Peek]
// then reads every window over a replication session, which is slower.
func (s Slot) CanPeek() bool { return s.Conn.PgConn().CustomData()[failedPeek] == nil }

// run relies on the peek function to fail before its first row or not at all, so that the walsender repeats nothing.
func (w *windowRead) run(ctx context.Context) error {
	w.decoder.until = w.window.To
	if !w.reader.Slot.CanPeek() {
		return w.stream(ctx)
	}
	slot := w.reader.Slot
	q := question{slot: slot.Name, window: w.window, binary: w.decoder.binary, sharers: 1}
	err := w.reader.ask(ctx, slot.Conn.PgConn(), q, w.decoder.decode)
	if pg.Code(err) != "" {
		slot.Conn.PgConn().CustomData()[failedPeek] = true
	}
	switch {
	case overflows(err):
		w.overflowed = true
	case w.decoder.lacksBinary(err):
		w.decoder.useText()
	default:
		return err
	}
	return w.stream(ctx)
}

// stream reads the window from a walsender, which needs no temporary file. It confirms nothing, so the slot stays where
// it is, and Postgres cannot take the session for a synchronous standby.
func (w *windowRead) stream(ctx context.Context) error {
	r := w.reader
	s := newWalsender(r, w.decoder, r.Stall)
	err := s.dial(ctx)
	if err == nil {
		err = s.run(ctx)
	}
	s.close(ctx)
	released := r.Slot.awaitRelease(ctx, r.Slot.Conn.PgConn())
	if errors.Is(err, errWindowEnd) {
		return released
	}
	return err
}

// checkWindow fails if the publications would not send all changes, or if the log ends before a marked window does.
// Postgres would stop there without a word.
func (r *Reader) checkWindow(ctx context.Context, w Window) error {
	if err := r.checkPublications(ctx, r.Slot.Conn.PgConn()); err != nil || !w.Marked {
		return err
	}
	now, err := source.Now(ctx, r.Slot.Conn)
	if err == nil && LSN(now.Position) < w.To {
		return fmt.Errorf("the changes end before the target LSN %s", w.To)
	}
	return err
}

// overflows reports whether a peek has failed because the server had no room for its answer.
func overflows(err error) bool {
	code := pg.Code(err)
	return code == pg.LimitExceeded || code == pg.DiskFull
}
