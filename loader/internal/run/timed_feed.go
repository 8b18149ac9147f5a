package run

import (
	"context"
	"io"
	"slices"
	"time"

	"github.com/lakeferry/lakeferry/cdc"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/loader/internal/apply"
	"github.com/lakeferry/lakeferry/loader/internal/journal"
	"github.com/lakeferry/lakeferry/loader/internal/session"
)

// timedFeed has a walsender's batches cut at every interval, and ends when the next round is due.
//
// Once the run is to stop, it has the changes up to that moment cut instead, or those that it has read when its patience
// ends. The follower then stops at drainTo.
type timedFeed struct {
	*cdc.StreamFeed
	session  *session.Session
	stream   *apply.Stream
	stopping context.Context
	interval time.Duration

	nextCut, nextRound, nextListen time.Time
	// awaited is the oldest look at the source that the lake has not caught up with.
	awaited source.Moment
	// drainTo is 0 until the run is to stop.
	drainTo cdc.LSN
}

// anyPosition is a position that every batch has reached.
const anyPosition cdc.LSN = 1

// Next does what falls due while it waits for a batch.
func (f *timedFeed) Next(ctx context.Context) (*cdc.Batch, error) {
	for {
		if err := f.attend(ctx); err != nil {
			return nil, err
		}
		batch, err := f.wait(ctx)
		if batch != nil || err != nil {
			return batch, err
		}
	}
}

func (f *timedFeed) attend(ctx context.Context) (err error) {
	switch now := time.Now(); {
	case f.drainTo == 0 && f.stopping.Err() != nil:
		if f.drainTo, err = f.session.Replication.Mark(ctx); err != nil {
			return err
		}
		f.nextCut = time.Now().Add(drainFor / 4)
	case f.drainTo == 0 && !now.Before(f.nextRound):
		return io.EOF
	case f.drainTo == 0 && !now.Before(f.nextListen):
		return f.listen(ctx)
	case now.Before(f.nextCut):
		return nil
	case f.drainTo != 0:
		f.drainTo = anyPosition
		f.nextCut = now.Add(drainFor)
	default:
		if err := f.look(ctx); err != nil {
			return err
		}
		// Cuts that have been missed are left out.
		f.nextCut = f.nextCut.Add(time.Since(f.nextCut).Truncate(f.interval) + f.interval)
	}
	f.Cut(f.drainTo)
	return nil
}

// listen returns errAsked if a guest is waiting. What has been read and not committed is then left to its round.
func (f *timedFeed) listen(ctx context.Context) error {
	asked, err := f.session.Hold.Asked(ctx)
	if asked {
		return errAsked
	}
	f.nextListen = time.Now().Add(listenEvery)
	return err
}

// wait returns neither a batch nor an error if something falls due first.
func (f *timedFeed) wait(ctx context.Context) (*cdc.Batch, error) {
	until := f.nextCut
	if f.drainTo == 0 {
		until = slices.MinFunc([]time.Time{until, f.nextRound, f.nextListen}, time.Time.Compare)
	}
	waiting, cancel := context.WithDeadline(ctx, until)
	defer cancel()
	if f.drainTo == 0 {
		defer context.AfterFunc(f.stopping, cancel)()
	}
	return apply.NextWhile(ctx, waiting, f.StreamFeed)
}

// look notes where the source is, unless the lake has yet to reach the last such note.
func (f *timedFeed) look(ctx context.Context) (err error) {
	if cdc.LSN(f.awaited.Position) > f.stream.Staged {
		return nil
	}
	asOf := f.completeAsOf()
	f.session.Journal.Advance(func(s *journal.Standing) { s.AsOf = asOf })
	f.awaited, err = source.Now(ctx, f.session.Source.Control)
	return err
}

// completeAsOf returns the latest time up to which nothing is missing from what has been staged.
func (f *timedFeed) completeAsOf() time.Time {
	known := f.session.Journal.Standing().AsOf
	if cdc.LSN(f.awaited.Position) <= f.stream.Staged && f.awaited.Time.After(known) {
		return f.awaited.Time
	}
	return known
}
