package apply

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/lakeferry/lakeferry/cdc"
	"github.com/lakeferry/lakeferry/loader/internal/plan"
)

// ErrTimeUp ends a run that has used up its time.
var ErrTimeUp = errors.New("the time is up")

// markBytes is more than the log record that marks a target LSN takes. No window ends inside it.
const markBytes = 1 << 10

// CatchUp reads the slot up to the target LSN, in windows of the log. It commits each batch but the last, unless the
// plan has all changes held for the last commit.
func (a *Applier) CatchUp(ctx context.Context, w *Work) error {
	if w.Goal.NewSlot {
		return nil
	}
	s := a.NewStream(ctx, w)
	defer func() {
		if s.Reader.Slot.Temporary {
			_ = s.Reader.Slot.Drop(ctx) // it ends with the session anyway
		}
	}()
	// A peek decodes the next batch only once the one before has left memory. So a batch can be larger than a
	// follower's, which saves commits: each scans the keys of its tables and rewrites their delete files.
	s.Reader.BatchBytes += s.Reader.BatchBytes / 2
	windows := a.Options.Pace.start(s.hold)
	for s.Staged < w.Goal.LSN {
		began := time.Now()
		if err := s.readWindow(ctx, windows.size); err != nil {
			return err
		}
		if s.Staged >= w.Goal.LSN {
			break
		}
		if err := s.moveOn(ctx); err != nil {
			return err
		}
		if !windows.next(time.Since(began), time.Now()) {
			return ErrTimeUp
		}
	}
	s.Task.Finish()
	return nil
}

func (s *Stream) readWindow(ctx context.Context, size cdc.LSN) error {
	a := s.applier
	goal := s.work.Goal
	defer a.Journal.Time("read changes")()
	window := cdc.Window{From: s.Staged, To: s.Staged + size}
	if window.To+markBytes >= goal.LSN {
		window.To = goal.LSN
		window.Marked = goal.Snapshot == nil && !a.Source.Server.Standby
	}
	feed := s.Reader.Peek(ctx, window)
	err := s.Consume(ctx, feed, func() error {
		if s.hold || s.Staged >= goal.LSN {
			return nil
		}
		a.Journal.Log.Info("merging", "position", s.Staged.String())
		return a.CommitChanges(ctx, s.work, s.Staged, time.Time{})
	})
	err = cmp.Or(err, feed.Close(ctx))
	if stale, ok := errors.AsType[*cdc.ResyncError](err); ok {
		return s.Table(stale.Table).CopyAgain(plan.Unmergeable, stale.Reason)
	}
	return err
}

// moveOn prepares the reader's slot for the next window. While changes are held, the pipeline's own slot must stay
// where it is, so a temporary copy moves instead.
func (s *Stream) moveOn(ctx context.Context) error {
	if s.hold && !s.Reader.Slot.Temporary {
		fork, err := s.Reader.Slot.Fork(ctx, s.applier.Replication.TemporarySlotName())
		if err != nil {
			return err
		}
		s.Reader.Slot = fork
	}
	return s.applier.MoveSlot(ctx, s.Reader.Slot, s.Staged)
}

// MoveSlot lets the source forget the changes before a position, as far as that slot is concerned.
func (a *Applier) MoveSlot(ctx context.Context, slot cdc.Slot, to cdc.LSN) error {
	defer a.Journal.Time("move slot")()
	return slot.Advance(ctx, to)
}
