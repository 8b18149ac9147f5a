package maintain

import (
	"context"
	"errors"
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
	// released names the files that are left without a snapshot, and says of each whether its grace is over.
	released map[string]bool
	// vortex holds the paths of the Vortex files among them, within the data path.
	vortex []string
}

// planExpiry takes the grace of a file to be over if it had left the current version by the time left.
func planExpiry(ctx context.Context, l *lake.Lake, at, left time.Time) (expiry, error) {
	kept, keptErr := meta.LastSnapshotBy(ctx, l, at)
	by, err := meta.LastSnapshotBy(ctx, l, left)
	if err := errors.Join(keptErr, err); err != nil {
		return expiry{}, err
	}
	e := expiry{kept: kept, released: map[string]bool{}}
	var file string
	var ended int64
	err = l.Each(ctx, fmt.Sprintf("FROM (%s) WHERE ended <= %d", meta.VortexFiles, kept), []any{&file, &ended}, func() {
		// Anybody can make a view, so the path must not lead out of the data path, nor to a file of somebody's own.
		relative, inside := strings.CutPrefix(file, l.DataPath())
		_, written := meta.FileOwner(path.Base(file))
		if inside && written && path.Clean("/"+relative) == "/"+relative {
			e.released[path.Base(file)] = ended <= by
			e.vortex = append(e.vortex, relative)
		}
	})
	if err != nil {
		return e, err
	}
	err = l.Each(ctx, fmt.Sprintf(`
		SELECT parse_filename(path), ended FROM (
			SELECT path, end_snapshot AS ended FROM %[1]s.ducklake_data_file
			UNION ALL
			SELECT d.path, least(d.end_snapshot, f.end_snapshot) FROM %[1]s.ducklake_delete_file d JOIN %[1]s.ducklake_data_file f USING (data_file_id)
		) WHERE ended <= %[2]d`, meta.Schema, kept), []any{&file, &ended}, func() { e.released[file] = ended <= by })
	return e, err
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

// Purge removes the values that the catalog still has of what no snapshot shows. DuckLake's expiry removes the rows of
// dropped tables and of files, but leaves the bounds and defaults of dropped columns, and the bounds that a table has
// from files which are gone. Of the last, Purge removes only those of the claimed tables.
func Purge(ctx context.Context, l *lake.Lake, claims lake.Claims) error {
	ours, err := claimedIDs(ctx, l, claims)
	if err != nil {
		return err
	}
	columns := l.MetadataTable("ducklake_column")
	tableStats := l.MetadataTable("ducklake_table_column_stats")
	fileStats := l.MetadataTable("ducklake_file_column_stats")
	ended := fmt.Sprintf("end_snapshot <= (SELECT min(snapshot_id) FROM %s)", l.MetadataTable("ducklake_snapshot"))
	// A dropped column keeps its row, or DuckLake would give its id, and so its values in old files, to the next new one.
	statements := []string{fmt.Sprintf(`UPDATE %s SET initial_default = NULL, default_value = NULL
		WHERE %s AND (initial_default IS NOT NULL OR default_value IS NOT NULL)`, columns, ended)}
	for _, stats := range []string{tableStats, fileStats, l.MetadataTable("ducklake_file_variant_stats")} {
		statements = append(statements, fmt.Sprintf(`DELETE FROM %s s WHERE NOT EXISTS (
			FROM %s c WHERE c.table_id = s.table_id AND c.column_id = s.column_id AND (%s) IS NOT TRUE)`, stats, columns, ended))
	}
	if len(ours) > 0 {
		// The row is not narrowed, because a running sync may write back the bounds that it has read before.
		statements = append(statements, fmt.Sprintf(`DELETE FROM %s s WHERE table_id IN (%s) AND NOT EXISTS (
			SELECT 1 FROM %s f WHERE f.table_id = s.table_id AND f.column_id = s.column_id
			HAVING bool_or(f.min_value = s.min_value) AND bool_or(f.max_value = s.max_value))`, tableStats, strings.Join(ours, ", "), fileStats))
	}
	statements = append(statements, fmt.Sprintf("DELETE FROM %s WHERE scope = 'table' AND scope_id NOT IN (SELECT table_id FROM %s)",
		l.MetadataTable("ducklake_metadata"), l.MetadataTable("ducklake_table")))
	if err := changeCatalog(ctx, l, statements...); err != nil {
		return fmt.Errorf("remove expired values from the catalog: %w", err)
	}
	return nil
}

func claimedIDs(ctx context.Context, l *lake.Lake, claims lake.Claims) ([]string, error) {
	claims = claims.Folded()
	var ids []string
	var name lake.Name
	var id string
	var named int64
	err := l.Each(ctx, fmt.Sprintf(`
		SELECT schema_name, table_name, table_id, t.begin_snapshot FROM %[1]s.ducklake_table t JOIN %[1]s.ducklake_schema s USING (schema_id)
		WHERE t.end_snapshot IS NULL AND s.end_snapshot IS NULL`, meta.Schema), []any{&name.Schema, &name.Table, &id, &named}, func() {
		if named <= claims[name.Folded()] {
			ids = append(ids, id)
		}
	})
	return ids, err
}
