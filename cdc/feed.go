package cdc

import (
	"context"
	"errors"
	"io"

	"github.com/lakeferry/lakeferry/internal/pg"
)

// Feed is a slot's changes as a sequence of batches. [Reader.Peek] and [Reader.Stream] each return one.
// Its methods are for one goroutine.
type Feed interface {
	// Next returns the next batch, which the caller releases, or io.EOF when the feed has no more. No other error
	// wraps io.EOF. If ctx ends first, Next returns its error, loses nothing, and may be called again. Any other error
	// is final, and comes after all batches that were complete before it.
	Next(ctx context.Context) (*Batch, error)
	// Confirm says that all up to a position is durable at the consumer, so that Postgres may discard it for good.
	// A position that is not after the last confirmed one, such as an End of 0, is ignored.
	Confirm(ctx context.Context, position LSN) error
	// Close stops the decoding, and waits until the feed has let go of its connection. Batches stay valid until they
	// are released.
	Close(ctx context.Context) error
}

// handover passes batches from the goroutine that decodes them to the consumer. It holds none, so none can be lost in it.
type handover struct {
	batches chan *Batch
	// done is closed when the goroutine has ended, and err then says why.
	done chan struct{}
	err  error
}

// start runs decode, which sends the batches, in a goroutine.
func (h *handover) start(decode func() error) {
	h.batches = make(chan *Batch)
	h.done = make(chan struct{})
	go func() {
		defer close(h.done)
		h.err = decode()
		if h.err == nil {
			h.err = io.EOF
		} else if errors.Is(h.err, io.EOF) {
			// A broken connection must not pass for the end of the feed.
			h.err = pg.Lost(io.ErrUnexpectedEOF, "read changes")
		}
	}()
}

func (h *handover) next(ctx context.Context) (*Batch, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	select {
	case batch := <-h.batches:
		return batch, nil
	case <-h.done:
		return nil, h.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
