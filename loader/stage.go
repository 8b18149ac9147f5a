package loader

import (
	"context"
	"errors"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakeferry/lakeferry/arrowconv"
	"github.com/lakeferry/lakeferry/cdc"
	"github.com/lakeferry/lakeferry/lake"
	hist "github.com/lakeferry/lakeferry/loader/internal/history"
	"github.com/lakeferry/lakeferry/loader/internal/plan"
)

// stageBatch moves a batch into DuckDB and releases it. It returns the number of row changes.
func (s *stream) stageBatch(ctx context.Context, batch *cdc.Batch) (rows int64, err error) {
	defer s.journal.time("stage")()
	defer batch.Release()
	last := batch.End != 0 && (!s.hold || batch.End >= s.line)
	for _, changes := range batch.Tables {
		t := s.streamed[changes.Table]
		unfit := s.newUnfitHandler(t)
		merges := make([]change, 1)
		if t.Phase == plan.Resuming {
			merges, err = s.reread(ctx, t, changes, unfit)
		} else {
			merges[0], err = s.stageChanges(ctx, t, changes, unfit, last)
		}
		p := s.pendingOf(t)
		p.merges, p.originals = append(p.merges, merges...), append(p.originals, unfit.staged...)
		stale, isStale := errors.AsType[*cdc.StaleError](err)
		switch {
		case isStale:
			s.journal.warn("%s is copied again, because %s", t.Source, stale.Reason)
			return 0, s.markStale(t, plan.Unmergeable, stale.Reason)
		case errors.Is(err, errMisfit):
			s.fallBack(t, unfit.misfits)
			return 0, errLearnt
		case err != nil:
			return 0, fmt.Errorf("changes to %s: %w", t.Source, err)
		}
		p.changes.add(counts{changes.Inserted, changes.Updated, changes.Deleted})
		rows += changes.Inserted + changes.Updated + changes.Deleted
	}
	return rows, nil
}

// stageChanges writes the new rows of the last batch before a commit straight to a file, which is several times faster.
func (s *stream) stageChanges(ctx context.Context, t *plan.Table, changes *cdc.Changes, unfit *unfitHandler, last bool) (m change, err error) {
	if err := s.filter(ctx, t, changes); err != nil {
		return m, err
	}
	summary, filtered := changes.Summary(), t.Filter != ""
	m.Merge = lake.Merge{
		Truncate: changes.Truncated, Key: t.KeyColumns(), Kept: summary.Unsent, RowBytes: summary.RowBytes,
		Lenient: filtered || t.SoftDelete, Marked: t.SoftDelete, Filtered: filtered,
	}
	m.truncated = s.stamp(changes.TruncatedIn.Visible(), changes.TruncatedIn.Clock())
	m.truncatedRelations = changes.TruncatedRelations
	onUnfit := func(misfit *arrowconv.UnfitError, value func(int) (*string, error)) error {
		return unfit.handle(ctx, misfit, value)
	}
	stage := func(reader array.RecordReader) (*lake.Staged, error) {
		defer reader.Release()
		return s.lake.Stage(ctx, reader)
	}
	if summary.Deletes > 0 {
		m.Deletes, err = stage(changes.Deletes(ctx))
	}
	write := func(table lake.Table, reader array.RecordReader) (*lake.Written, error) {
		defer reader.Release()
		return s.lake.Write(ctx, table, reader)
	}
	if err == nil && summary.Inserts > 0 {
		if last && t.Vortex == nil && !t.Reconciles() {
			m.Written, err = write(t.Lake(), changes.Inserts(ctx, onUnfit))
		} else {
			m.Inserts, err = stage(changes.Inserts(ctx, onUnfit))
		}
	}
	if err == nil && summary.Patches > 0 {
		m.Patches, err = stage(changes.Patches(ctx, summary.Unsent, onUnfit))
	}
	versions := changes.VersionSummary()
	m.versions = hist.Versions{Unsent: versions.Unsent, Lenient: filtered}
	if err == nil && versions.Deletes > 0 {
		m.versions.Closings, err = stage(changes.Closings(ctx))
	}
	if err == nil && versions.Inserts > 0 {
		if table, whole := t.LakeHistory().AsStaged(); last && whole {
			m.versions.Written, err = write(table, changes.Versions(ctx, nil, onUnfit))
		} else {
			m.versions.Inserts, err = stage(changes.Versions(ctx, nil, onUnfit))
		}
	}
	if err == nil && versions.Patches > 0 {
		m.versions.Patches, err = stage(changes.Versions(ctx, versions.Unsent, onUnfit))
	}
	if err == nil {
		err = unfit.flush(ctx)
	}
	return m, err
}
