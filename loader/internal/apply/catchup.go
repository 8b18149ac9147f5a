package apply

import (
	"cmp"
	"context"
	"errors"
	"math"
	"time"

	"github.com/lakeferry/lakeferry/cdc"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/loader/internal/plan"
)

// catchUp reads one round's backlog.
type catchUp struct {
	*Stream
	cutter  *cutter
	cadence *cadence
}

// mostBatchBytes lets one batch be staged while the next is read. Larger ones would save little of the commit's collapsing.
const mostBatchBytes = 64 << 20

// CatchUp stages the changes up to the target LSN, for the last commit. It commits some before that only if its cadence
// says so, or if the source has no slot to spare and the log is more than one stretch. Held changes are never committed.
func (a *Applier) CatchUp(ctx context.Context, w *Work) error {
	if !w.Goal.HasBacklog() {
		return nil
	}
	defer a.Journal.Time("read changes")()
	c := a.newCatchUp(ctx, w)
	defer c.releaseSession(ctx)
	forked, err := c.share(ctx)
	if forked {
		err = c.readInForks(ctx)
	}
	if errors.Is(err, cdc.ErrNoFork) {
		a.Journal.Log.Info("going on with the pipeline's own slot", "why", err.Error())
		c.cutter.decoders = 1
		err = c.moveOn(ctx)
	}
	for err == nil && c.Staged < w.Goal.LSN {
		err = c.readOnSlot(ctx)
	}
	if err == nil {
		c.Task.Finish()
	}
	return err
}

func (a *Applier) newCatchUp(ctx context.Context, w *Work) *catchUp {
	s := a.NewStream(ctx, w)
	s.Reader.BatchBytes = min(s.Reader.BatchBytes, mostBatchBytes)
	pace := a.Options.Pace
	if s.hold {
		pace.Deadline = time.Time{} // nothing can be committed before the end
	}
	backlog := cdc.Window{From: s.Staged, To: max(s.Staged, w.Goal.LSN), Marked: !w.Goal.Exact && !a.Source.Server.Standby}
	c := &catchUp{Stream: s, cutter: pace.cutter(backlog, a.Source.Server.TempFileLimit), cadence: &cadence{pace: pace}}
	c.cutter.log = a.Journal.Log
	c.cadence.restart(time.Now())
	return c
}

// share finds out what the server can spare, and reports whether the log is to be read through forks.
func (c *catchUp) share(ctx context.Context) (bool, error) {
	forks := c.applier.Source.Forks
	if c.cutter.small() {
		return false, forks.Drop(ctx)
	}
	if err := forks.Adopt(ctx, c.Reader, c.cutter.backlog); err != nil {
		return false, err
	}
	room, err := forks.Room(ctx, c.Reader.Slot)
	if err != nil {
		return false, err
	}
	if room.Limited {
		c.cadence.headroom = c.headroom
	}
	if !c.cutter.enlist(c.cadence.pace.Decoders, room, c.hold) {
		return false, forks.Drop(ctx)
	}
	return true, nil
}

// headroom does without a look if it gets no session for it, because the catch-up is what frees the slot's log.
func (c *catchUp) headroom(ctx context.Context) (int64, error) {
	side, err := c.applier.Source.Side(ctx)
	if err != nil {
		c.applier.Journal.Log.Info("going on without watching the slot's limit", "why", err.Error())
		c.cadence.headroom = nil
		return math.MaxInt64, ctx.Err()
	}
	return cdc.Slot{Conn: side, Name: c.Reader.Slot.Name}.Headroom(ctx)
}

func (c *catchUp) readInForks(ctx context.Context) error {
	forks := c.applier.Source.Forks
	c.applier.Journal.Log.Info("decoding in copies of the slot",
		"decoders", c.cutter.decoders, "bytes", uint64(c.cutter.bytes()), "started early", forks.Started())
	return c.consume(ctx, c.Reader.PeekInForks(ctx, c.cutter.backlog, c.cutter, forks))
}

// readOnSlot reads one stretch from the pipeline's own slot.
func (c *catchUp) readOnSlot(ctx context.Context) error {
	if err := c.renewSession(ctx); err != nil {
		return err
	}
	window := cdc.Window{From: c.Staged, To: c.cutter.Cut(c.Staged)}
	last := window.To == c.cutter.backlog.To
	window.Marked = last && c.cutter.backlog.Marked
	feed := c.Reader.Peek(ctx, window)
	if err := c.consume(ctx, feed); err != nil {
		return err
	}
	c.cutter.Note(feed.Stretch())
	return c.moveOn(ctx)
}

// consume stages all that a feed has, and closes it.
func (c *catchUp) consume(ctx context.Context, feed cdc.Feed) error {
	err := c.Consume(ctx, &wakingFeed{Feed: feed, cadence: c.cadence}, func() error {
		if !c.mayCommit() {
			return nil
		}
		due, err := c.cadence.isDue(ctx, time.Now())
		if err != nil || !due && !c.work.Crowded() {
			return err
		}
		return c.commit(ctx, feed.Confirm)
	})
	err = cmp.Or(err, feed.Close(ctx))
	if stale, ok := errors.AsType[*cdc.ResyncError](err); ok {
		return c.Table(stale.Table).CopyAgain(plan.Unmergeable, stale.Reason)
	}
	return err
}

// mayCommit reports whether changes are staged that need not wait for the last commit, and are not the last.
func (c *catchUp) mayCommit() bool {
	return !c.hold && c.Staged > c.applier.State.Head.Position && c.Staged < c.work.Goal.LSN
}

// commit commits what is staged, and has the slot follow.
func (c *catchUp) commit(ctx context.Context, confirm func(context.Context, cdc.LSN) error) error {
	began := time.Now()
	c.applier.Journal.Log.Info("merging", "position", c.Staged.String())
	if err := c.applier.CommitChanges(ctx, c.work, c.Staged, time.Time{}); err != nil {
		return err
	}
	if err := confirm(ctx, c.Staged); err != nil {
		return err
	}
	now := time.Now()
	c.cadence.committed(began, now)
	if c.cadence.timeUp(now) {
		return ErrTimeUp
	}
	return nil
}

// moveOn takes the pipeline's slot to the start of the next stretch if it can. Otherwise Postgres decodes the earlier
// ones again, and the reader skips them.
func (c *catchUp) moveOn(ctx context.Context) error {
	if !c.mayCommit() {
		return nil
	}
	return c.commit(ctx, c.applier.MoveSlot)
}

// renewSession takes the reader to the pipeline's slot on a new session, if a peek has failed in its present one.
func (c *catchUp) renewSession(ctx context.Context) error {
	if c.Reader.Slot.CanPeek() {
		return nil
	}
	conn, err := c.applier.Source.Dialer.Connect(ctx)
	if err != nil {
		return err
	}
	c.releaseSession(ctx)
	c.Reader.Slot.Conn = conn
	return nil
}

func (c *catchUp) releaseSession(ctx context.Context) {
	if conn := c.Reader.Slot.Conn; conn != c.applier.Source.Control {
		source.Close(ctx, conn.PgConn())
	}
}

// MoveSlot lets the source forget the changes before a position.
func (a *Applier) MoveSlot(ctx context.Context, to cdc.LSN) error {
	defer a.Journal.Time("move slot")()
	return a.Replication.NewReader(ctx).Advance(ctx, to)
}
