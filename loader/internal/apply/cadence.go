package apply

import (
	"context"
	"errors"
	"time"

	"github.com/lakeferry/lakeferry/cdc"
)

// ErrTimeUp ends a run that has used up its time.
var ErrTimeUp = errors.New("the time is up")

// cadence says when a catch-up commits before its end. Each commit scans the keys of its tables, so they are few: they
// only see to it that a run which is ended has got on, and that the slot does not outgrow its limit.
type cadence struct {
	pace Pace
	// since is when the reading for the next commit began, and due when that commit is.
	since, due time.Time
	// took is what the last commit has taken, and read what the reading of its changes has. Both are 0 before the first.
	took, read time.Duration
	// headroom returns the bytes that the slot may still grow by. It is nil if they have no limit.
	headroom func(context.Context) (int64, error)
	// leastHeadroom is the half of what the slot had at the first look after the last commit.
	leastHeadroom int64
	lookedAt      time.Time
}

// lookEvery is the time between two looks at what is due.
const lookEvery = time.Second

func (c *cadence) restart(now time.Time) {
	wait := c.pace.CommitEvery
	if !c.pace.Deadline.IsZero() {
		wait = min(wait, c.timeToRead(c.pace.Deadline.Sub(now)))
	}
	c.since = now
	c.due = now.Add(wait)
	c.lookedAt = time.Time{}
}

// timeToRead gives neither the reading nor its commit more than a third of the time that is left. The first commit is
// earlier, because a slow store may take many times as long for the changes as the source has.
func (c *cadence) timeToRead(left time.Duration) time.Duration {
	if c.took == 0 {
		return left / 10
	}
	return time.Duration(float64(left/3) * min(1, float64(c.read)/float64(c.took)))
}

func (c *cadence) committed(began, now time.Time) {
	c.read = began.Sub(c.since)
	c.took = now.Sub(began)
	c.restart(now)
}

func (c *cadence) isDue(ctx context.Context, now time.Time) (bool, error) {
	if !now.Before(c.due) {
		return true, nil
	}
	if c.headroom == nil || now.Sub(c.lookedAt) < lookEvery {
		return false, nil
	}
	left, err := c.headroom(ctx)
	if c.lookedAt.IsZero() {
		c.leastHeadroom = max(left/2, 0)
	}
	c.lookedAt = now
	return left < c.leastHeadroom, err
}

// timeUp reports whether the deadline leaves no time to read more and commit it.
func (c *cadence) timeUp(now time.Time) bool {
	return !c.pace.Deadline.IsZero() && c.pace.Deadline.Sub(now) < 3*c.took
}

// wakingFeed yields an empty batch while its feed is silent between two transactions, so that a commit need not wait
// for a stretch that takes long.
type wakingFeed struct {
	cdc.Feed
	cadence *cadence
	// end is that of the last batch.
	end cdc.LSN
}

func (f *wakingFeed) Next(ctx context.Context) (*cdc.Batch, error) {
	waiting := ctx
	if f.end != 0 {
		var cancel context.CancelFunc
		waiting, cancel = context.WithTimeout(ctx, min(max(time.Until(f.cadence.due), lookEvery/20), lookEvery))
		defer cancel()
	}
	batch, err := NextWhile(ctx, waiting, f.Feed)
	switch {
	case err != nil:
		return nil, err
	case batch == nil:
		return &cdc.Batch{End: f.end}, nil
	}
	f.end = batch.End
	return batch, nil
}

// NextWhile returns a feed's next batch, or neither a batch nor an error if waiting ends first and ctx, its parent, does not.
func NextWhile(ctx, waiting context.Context, feed cdc.Feed) (*cdc.Batch, error) {
	batch, err := feed.Next(waiting)
	if ctx.Err() == nil && err != nil && err == waiting.Err() { //nolint:errorlint // a failure of the feed may wrap the same
		return nil, nil
	}
	return batch, err
}
