package maintain

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/lake/internal/meta"
)

// catalogBatch limits the snapshots or files for which the catalog lock is held at once.
const catalogBatch = 2000

// expire removes the snapshots before the one that was current at a time, so that the lake can still be read as of then.
func expire(ctx context.Context, l *lake.Lake, at time.Time, dryRun bool) (expired int, err error) {
	kept, err := meta.LastSnapshotBy(ctx, l, at)
	if err != nil {
		return 0, err
	}
	vortex, err := releasedVortex(ctx, l, kept)
	if err != nil {
		return 0, err
	}
	var ids []string
	var id string
	query := fmt.Sprintf("SELECT snapshot_id FROM %s.ducklake_snapshot WHERE snapshot_id < %d ORDER BY 1", meta.Schema, kept)
	if err := l.Each(ctx, query, []any{&id}, func() { ids = append(ids, id) }); err != nil {
		return 0, err
	}
	for batch := range slices.Chunk(ids, catalogBatch) {
		if !dryRun {
			err = changeCatalog(ctx, l, "CALL ducklake_expire_snapshots('"+lake.Alias+"', versions => ["+strings.Join(batch, ", ")+"])")
		}
		if err != nil {
			break
		}
		expired += len(batch)
	}
	if err == nil && !dryRun {
		err = scheduleVortex(ctx, l, slices.Collect(maps.Keys(vortex)))
	}
	return expired, err
}

// releasedFiles names the files that expiry up to a time will leave without a snapshot, and says of each whether it had
// left the current version by another time.
func releasedFiles(ctx context.Context, l *lake.Lake, expiry, left time.Time) (map[string]bool, error) {
	kept, keptErr := meta.LastSnapshotBy(ctx, l, expiry)
	by, err := meta.LastSnapshotBy(ctx, l, left)
	if err := errors.Join(keptErr, err); err != nil {
		return nil, err
	}
	vortex, err := releasedVortex(ctx, l, kept)
	if err != nil {
		return nil, err
	}
	released := map[string]bool{}
	for file, ended := range vortex {
		released[path.Base(file)] = ended <= by
	}
	var name string
	var ended int64
	err = l.Each(ctx, fmt.Sprintf(`
		SELECT parse_filename(path), ended FROM (
			SELECT path, end_snapshot AS ended FROM %[1]s.ducklake_data_file
			UNION ALL
			SELECT d.path, least(d.end_snapshot, f.end_snapshot) FROM %[1]s.ducklake_delete_file d JOIN %[1]s.ducklake_data_file f USING (data_file_id)
		) WHERE ended <= %[2]d`, meta.Schema, kept), []any{&name, &ended}, func() { released[name] = ended <= by })
	return released, err
}

// changeCatalog runs statements that make no snapshot.
func changeCatalog(ctx context.Context, l *lake.Lake, statements ...string) error {
	_, err := l.Transact(ctx, "", func(tx *lake.Tx) error { return tx.Exec(ctx, statements...) })
	return err
}
