package increment

import (
	"context"
	"errors"

	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/plan"
)

// Increment says what the files of a copy stand for that has left out rows. A nil *Increment is for a whole copy.
type Increment struct {
	// Keys holds those of the rows that the files replace. If it is nil, their rows are only added.
	Keys *lake.Staged
	// Gone holds those among them that the source no longer has, or is nil.
	Gone *lake.Staged
}

// Scope returns Keys, which is nil for a whole copy too.
func (i *Increment) Scope() *lake.Staged {
	if i == nil {
		return nil
	}
	return i.Keys
}

// Drop frees the keys.
func (i *Increment) Drop(ctx context.Context) error {
	if i == nil {
		return nil
	}
	return errors.Join(i.Keys.Drop(ctx), i.Gone.Drop(ctx))
}

// Sides is where the source and the lake are.
type Sides struct {
	Sessions *source.Pool
	Snapshot *source.Snapshot
	Encoding *source.Encoding
	Lake     *lake.Lake
}

// errUnexplained is for counts that the rows which were read and those that have gone do not add up to.
var errUnexplained = errors.New("its lake table did not match the source's counts")

// Conclude follows the last of the table's ranges, whose rows are in some files. If those are not enough to bring the lake
// table up to date, the error is a *plan.Replan.
func (w *Watch) Conclude(ctx context.Context, sides Sides, ranges []source.Range, files []lake.File) (*Increment, error) {
	switch {
	// A new row may have the key of one that is marked as deleted.
	case w.allStay() && (!w.table.SoftDelete || len(files) == 0):
		return &Increment{}, nil
	case w.total.old == 0:
		return nil, nil //nolint:nilnil // all rows were read
	case !w.keyed || w.total.foreign:
		return nil, w.table.CopyAgain(plan.Unmergeable, plan.Refresh.Text)
	}
	s := newSearch(w.table, sides, ranges)
	increment, err := s.run(ctx, files, w.total.rows)
	switch {
	case errors.Is(err, errNullKey):
		return nil, w.table.CopyAgain(plan.Unmergeable, plan.Refresh.Text)
	case errors.Is(err, errUnexplained), lake.IsDamage(err):
		return nil, w.table.CopyAgain(plan.Diverged, errUnexplained.Error())
	}
	return increment, err
}
