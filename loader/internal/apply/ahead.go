package apply

import (
	"context"

	"github.com/lakeferry/lakeferry/loader/internal/session"
)

// DecodeAhead has Postgres begin with a large backlog while the lake is still being opened. CatchUp takes those stretches
// over if it would have asked for the same. ctx limits only the call.
func (p Pace) DecodeAhead(ctx context.Context, guess *session.Guess) error {
	src := guess.Source
	cutter := p.cutter(guess.Backlog, src.Server.TempFileLimit)
	if cutter.small() {
		return nil
	}
	if readable, err := guess.Readable(ctx); err != nil || !readable {
		return err
	}
	room, err := src.Forks.Room(ctx, guess.Slot())
	if err == nil && cutter.enlist(p.Decoders, room, false) {
		src.Forks.Start(context.WithoutCancel(ctx), guess.NewReader(ctx), guess.Backlog, cutter)
	}
	return err
}
