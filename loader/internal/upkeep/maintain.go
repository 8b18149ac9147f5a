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

// Maintenance says what Maintain may remove. Its fields are those of loader.MaintainConfig.
type Maintenance struct {
	Keep                   *time.Duration
	Grace                  time.Duration
	Orphans, Purge, DryRun bool
}

// keepsNothing reports whether all that has left the lake's current version is to go at once.
func (m Maintenance) keepsNothing() bool { return m.Keep != nil && *m.Keep == 0 && m.Grace == 0 }

// Maintained says what Maintain has done.
type Maintained struct {
	Compacted []maintain.Compaction
	Cleaning  lake.Cleaning
	// Purge is nil unless a purge has done all that it can for now.
	Purge *Purged
}

// maintainer is one call of Maintain.
type maintainer struct {
	Maintenance
	lake      *lake.Lake
	held      state.Holdings
	published *Iceberg
	journal   *journal.Journal
	done      Maintained
}

// Maintain compacts the tables of all pipelines of a lake, and removes what is no longer needed.
func Maintain(ctx context.Context, options lake.Options, how Maintenance, published *Iceberg) (_ Maintained, err error) {
	l, err := lake.Open(ctx, options)
	if err != nil {
		return Maintained{}, err
	}
	defer func() { err = errors.Join(err, l.Close()) }()
	m := &maintainer{Maintenance: how, lake: l, published: published, journal: published.Journal}
	if m.held, err = state.ReadHoldings(ctx, l); err != nil {
		return Maintained{}, err
	}
	if len(m.held.Pipelines) == 0 {
		m.journal.Warn("the lake has no pipeline, and so no table to compact")
	}
	if how.Purge {
		err = m.purge(ctx)
	} else {
		err = m.tidy(ctx)
	}
	return m.done, cmp.Or(err, published.Err())
}

// tidy goes on to clean after a failure, since a full disk is the likeliest.
func (m *maintainer) tidy(ctx context.Context) error {
	compactErr := m.compact(ctx, maintain.Compact)
	// Iceberg's snapshots expire before the files that they name can go.
	icebergErr := m.publish(ctx)
	how := m.cleanOptions()
	if m.Orphans {
		how.Orphans = m.abandoned
	}
	var err error
	if m.done.Cleaning, err = maintain.Clean(ctx, m.lake, how); err == nil {
		err = m.scrub(ctx)
	}
	return cmp.Or(compactErr, err, icebergErr)
}

func (m *maintainer) compact(
	ctx context.Context, with func(context.Context, *lake.Lake, maintain.CompactOptions) ([]maintain.Compaction, error),
) error {
	if !m.DryRun {
		if err := m.lake.Shield(ctx, m.held.Claims); err != nil {
			return err
		}
	}
	compacted, err := with(ctx, m.lake, maintain.CompactOptions{
		Tables: m.held.Tables, Layouts: m.held.Layouts, Thorough: true, DryRun: m.DryRun, Allow: state.MayCompact(m.lake, m.held.Pipelines...),
	})
	m.done.Compacted = rewritten(m.journal, compacted)
	return err
}

func (m *maintainer) publish(ctx context.Context) error {
	if m.DryRun {
		return nil
	}
	return m.published.maintain(ctx, m.lake, m.held, m.Grace)
}

func (m *maintainer) cleanOptions() maintain.CleanOptions {
	return maintain.CleanOptions{Folders: m.held.Folders, Keep: m.Keep, Grace: m.Grace, DryRun: m.DryRun}
}

func (m *maintainer) abandoned(o maintain.Orphan) bool {
	return m.held.Abandoned(o.Owner, o.Ours, o.Modified)
}

// scrub takes expired values out of the catalog's rows, and then out of its file, after which the lake may be closed to any
// other use. Routine maintenance can leave the file to its next run, as when a long query is in the way. But a run that is to
// erase must not succeed while a value may remain.
func (m *maintainer) scrub(ctx context.Context) error {
	if m.Keep == nil || m.DryRun {
		return nil
	}
	if err := maintain.Scrub(ctx, m.lake, m.held.Claims); err != nil {
		return err
	}
	err := m.lake.Vacuum(ctx)
	if err == nil || m.Purge || m.keepsNothing() || ctx.Err() != nil {
		return err
	}
	m.journal.Warn("expired values may stay in the catalog's file until the next run: %v", err)
	return nil
}
