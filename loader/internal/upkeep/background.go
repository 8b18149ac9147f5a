package upkeep

import (
	"context"
	"slices"
	"time"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/lake/maintain"
	"github.com/lakeferry/lakeferry/loader/internal/journal"
	"github.com/lakeferry/lakeferry/loader/internal/plan"
	"github.com/lakeferry/lakeferry/loader/internal/session"
)

// background is a compaction that runs beside a follower's commits. It shares only the lake and the journal with them.
type background struct {
	journal *journal.Journal
	// outcomes is what had been committed when it began.
	outcomes map[uint32]journal.Outcome
	// folders holds those of the tables that it may write to.
	folders map[string]bool
	cancel  context.CancelFunc
	// lull tells it, if it is listening, that the follower has just committed.
	lull chan struct{}
	// ended is closed once err is set.
	ended chan struct{}
	err   error
}

// lullWait is how long a swap waits for the follower's next commit. Where they are rarer, it will hardly meet one.
const lullWait = 2 * time.Second

func startBackground(ctx context.Context, s *session.Session, work maintain.CompactOptions, outcomes map[uint32]journal.Outcome) *background {
	b := &background{journal: s.Journal, outcomes: outcomes, lull: make(chan struct{}), ended: make(chan struct{})}
	ctx, b.cancel = context.WithCancel(ctx)
	work.Brief = true
	work.Await = b.awaitLull
	timed := b.journal.Time("compact")
	pending := maintain.Start(ctx, s.Lake, work)
	go func() {
		defer close(b.ended)
		result := <-pending
		timed()
		logCompacted(b.journal, result.Done)
		b.err = result.Err
	}()
	return b
}

// awaitLull has the swap begin when the next commit is furthest away.
func (b *background) awaitLull(ctx context.Context) {
	b.journal.Log.Debug("compacted files are ready")
	select {
	case <-b.lull:
	case <-time.After(lullWait):
	case <-ctx.Done():
	}
}

// Attend is for a follower that has just committed, or found nothing to commit. It lets the compaction make a commit of
// its own, or takes its result, and never waits. It returns only errors after which the follower must connect again.
func (u *Schedule) Attend() error {
	b := u.running
	if b == nil {
		return nil
	}
	select {
	case b.lull <- struct{}{}:
		return nil
	case <-b.ended:
	default:
		return nil
	}
	u.Stop()
	switch {
	case b.err == nil:
		u.seen = b.outcomes
	case fault.Transient(b.err):
		return b.err
	default:
		u.failed(b.journal, b.err)
	}
	return nil
}

// MakeWay stops a compaction if a plan copies one of its streamed tables, whose folder is then swept. It outlasts any other round,
// or a source with constant DDL would never let it finish.
func (u *Schedule) MakeWay(p *plan.Plan) {
	swept := func(t *plan.Table) bool { return u.running.folders[t.Folder] && t.Streamed() && len(t.ToCopy()) > 0 }
	if u.Busy() && slices.ContainsFunc(p.Tables, swept) {
		u.Stop()
	}
}

func foldersOf(p *plan.Plan, names []lake.Name) map[string]bool {
	wanted := map[lake.Name]bool{}
	for _, name := range names {
		wanted[name] = true
	}
	folders := map[string]bool{}
	for _, t := range p.Tables {
		if wanted[t.Name()] {
			folders[t.Folder] = true
		}
	}
	return folders
}

// Busy reports whether a compaction may be using the lake.
func (u *Schedule) Busy() bool { return u.running != nil }

// Stop ends a compaction that is under way, and returns once it has removed the files that it has not committed. The
// next look finds what it has left undone.
func (u *Schedule) Stop() {
	if u.running != nil {
		u.running.cancel()
		<-u.running.ended
		u.running = nil
	}
}
