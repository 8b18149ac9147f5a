package maintain

import (
	"context"
	"fmt"
	"math"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/lake/internal/meta"
)

// catalogBatch limits the snapshots or files for which the catalog lock is held at once.
const catalogBatch = 2000

// expiry is what goes with the snapshots before the one that was current at a time. The lake can still be read as of then.
type expiry struct {
	// kept is the oldest snapshot that stays.
	kept int64
	// released holds, by name, when each file that is left without a snapshot has left the current version.
	released map[string]time.Time
	// vortex holds the paths of the Vortex files among them, within the data path.
	vortex []string
}

func planExpiry(ctx context.Context, l *lake.Lake, keep time.Duration) (e expiry, err error) {
	if keep == 0 {
		// The catalog's clock may be ahead of this one.
		e.kept, err = lake.CurrentSnapshot(ctx, l)
	} else {
		e.kept, err = meta.LastSnapshotBy(ctx, l, time.Now().Add(-keep))
	}
	if err != nil {
		return e, err
	}
	e.released = map[string]time.Time{}
	err = eachEnded(ctx, l, meta.VortexFiles, e.kept, func(file string, left time.Time) {
		// Anybody can make a view, so the path must not lead out of the data path, nor to a file of somebody's own.
		relative, inside := strings.CutPrefix(file, l.DataPath())
		_, written := meta.FileOwner(path.Base(file))
		if inside && written && path.Clean("/"+relative) == "/"+relative {
			e.released[path.Base(file)] = left
			e.vortex = append(e.vortex, relative)
		}
	})
	if err != nil {
		return e, err
	}
	files := fmt.Sprintf(`
		SELECT path, end_snapshot AS ended FROM %[1]s.ducklake_data_file
		UNION ALL
		SELECT d.path, least(d.end_snapshot, f.end_snapshot) FROM %[1]s.ducklake_delete_file d JOIN %[1]s.ducklake_data_file f USING (data_file_id)`,
		meta.Schema)
	return e, eachEnded(ctx, l, files, e.kept, func(file string, left time.Time) { e.released[path.Base(file)] = left })
}

// eachEnded visits the files that had left the current version by a snapshot, with the time at which they did. The query
// for the files yields each one's path, and the snapshot in which it has ended.
func eachEnded(ctx context.Context, l *lake.Lake, files string, by int64, visit func(file string, left time.Time)) error {
	var file string
	var micros int64
	return l.Each(ctx, fmt.Sprintf(`SELECT path, epoch_us(snapshot_time::TIMESTAMPTZ)
		FROM (FROM (%s) WHERE ended <= %d) ASOF JOIN %s.ducklake_snapshot ON ended <= snapshot_id`, files, by, meta.Schema),
		[]any{&file, &micros}, func() { visit(file, time.UnixMicro(micros)) })
}

// run removes the snapshots, and counts them.
func (e expiry) run(ctx context.Context, l *lake.Lake, dryRun bool) (expired int, err error) {
	var ids []string
	var id string
	query := fmt.Sprintf("SELECT snapshot_id FROM %s.ducklake_snapshot WHERE snapshot_id < %d ORDER BY 1", meta.Schema, e.kept)
	if err := l.Each(ctx, query, []any{&id}, func() { ids = append(ids, id) }); err != nil {
		return 0, err
	}
	if dryRun {
		return len(ids), nil
	}
	for batch := range slices.Chunk(ids, catalogBatch) {
		err := changeCatalog(ctx, l, "CALL ducklake_expire_snapshots('"+lake.Alias+"', versions => ["+strings.Join(batch, ", ")+"])")
		if err != nil {
			return expired, err
		}
		expired += len(batch)
	}
	return expired, scheduleVortex(ctx, l, e.vortex)
}

// changeCatalog runs statements that make no snapshot.
func changeCatalog(ctx context.Context, l *lake.Lake, statements ...string) error {
	_, err := l.Transact(ctx, "", func(tx *lake.Tx) error { return tx.Exec(ctx, statements...) })
	return err
}

// scheduleVortex puts files on DuckLake's list of dead files. If the process ends between the expiry and this, they are orphans.
func scheduleVortex(ctx context.Context, l *lake.Lake, paths []string) error {
	for batch := range slices.Chunk(paths, catalogBatch) {
		for i, file := range batch {
			batch[i] = duck.Literal(file)
		}
		// The ids are beyond any that DuckLake gives to a file.
		err := changeCatalog(ctx, l, fmt.Sprintf(`INSERT INTO %s (data_file_id, path, path_is_relative, schedule_start)
			SELECT %d - (hash(path) >> 2)::BIGINT, path, true, now() FROM unnest([%s]) f(path)`,
			l.MetadataTable("ducklake_files_scheduled_for_deletion"), int64(math.MaxInt64), strings.Join(batch, ", ")))
		if err != nil {
			return err
		}
	}
	return nil
}

// backdate has the grace of some dead files count from when they left the current version, and not from their expiry.
func backdate(ctx context.Context, l *lake.Lake, files []deadFile) error {
	for batch := range slices.Chunk(files, catalogBatch) {
		rows := make([]string, len(batch))
		for i, f := range batch {
			rows[i] = "(" + duck.Literal(f.listed) + ", " + duck.Time(f.since) + ")"
		}
		err := changeCatalog(ctx, l, fmt.Sprintf("UPDATE %s SET schedule_start = since FROM (VALUES %s) f(listed, since) WHERE path = listed",
			l.MetadataTable("ducklake_files_scheduled_for_deletion"), strings.Join(rows, ", ")))
		if err != nil {
			return err
		}
	}
	return nil
}
