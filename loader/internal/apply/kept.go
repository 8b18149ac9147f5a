package apply

import (
	"context"
	"errors"
	"fmt"

	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/extract"
	"github.com/lakeferry/lakeferry/loader/internal/kept"
	"github.com/lakeferry/lakeferry/loader/internal/plan"
	"github.com/lakeferry/lakeferry/loader/internal/session"
)

// keepRows writes the rows that only the lake holds, and that must outlast a table's copy. It gives the table's record
// the former columns that those rows need.
//
// Under soft delete it returns their files. In append mode they become part of the copy, since the history follows them
// too, and if the table is replaced they include the changes.
func keepRows(ctx context.Context, s tableCommit, changes *piles, format kept.Format) (deleted []lake.File, err error) {
	t := s.table
	p := s.pending
	if t.Predecessor == nil || !t.Copies() && lake.CountRows(p.Files) == 0 {
		return nil, nil
	}
	written, err := writeKept(ctx, s, *changes, format)
	if err != nil {
		return nil, err
	}
	if narrow := t.TooNarrow(written.Unused); len(narrow) > 0 && s.applier.Options.Unfit == extract.Widen {
		return nil, widen(t, narrow)
	}
	if len(written.Unused) > 0 {
		t.DropFormer(written.Unused)
		s.records[t.Source.OID].Former = t.Former
	}
	if t.SoftDelete {
		return written.Files, nil
	}
	if written.Instead {
		s.applier.Lake.Discard(p.Files)
		p.Files = nil
	}
	p.Files = append(p.Files, written.Files...)
	if !t.Copies() {
		return nil, nil
	}
	return nil, changes.discard(ctx)
}

// keepGone is keepRows for an increment. A row that has gone during a first copy has never been in the lake.
func keepGone(ctx context.Context, s tableCommit) ([]lake.File, error) {
	t := s.table
	gone := s.pending.Increment.Gone
	if !t.SoftDelete || gone == nil || t.Mends() {
		return nil, nil
	}
	copied := s.copied()
	table := copied.Table
	table.Name = t.From
	return kept.WriteMarked(ctx, s.applier.Lake.Workspace(), table, t.UniqueColumns(), gone, copied.At)
}

// widen is for columns whose types were chosen anew from the source's rows, and are too narrow for the kept ones.
func widen(t *plan.Table, columns []int) *plan.Replan {
	revision := plan.Revision{Table: t.Record}
	for _, column := range columns {
		wide, _ := t.Columns[column].Type.Widen()
		revision.Misfits = append(revision.Misfits, plan.Misfit{Column: column, Reason: "in a row that only the lake holds", Fallback: wide})
	}
	return plan.Revise(revision)
}

// writeKept matches a table's copy with the rows that the lake holds.
func writeKept(ctx context.Context, s tableCommit, changes piles, format kept.Format) (_ kept.Written, err error) {
	t := s.table
	rows, err := kept.Gather(ctx, s.applier.Lake, *t.Predecessor, s.copied(), format)
	if err != nil {
		return kept.Written{}, err
	}
	defer func() { err = errors.Join(err, rows.Drop(ctx)) }()
	if err := (oldRows{s.applier.Session, t, rows}).catchUp(ctx, changes); err != nil {
		return kept.Written{}, err
	}
	switch {
	case t.SoftDelete:
		return rows.WriteDeleted(ctx)
	case !t.Copies():
		return rows.WriteUnknown(ctx)
	}
	return rows.WriteAll(ctx)
}

// oldRows is what the lake holds of a table that is being copied.
type oldRows struct {
	session *session.Session
	table   *plan.Table
	rows    *kept.Rows
}

// catchUp applies the changes since the last run, and a new filter.
func (o oldRows) catchUp(ctx context.Context, changes piles) error {
	t := o.table
	for _, p := range changes {
		if err := o.truncate(ctx, p); err != nil {
			return err
		}
		rows, err := p.StageRows(ctx)
		if err != nil {
			return err
		}
		if err := o.rows.Add(ctx, rows); err != nil {
			return err
		}
	}
	if !t.Refiltered {
		return nil
	}
	leftOut := "(" + t.Filter + ") IS NOT TRUE"
	var spare []lake.Region
	if t.SoftDelete {
		// A live row that the filter now leaves out has not been deleted. If the lake cannot tell those rows, no live row
		// is taken for a deleted one.
		spare = []lake.Region{kept.Marked(t.Lake())}
		if _, _, readable := t.Reading(t.Filter); !readable {
			leftOut = "true"
		}
	}
	return o.remove(ctx, leftOut, spare, "its filter leaves out")
}

func (o oldRows) truncate(ctx context.Context, p *pile) error {
	t := o.table
	whole := p.truncated
	var leaves []source.Relation
	if len(p.truncatedLeaves) > 0 {
		whole, leaves = t.Truncation(p.truncatedLeaves)
	}
	if whole {
		return o.rows.Clear(ctx)
	}
	spare, complete := t.DepartedRegions()
	for _, leaf := range leaves {
		which := fmt.Sprintf("were truncated in %s", leaf)
		if !complete && t.SharesKeys(leaf.OID) {
			o.warnKept(which, "the lake cannot tell them from those of a partition that is gone")
			continue
		}
		condition, err := source.PartitionCondition(ctx, o.session.Source.Control, leaf)
		if err != nil {
			return err
		}
		if condition == "" {
			return fmt.Errorf("%s %w", leaf, source.ErrChanged)
		}
		if err := o.remove(ctx, condition, spare, which); err != nil {
			return err
		}
	}
	return nil
}

// remove has Postgres tell the rows that meet a condition in its SQL, since only it knows its hashes and collations.
// which continues the words "the rows that" in a warning.
func (o oldRows) remove(ctx context.Context, condition string, spare []lake.Region, which string) error {
	control := o.session.Source.Control
	columns, nums, readable := o.table.Reading(condition)
	if !readable {
		o.warnKept(which, "the lake lacks the values that would tell them")
		return nil
	}
	predicate, problem, err := source.NewPredicate(ctx, control, o.table.Source.Relation, condition, nums)
	if err != nil {
		return err
	}
	if problem != "" {
		o.warnKept(which, "they are told by a condition that "+problem)
		return nil
	}
	return o.rows.Remove(ctx, kept.Predicate{
		Columns: columns, Print: o.table.Print,
		Matching: func(rows int, texts [][][]byte) ([]int32, error) {
			return predicate.InUTF8().Passing(ctx, control, rows, texts)
		},
	}, spare)
}

func (o oldRows) warnKept(which, why string) {
	o.session.Journal.Warn("%s keeps the rows that %s, because %s", o.table.Source, which, why)
}
