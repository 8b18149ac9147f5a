package lake

import (
	"context"
	"fmt"
	"math"
	"path"
	"slices"
	"strings"

	"github.com/lakeferry/lakeferry/internal/duck"
)

// namedVortexFiles is a query for the Vortex files that the views of the remaining snapshots name: each one's path, and
// the snapshot in which the last of those views ended, or NULL while one is current.
const namedVortexFiles = `
	SELECT replace(quoted, '''''', '''') AS path, if(bool_or(end_snapshot IS NULL), NULL, max(end_snapshot)) AS ended
	FROM (SELECT unnest(regexp_extract_all(sql, '''((?:[^'']|'''')*)''', 1)) AS quoted, end_snapshot FROM ` + metadata + `.ducklake_view
		WHERE contains(sql, '.vortex'))
	WHERE ends_with(quoted, '.vortex') GROUP BY ALL`

// releasedVortex returns the paths of lakeferry's Vortex files that no snapshot from kept on names, each with the
// snapshot in which it left the current version.
func (l *Lake) releasedVortex(ctx context.Context, kept int64) (map[string]int64, error) {
	released := map[string]int64{}
	var file string
	var ended int64
	err := l.Each(ctx, fmt.Sprintf("FROM (%s) WHERE ended <= %d", namedVortexFiles, kept), []any{&file, &ended}, func() {
		if strings.HasPrefix(file, l.data) && path.Clean("/"+file[len(l.data):]) == "/"+file[len(l.data):] && writtenFile.MatchString(path.Base(file)) {
			released[file] = ended
		}
	})
	return released, err
}

// scheduleVortex puts files on DuckLake's list of dead files. If the process ends between the expiry and this, they are orphans.
func (l *Lake) scheduleVortex(ctx context.Context, paths []string) error {
	for batch := range slices.Chunk(paths, catalogBatch) {
		for i, file := range batch {
			batch[i] = duck.Literal(strings.TrimPrefix(file, l.data))
		}
		// The ids are beyond any that DuckLake gives to a file.
		err := l.changeCatalog(ctx, fmt.Sprintf(`INSERT INTO %s (data_file_id, path, path_is_relative, schedule_start)
			SELECT %d - (hash(path) >> 2)::BIGINT, path, true, now() FROM unnest([%s]) f(path)`,
			l.metadataTable("ducklake_files_scheduled_for_deletion"), int64(math.MaxInt64), strings.Join(batch, ", ")))
		if err != nil {
			return err
		}
	}
	return nil
}
