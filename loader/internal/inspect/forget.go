package inspect

import (
	"context"
	"errors"

	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/forget"
	"github.com/lakeferry/lakeferry/loader/internal/state"
	"github.com/lakeferry/lakeferry/loader/internal/upkeep"
)

// Forgetting says what goes of one table.
type Forgetting struct {
	Pipeline string
	Source   state.SourceName
	forget.Counts
}

// Forgetter removes rows that only a lake holds. Like a Dropper it opens no source, and so cannot lock the pipeline.
type Forgetter struct {
	Lake    lake.Options
	Iceberg *upkeep.Iceberg
	// Confirm, if not nil, is shown what would go, unless that is nothing. If it returns an error, nothing does.
	Confirm func(Forgetting) error
}

// Forget looks for the table in one pipeline, or in all if that is empty. It removes everything in one commit.
func (f Forgetter) Forget(ctx context.Context, pipeline, table, where string) (done Forgetting, err error) {
	name, err := parseTable(table)
	if err != nil {
		return done, err
	}
	l, err := lake.Open(ctx, f.Lake)
	if err != nil {
		return done, err
	}
	defer func() { err = errors.Join(err, l.Close()) }()
	t, err := findTarget(ctx, l, pipeline, name)
	if err != nil {
		return done, err
	}
	done = Forgetting{Pipeline: t.state.Pipeline(), Source: t.sourceName()}
	if len(t.record.KeptColumns()) == 0 {
		return done, nil // it has never been in the lake
	}
	condition, err := forget.Parse(ctx, l, where, t.record)
	if err != nil {
		return done, err
	}
	if f.Confirm != nil {
		found, err := forget.Find(ctx, l.Workspace(), t.state, t.record, condition)
		if err != nil {
			return done, err
		}
		intent := done
		intent.Counts = found.Counts
		if !found.Any() {
			return intent, nil
		}
		if err := f.Confirm(intent); err != nil {
			return done, err
		}
	}
	if done.Counts, err = t.forget(ctx, l, condition); err == nil {
		f.Iceberg.Withdraw(ctx, l, t.state)
	}
	return done, err
}

// forget searches under the catalog lock, since commits and compactions give rows other ids.
func (t target) forget(ctx context.Context, l *lake.Lake, condition forget.Condition) (done forget.Counts, err error) {
	if err := l.Shield(ctx, t.state.Claims()); err != nil {
		return done, err
	}
	err = t.state.Intervene(ctx, l, "forget rows of", func(tx *lake.Tx, now *state.State) (state.Amendment, error) {
		record := now.Records[t.record.Source.OID]
		// Which rows may go depends on these.
		if record.Mode != t.record.Mode || record.Retired != t.record.Retired || record.Removed {
			return state.Amendment{}, now.ChangedMeanwhile(t.record)
		}
		tx.UseAllThreads()
		found, err := forget.Find(ctx, tx.Workspace(), now, record, condition)
		if err != nil {
			return state.Amendment{}, err
		}
		done = found.Counts
		return found.Remove(ctx, tx)
	})
	if err != nil {
		return forget.Counts{}, err
	}
	return done, nil
}
