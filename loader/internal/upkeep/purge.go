package upkeep

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/internal/term"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/lake/iceberg"
	"github.com/lakeferry/lakeferry/lake/maintain"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// Purged says what a purge has had to leave.
type Purged struct {
	// Due is when a later purge removes the last old file, or zero if there is none.
	Due time.Time
	// OrphansStay is set if there are files that no commit has added, and that a purge would have removed by their age.
	OrphansStay bool
}

// purge is tidy that leaves no deleted value in a current file, and lets nothing hold an old one beyond its time. Each step
// erases what it can, whatever has failed before.
func (m *maintainer) purge(ctx context.Context) error {
	for _, table := range m.held.Astray() {
		m.journal.Warn("the lake may still have rows that %s has lost, since that is set aside or its lake table was replaced; %s says more",
			table, term.Status)
	}
	var purged Purged
	// This comes first, so that no copy which was made before the purge can be added after it.
	orphans, orphansErr := m.purgeOrphans(ctx, &purged)
	compactErr := m.compact(ctx, maintain.Purge)
	rewrittenBy, err := lake.CurrentSnapshot(ctx, m.lake)
	if err != nil {
		return cmp.Or(orphansErr, compactErr, err)
	}
	icebergErr := m.publish(ctx)
	how := m.cleanOptions()
	how.Release = m.release
	m.done.Cleaning, err = maintain.Clean(ctx, m.lake, how)
	m.done.Cleaning.Orphans = orphans
	if err == nil {
		purged.Due, err = m.findDue(ctx, rewrittenBy)
	}
	if err == nil {
		err = m.scrub(ctx)
	}
	if err := cmp.Or(compactErr, orphansErr, err, icebergErr); err != nil {
		return err
	}
	m.done.Purge = &purged
	return nil
}

// release has Iceberg give up the files that are due, and tells its catalog.
func (m *maintainer) release(ctx context.Context, files []string) error {
	changed, err := iceberg.Release(ctx, m.lake, files)
	if err != nil || len(changed) == 0 {
		return err
	}
	for _, name := range changed {
		m.journal.Log.Info("took erased files from Iceberg", "table", pg.Show(name.Schema, name.Table))
	}
	return m.publish(ctx)
}

// findDue looks at the files that had been replaced by a snapshot. It rounds up, so that the time can be printed to the second.
func (m *maintainer) findDue(ctx context.Context, by int64) (time.Time, error) {
	due, err := maintain.Retention{Keep: *m.Keep, Grace: m.Grace}.LastToGo(ctx, m.lake, by, m.held.StateFolders())
	if m.DryRun && slices.ContainsFunc(m.done.Compacted, func(c maintain.Compaction) bool { return c.Table.Schema != state.Schema }) {
		due = time.Now().Add(*m.Keep).Add(m.Grace)
	}
	if due.IsZero() || m.DryRun && due.Before(time.Now()) {
		return time.Time{}, err
	}
	return due.Truncate(time.Second).Add(time.Second).UTC(), err
}

// purgeOrphans removes the files that no commit has added, since their rows may have been deleted since. Unless nothing is to be
// kept, it takes only those that are known to be given up, so that a long copy is never made to start over.
func (m *maintainer) purgeOrphans(ctx context.Context, purged *Purged) (lake.Removal, error) {
	found, err := maintain.FindOrphans(ctx, m.lake, m.held.Folders)
	if err != nil {
		return lake.Removal{}, err
	}
	due, pending, staying := m.sortOrphans(found)
	purged.OrphansStay = staying
	for _, s := range pending {
		if m.DryRun {
			break
		}
		err := s.Intervene(ctx, m.lake, "give up the uncommitted files of", func(*lake.Tx, *state.State) (state.Amendment, error) {
			return state.Amendment{Fence: true}, nil
		})
		if err != nil {
			return lake.Removal{}, err
		}
	}
	return maintain.RemoveOrphans(ctx, m.lake, due, m.DryRun)
}

// sortOrphans returns those to remove, and the pipelines that may be about to add some of them. It warns of old ones that stay.
func (m *maintainer) sortOrphans(found []maintain.Orphan) (due []maintain.Orphan, pending []*state.State, staying bool) {
	// A pipeline that this catalog does not know may be at work in the same folders. Only a pipeline's id then tells whose a file is.
	shared := !m.Orphans && slices.ContainsFunc(found, func(o maintain.Orphan) bool { return o.Owner != "" && m.held.Owner(o.Owner) == nil })
	for _, o := range found {
		owner := m.held.Owner(o.Owner)
		switch {
		case owner == nil && !o.Ours:
		case owner == nil && shared:
			staying = true
			m.journal.Warn("files that this catalog does not know stay in its tables' folders, since another lake may be using them; "+
				"if none is, add %s", term.Orphans)
		case m.abandoned(o):
			due = append(due, o)
		case m.keepsNothing():
			due = append(due, o)
			if owner != nil && !slices.Contains(pending, owner) {
				pending = append(pending, owner)
			}
		case time.Since(o.Modified)-m.Grace >= *m.Keep:
			staying = true
			m.journal.Warn("files that no commit has added may hold deleted rows; they go with a purge once their pipeline has caught up "+
				"a day after writing them, and at once with %s and %s", term.Keep.Is("0s"), term.Grace.Is("0s"))
		}
	}
	return due, pending, staying
}
