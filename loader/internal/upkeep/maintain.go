package upkeep

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/lake/maintain"
	"github.com/lakeferry/lakeferry/loader/internal/journal"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// Thorough says what Maintain may remove. Its fields are those of loader.MaintainConfig.
type Thorough struct {
	Keep    *time.Duration
	Grace   time.Duration
	Orphans bool
	DryRun  bool
}

// Maintained says what Maintain has done.
type Maintained struct {
	Compacted []maintain.Compaction
	Cleaning  lake.Cleaning
}

// Maintain compacts the tables of all pipelines of a lake, and removes what is no longer needed.
func Maintain(ctx context.Context, options lake.Options, how Thorough, j *journal.Journal) (done Maintained, err error) {
	l, err := lake.Open(ctx, options)
	if err != nil {
		return done, err
	}
	defer func() { err = errors.Join(err, l.Close()) }()
	held, err := state.ReadHoldings(ctx, l)
	if err != nil {
		return done, err
	}
	if len(held.Pipelines) == 0 {
		j.Warn("the lake has no pipeline, and so no table to compact")
	}
	compacted, compactErr := compactAll(ctx, l, held, how.DryRun)
	done.Compacted = rewritten(j, compacted)
	// Cleaning goes on after a failure, since a full disk is the likeliest.
	clean := maintain.CleanOptions{Folders: held.Folders, Keep: how.Keep, Grace: how.Grace, DryRun: how.DryRun}
	if how.Orphans {
		clean.Orphans = held.Abandoned
	}
	done.Cleaning, err = maintain.Clean(ctx, l, clean)
	if err == nil && how.Keep != nil && !how.DryRun {
		err = forgetExpired(ctx, l, held, *how.Keep == 0 && how.Grace == 0, j)
	}
	return done, cmp.Or(compactErr, err)
}

func compactAll(ctx context.Context, l *lake.Lake, held state.Holdings, dryRun bool) ([]maintain.Compaction, error) {
	if !dryRun {
		if err := l.Shield(ctx, held.Claims); err != nil {
			return nil, err
		}
	}
	return maintain.Compact(ctx, l, maintain.CompactOptions{
		Tables: held.Tables, Layouts: held.Layouts, Thorough: true, DryRun: dryRun, Allow: state.MayCompact(l, held.Pipelines...),
	})
}

// forgetExpired takes expired values out of the catalog's rows, and then out of its file. Routine maintenance can leave
// the file to its next run, as when a long query is in the way. But a run that is to keep nothing must not succeed
// while a value may remain.
func forgetExpired(ctx context.Context, l *lake.Lake, held state.Holdings, keepNothing bool, j *journal.Journal) error {
	if err := maintain.Purge(ctx, l, held.Claims); err != nil {
		return err
	}
	err := l.Vacuum(ctx)
	if err == nil || keepNothing || ctx.Err() != nil {
		return err
	}
	j.Warn("expired values may stay in the catalog's file until the next run: %v", err)
	return nil
}
