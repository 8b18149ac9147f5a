package loader

import (
	"context"
	"errors"
	"fmt"

	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/kept"
	"github.com/lakeferry/lakeferry/loader/internal/plan"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// prepareKept writes the rows that only the lake holds, and that must outlast the tables' copies. It comes before the
// commit, so that other writers need not wait for it, and gives the records the former columns that the rows need.
func (r *round) prepareKept(ctx context.Context, tables []*plan.Table, records map[uint32]*state.Record) error {
	for _, t := range tables {
		p := r.pendingOf(t)
		if t.Predecessor == nil || !t.Copies() && countRows(p.files) == 0 {
			continue
		}
		written, err := r.writeKept(ctx, t, p)
		if err != nil {
			return r.explain(t, err)
		}
		if misfits := r.keptMisfits(t, written.Unused); len(misfits) > 0 {
			r.fallBack(t, misfits)
			return errLearnt
		}
		if err := r.takeKept(ctx, t, p, written); err != nil {
			return err
		}
		if len(written.Unused) > 0 {
			t.DropFormer(written.Unused)
			records[t.Source.OID].Former = t.Former
		}
	}
	return nil
}

// keptMisfits returns the columns whose types were chosen anew from the source's rows, and are too narrow for the kept ones.
func (r *round) keptMisfits(t *plan.Table, unused []string) (misfits []misfit) {
	if r.cfg.Unfit != UnfitWiden {
		return nil
	}
	for _, column := range t.TooNarrow(unused) {
		wide, _ := t.Columns[column].Type.Widen()
		misfits = append(misfits, misfit{column, "in a row that only the lake holds", wide})
	}
	return misfits
}

// writeKept matches a table's copy with the rows that the lake holds.
func (r *round) writeKept(ctx context.Context, t *plan.Table, p *pending) (_ kept.Written, err error) {
	copied := r.copied(t)
	format := kept.Parquet
	if t.Vortex != nil {
		format = kept.Vortex
		copied.Files = p.vortex
	}
	archive, err := kept.Gather(ctx, r.lake, *t.Predecessor, copied, format)
	if err != nil {
		return kept.Written{}, err
	}
	defer func() { err = errors.Join(err, archive.Drop(ctx)) }()
	if err := r.catchArchiveUp(ctx, t, archive, p.merges); err != nil {
		return kept.Written{}, err
	}
	switch {
	case t.SoftDelete:
		return archive.WriteDeleted(ctx)
	case !t.Copies():
		return archive.WriteUnknown(ctx)
	}
	return archive.WriteAll(ctx)
}

// takeKept adds kept rows to what the table has pending. In append mode they count as part of the copy, since the
// history follows them too, and they include the changes if the table is replaced.
func (r *round) takeKept(ctx context.Context, t *plan.Table, p *pending, written kept.Written) error {
	if t.SoftDelete {
		p.deleted = written.Files
		return nil
	}
	read := countRows(p.files)
	if written.Instead {
		r.lake.Discard(p.files)
		r.lake.Discard(p.vortex)
		p.files = nil
		p.vortex = nil
	}
	out := output{Files: written.Files}
	if t.Vortex != nil {
		out = output{Files: []lake.File{{Rows: countRows(written.Files)}}, Vortex: written.Files}
	}
	p.take(out)
	p.keptRows = countRows(p.files) - read
	if !t.Copies() {
		return nil
	}
	return p.dropMerges(ctx)
}

// catchArchiveUp applies the changes since the last run, and a new filter.
func (r *round) catchArchiveUp(ctx context.Context, t *plan.Table, archive *kept.Rows, changes []change) error {
	for _, c := range changes {
		if err := r.truncateArchive(ctx, t, archive, c); err != nil {
			return err
		}
		if err := archive.Add(ctx, c.Inserts); err != nil {
			return err
		}
	}
	if !t.Refiltered {
		return nil
	}
	if !t.SoftDelete {
		return r.removeMeeting(ctx, t, archive, "("+t.Filter+") IS NOT TRUE", nil, "its filter leaves out")
	}
	// A live row that the filter now leaves out has not been deleted. If the lake cannot tell those, none is taken for it.
	leftOut := "true"
	if _, _, readable := t.Reading(t.Filter); readable {
		leftOut = "(" + t.Filter + ") IS NOT TRUE"
	}
	return r.removeMeeting(ctx, t, archive, leftOut, []lake.Region{kept.Marked(t.Lake())}, "its filter leaves out")
}

func (r *round) truncateArchive(ctx context.Context, t *plan.Table, archive *kept.Rows, c change) error {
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
func (r *round) removeMeeting(ctx context.Context, t *plan.Table, archive *kept.Rows, condition string, spare []lake.Region, rows string) error {
	columns, nums, readable := t.Reading(condition)
	if !readable {
		r.journal.warn("%s keeps the rows that %s, because the lake lacks the values that would tell them", t.Source, rows)
		return nil
	}
	judge, problem, err := source.NewPredicate(ctx, r.control, t.Source.Relation, condition, nums)
	if err != nil {
		return err
	}
	if problem != "" {
		r.journal.warn("%s keeps the rows that %s, because they are told by a condition that %s", t.Source, rows, problem)
		return nil
	}
	return archive.Remove(ctx, kept.Predicate{
		Columns: columns, Print: t.Print,
		Matching: func(rows int, texts [][][]byte) ([]int32, error) {
			return judge.InUTF8().Passing(ctx, r.control, rows, texts)
		},
	}, spare)
}
