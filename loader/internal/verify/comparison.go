package verify

import (
	"context"
	"errors"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/internal/term"
)

// comparison pairs the rows of one source table with those of one lake table.
type comparison struct {
	table  *table
	source *sourceReader
	ranges []source.Range
	// sourceHash is the table's, or "" if the source's rows are hashed in this process.
	sourceHash string
	lake       *lakeReader
	// lakeRows is the relation of the lake's rows that the source should have.
	lakeRows string
}

// countFunc is told of the bytes and rows that have been read at the source.
type countFunc func(bytes, rows int64)

func countNothing(_, _ int64) {}

// run compares the mirror and, if that is equal, the open versions of its history. It calls startOver if it has to read
// the source from the beginning again.
func (c comparison) run(ctx context.Context, progress Progress, startOver func() Progress) (Result, error) {
	result, err := c.compare(ctx, progress.Add)
	if code := pg.Code(err); c.sourceHash != "" && (code == pg.Untranslatable || code == pg.InvalidBytes) {
		c.sourceHash = ""
		progress = startOver()
		result, err = c.compare(ctx, progress.Add)
	}
	if err == nil && result.Equal() && c.table.record.KeepsHistory() {
		c.lakeRows = c.table.openVersions()
		result, err = c.compare(ctx, countNothing)
		result.InHistory = true
	}
	if damage, ok := errors.AsType[damageError](err); ok {
		result = Result{Damage: damage.Error(), InHistory: result.InHistory}
	} else if err != nil {
		return result, err
	}
	progress.Finish()
	return result, nil
}

// compare looks at single rows only where it must: in buckets that differ, or if Postgres cannot hash them.
func (c comparison) compare(ctx context.Context, count countFunc) (Result, error) {
	if c.sourceHash == "" {
		return c.compareRows(ctx, nil, count)
	}
	rows, suspects, err := c.compareBuckets(ctx, count)
	if err != nil || len(suspects) == 0 {
		return Result{Rows: rows}, err
	}
	result, err := c.compareRows(ctx, suspects, countNothing)
	if err == nil && result.Equal() {
		return Result{}, fault.New(fault.Retry, fault.SourceChanging,
			"%s differs from its lake table in one reading and not in the next", c.table.record.Source).
			WithHint("if it is a view whose rows are not the same in every query, leave it out with %s", term.Tables)
	}
	result.Rows = rows
	return result, err
}
