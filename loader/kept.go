package loader

import (
	"context"
	"errors"
	"fmt"

	"github.com/lakeferry/lakeferry/internal/plan"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/lake"
)

// prepareKept writes the rows that only the lake holds, and that must outlast the tables' copies. It comes before the
// commit, so that other writers need not wait for it, and gives the records the former columns that the rows need.
func (r *round) prepareKept(ctx context.Context, tables []*plan.Table, records map[uint32]*plan.Record) error {
	for _, t := range tables {
		p := r.pendingOf(t)
		if t.Predecessor == nil || t.Copy == "" && countRows(p.files) == 0 {
			continue
		}
		prepare := r.keepDeleted
		if t.Reconciles() {
			prepare = r.reconcile
		}
		unused, err := prepare(ctx, t, p)
		if err != nil {
			return r.explain(t, err)
		}
		if len(unused) > 0 {
			t.DropFormer(unused)
			records[t.Source.OID].Former = t.Former
		}
	}
	return nil
}

// keepDeleted returns the former columns that no row needs.
func (r *round) keepDeleted(ctx context.Context, t *plan.Table, p *pending) (unused []string, err error) {
	kept, err := r.lake.KeepDeleted(ctx, *t.Predecessor, r.copied(t))
	p.deleted = kept.Files
	return kept.Unused, err
}

// reconcile matches the copy of a table in append mode with the rows that the lake has gathered, and puts the result in
// the copy's place: all rows if the table is replaced, and else those that it lacks. It returns the former columns that
// no row needs.
func (r *round) reconcile(ctx context.Context, t *plan.Table, p *pending) (unused []string, err error) {
	copied, whole := r.copied(t), t.Copy != ""
	copied.InVortex = t.Vortex != nil
	copied.Vortex = p.vortex
	archive, err := r.lake.Gather(ctx, *t.Predecessor, copied)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, archive.Drop(ctx)) }()
	if err := r.catchArchiveUp(ctx, t, archive, p.merges); err != nil {
		return nil, err
	}
	write := archive.WriteUnknown
	if whole {
		write = archive.WriteAll
	}
	kept, err := write(ctx)
	if err != nil {
		return nil, err
	}
	read := countRows(p.files)
	if kept.Instead {
		r.lake.Discard(p.files)
		r.lake.DiscardVortex(p.vortex)
		p.files = nil
		p.vortex = nil
	}
	p.take(output{Files: kept.Files, Vortex: kept.Vortex})
	p.keptRows = countRows(p.files) - read
	if whole {
		err = p.dropMerges(ctx)
	}
	return kept.Unused, err
}

// catchArchiveUp applies the changes since the last run, and a new filter.
func (r *round) catchArchiveUp(ctx context.Context, t *plan.Table, archive *lake.Archive, changes []change) error {
	for _, c := range changes {
		if err := r.truncateArchive(ctx, t, archive, c); err != nil {
			return err
		}
		if err := archive.Add(ctx, c.Inserts); err != nil {
			return err
		}
	}
	if t.Filter == "" || !t.Predecessor.OnlyMarked {
		return nil
	}
	return r.removeMeeting(ctx, t, archive, "("+t.Filter+") IS NOT TRUE", nil, "its filter leaves out")
}

func (r *round) truncateArchive(ctx context.Context, t *plan.Table, archive *lake.Archive, c change) error {
	whole := c.Truncate
	var leaves []source.Relation
	if len(c.truncatedRelations) > 0 {
		whole, leaves = t.Truncation(c.truncatedRelations)
	}
	if whole {
		return archive.Clear(ctx)
	}
	spare, complete := t.DepartedRegions()
	for _, leaf := range leaves {
		rows := fmt.Sprintf("were truncated in %s", leaf)
		if !complete && t.SharesKeys(leaf.OID) {
			r.journal.warn("%s keeps the rows that %s, because the lake cannot tell them from those of a partition that is gone", t.Source, rows)
			continue
		}
		condition, err := source.PartitionCondition(ctx, r.control, leaf)
		if err == nil && condition == "" {
			err = fmt.Errorf("%s %w", leaf, source.ErrChanged)
		}
		if err == nil {
			err = r.removeMeeting(ctx, t, archive, condition, spare, rows)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// removeMeeting has Postgres tell the rows that meet a condition in its SQL, since only it knows its hashes and
// collations. rows continues the words "the rows that" in a warning.
func (r *round) removeMeeting(ctx context.Context, t *plan.Table, archive *lake.Archive, condition string, spare []lake.Region, rows string) error {
	columns, nums, readable := t.Reading(condition)
	if !readable {
		r.journal.warn("%s keeps the rows that %s, because the lake lacks the values that would tell them", t.Source, rows)
		return nil
	}
	judge, problem, err := source.NewJudge(ctx, r.control, t.Source.Relation, condition, nums)
	if err != nil {
		return err
	}
	if problem != "" {
		r.journal.warn("%s keeps the rows that %s, because they are told by a condition that %s", t.Source, rows, problem)
		return nil
	}
	return archive.Remove(ctx, lake.Criterion{
		Columns: columns, Print: t.Print,
		Meeting: func(rows int, texts [][][]byte) ([]int32, error) {
			return judge.InUTF8().Passing(ctx, r.control, rows, texts)
		},
	}, spare)
}
