package cdc

import (
	"context"
	"slices"
	"time"
)

// Forks holds the temporary copies of a slot that decode stretches for [Reader.PeekInForks]. It is for one goroutine, and
// can serve one feed after another.
type Forks struct {
	// NewName returns an unused name for a copy of a slot.
	NewName func(slot string) string

	// queue holds the forks whose stretches are not read yet, in order.
	queue []*fork
	// parent is the last fork that was read, for as long as no later one can stand in for it.
	parent *fork
	// names holds the copies that the server may still have, and original is the slot that they were made for.
	names    []string
	original Slot
	room     Room
}

// Start keeps as many stretches of a window under way as the cutter allows, for as long as ctx lasts. A feed does that by itself.
//
// A consumer may call it earlier, so that Postgres decodes while it gets ready. The reader needs no tables then, and
// may be a guess, as may the window: a feed throws away what it would not have asked for. If none comes, call Drop.
func (fs *Forks) Start(ctx context.Context, r *Reader, w Window, cutter Cutter) {
	decoders := cutter.Decoders()
	if len(fs.queue) > 0 && fs.queue[0].question.sharers > decoders {
		fs.closeQueue(ctx)
	}
	for from := w.From; len(fs.queue) < decoders; {
		if len(fs.queue) > 0 {
			from = fs.queue[len(fs.queue)-1].question.window.To
		}
		if from >= w.To {
			return
		}
		fs.push(ctx, r, Window{From: from, To: min(max(cutter.Cut(from), from+1), w.To)}, decoders)
	}
}

// Started counts the stretches that are under way.
func (fs *Forks) Started() int { return len(fs.queue) }

// Adopt drops the stretches that are under way, unless they begin a window as the reader would have them decoded.
// It does not matter how long ago they were asked for, because Postgres decodes with the catalog of each change's time.
func (fs *Forks) Adopt(ctx context.Context, r *Reader, w Window) error {
	if len(fs.queue) == 0 {
		return nil
	}
	first := fs.queue[0]
	guess := first.reader
	sameSlot := guess.Slot.Name == r.Slot.Name && slices.Equal(guess.Publications, r.Publications)
	sameForm := guess.Encoding == r.Encoding && first.question.binary == r.readsBinary()
	if sameSlot && sameForm && first.question.window.From == w.From && fs.queue[len(fs.queue)-1].question.window.To <= w.To {
		return nil
	}
	return fs.Drop(ctx)
}

// Room is [Slot.Room] as it was before the stretches that are under way took their part.
func (fs *Forks) Room(ctx context.Context, slot Slot) (_ Room, err error) {
	if len(fs.queue) == 0 {
		fs.room, err = slot.Room(ctx)
	}
	return fs.room, err
}

// Drop ends all decoding, and waits until the server has dropped the copies. It uses the slot's own connection for that.
func (fs *Forks) Drop(ctx context.Context) error {
	fs.close(ctx)
	if len(fs.names) == 0 {
		return nil
	}
	if ctx.Err() != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
		defer cancel()
	}
	condition := "slot_name IN (" + literals(fs.names) + ")"
	fs.names = nil
	return fs.original.awaitNone(ctx, fs.original.Conn.PgConn(), "drop the copies of", condition)
}

// push starts a fork for the stretch after the last one.
func (fs *Forks) push(ctx context.Context, r *Reader, w Window, sharers int) {
	var parents []string
	for _, earlier := range fs.queue {
		parents = append(parents, earlier.question.slot)
	}
	if len(parents) > 0 {
		fs.setParent(ctx, nil)
	} else if fs.parent != nil {
		parents = append(parents, fs.parent.question.slot)
	}
	started := &fork{
		question: question{slot: fs.NewName(r.Slot.Name), window: w, binary: r.readsBinary(), sharers: sharers},
		reader:   r, began: time.Now(), turn: make(chan *decoder, 1), done: make(chan struct{}), stretch: Stretch{Window: w},
	}
	fs.original = r.Slot
	fs.names = append(fs.names, started.question.slot)
	fs.queue = append(fs.queue, started)
	ctx, started.stop = context.WithCancel(ctx)
	go func() {
		defer close(started.done)
		started.err = started.read(ctx, parents)
	}()
}

// pop hands the first fork over to the caller.
func (fs *Forks) pop() *fork {
	first := fs.queue[0]
	fs.queue = fs.queue[1:]
	return first
}

// setParent takes over a fork that has been read, or nil, and closes the one before.
func (fs *Forks) setParent(ctx context.Context, read *fork) {
	if fs.parent != nil {
		fs.parent.close(ctx)
	}
	fs.parent = read
}

func (fs *Forks) closeQueue(ctx context.Context) {
	for _, waiting := range fs.queue {
		waiting.close(ctx)
	}
	fs.queue = nil
}

func (fs *Forks) close(ctx context.Context) {
	fs.setParent(ctx, nil)
	fs.closeQueue(ctx)
}
