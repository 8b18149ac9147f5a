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

// Pace limits the windows of log that a catch-up reads. Postgres decodes all of a window before it sends any of it, so
// one that a deadline cuts short is wasted.
type Pace struct {
	// WindowBytes is the size of a window, and under a deadline the most that it grows to.
	WindowBytes int64
	// Deadline is zero if there is none. Otherwise the first window has FirstBytes.
	Deadline   time.Time
	FirstBytes int64
}

// LeastWindowBytes is the size below which no window shrinks.
const LeastWindowBytes = 8 << 10

// windows sizes those of one catch-up.
type windows struct {
	deadline   time.Time
	size, most cdc.LSN
	// quickest is the shortest time that a window and its commit have taken.
	quickest time.Duration
}

// start ignores the deadline if changes are held, since nothing is committed before the last window.
func (p Pace) start(hold bool) windows {
	most := cdc.LSN(p.WindowBytes)
	if p.Deadline.IsZero() || hold {
		return windows{size: most, most: most}
	}
	return windows{deadline: p.Deadline, size: min(most, cdc.LSN(p.FirstBytes)), most: most}
}

// next sizes a window to take half of the time that is left, and returns false if none would fit.
func (w *windows) next(took time.Duration, now time.Time) bool {
	if w.deadline.IsZero() {
		return true
	}
	if w.quickest == 0 || took < w.quickest {
		w.quickest = took
	}
	left := w.deadline.Sub(now)
	if left < w.quickest*3/2 {
		return false
	}
	growth := min(8, left.Seconds()/2/took.Seconds())
	w.size = min(max(cdc.LSN(float64(w.size)*growth), LeastWindowBytes), w.most)
	return true
}
