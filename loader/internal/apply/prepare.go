package apply

import (
	"cmp"
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/plan"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// prepare does the work that needs no transaction.
func (a *Applier) prepare(ctx context.Context, w *Work, c *commit) (err error) {
	if err := a.prefetch(ctx, w, c.tables); err != nil {
		return err
	}
	if err := a.prepareTargets(ctx, w, *c); err != nil {
		return err
	}
	if err := a.collapse(ctx, w, *c); err != nil || c.command == "" {
		return err
	}
	c.run, err = a.stageRun(ctx, w, c.tables, c.command)
	return err
}

// prepareTargets compares small copies side by side. A table with kept rows or in Vortex may change the commit's records.
func (a *Applier) prepareTargets(ctx context.Context, w *Work, c commit) error {
	isSmall := func(_ target, s tableCommit) bool {
		t := s.table
		files := s.pending.Files
		return t.Held != nil && t.Predecessor == nil && t.Vortex == nil &&
			lake.CountBytes(files) <= smallBytes && !a.Lake.IsLarge(t.Lake(), lake.CountRows(files))
	}
	return a.sideBySide(w, c, isSmall, func(t target, s tableCommit) error { return t.prepare(ctx, s) })
}

// isEmpty reports whether a commit that is prepared would only move the head's position and times.
func (a *Applier) isEmpty(w *Work, c commit) bool {
	changes := func(t *plan.Table) bool { return w.Of(t).changed || w.Of(t).differs || t.Held == nil }
	return len(c.records) == 0 && slices.Equal(c.head.Absent, a.State.Head.Absent) && !slices.ContainsFunc(c.tables, changes)
}

// prefetch names to the lake the tables that changes are about to be merged into.
func (a *Applier) prefetch(ctx context.Context, w *Work, tables []*plan.Table) error {
	var names []lake.Name
	for _, t := range tables {
		if w.Of(t).changed && t.Mode == state.Stream {
			names = append(names, t.Names()...)
		}
	}
	return a.Lake.Prefetch(ctx, names)
}

// These say which targets are compared or collapsed at the same time, and how many. A small one mostly waits for its file to be durable.
const (
	smallBytes   = 2 << 20
	smallAtATime = 8
)

func (a *Applier) collapse(ctx context.Context, w *Work, c commit) error {
	return a.sideBySide(w, c, func(t target, _ tableCommit) bool { return t.bytes() <= smallBytes }, func(t target, s tableCommit) error {
		if t.bytes() == 0 {
			return nil
		}
		return t.collapse(ctx, s)
	})
}

// sideBySide is eachTarget, but does not wait for a small one before it goes on.
func (a *Applier) sideBySide(w *Work, c commit, isSmall func(target, tableCommit) bool, do func(target, tableCommit) error) error {
	var small errgroup.Group
	small.SetLimit(smallAtATime)
	err := a.eachTarget(w, c, func(t target, s tableCommit) error {
		if !isSmall(t, s) {
			return do(t, s)
		}
		small.Go(func() error {
			if err := do(t, s); err != nil {
				return a.explain(s.table, err)
			}
			return nil
		})
		return nil
	})
	return cmp.Or(err, small.Wait())
}
