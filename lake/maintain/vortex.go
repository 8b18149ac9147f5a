package maintain

import (
	"context"
	"fmt"
	"math"
	"path"
	"slices"
	"strings"

	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/lake/internal/meta"
)

// releasedVortex returns the paths of lakeferry's Vortex files that no snapshot from kept on names, each with the
// snapshot in which it left the current version.
func releasedVortex(ctx context.Context, l *lake.Lake, kept int64) (map[string]int64, error) {
	released := map[string]int64{}
	var file string
	var ended int64
	err := l.Each(ctx, fmt.Sprintf("FROM (%s) WHERE ended <= %d", meta.VortexFiles, kept), []any{&file, &ended}, func() {
		// Anybody can make a view, so the path must not lead out of the data path, nor to a file of somebody's own.
		relative, inside := strings.CutPrefix(file, l.DataPath())
		_, written := meta.FileOwner(path.Base(file))
		if inside && written && path.Clean("/"+relative) == "/"+relative {
			released[file] = ended
		}
	})
	return released, err
}

// scheduleVortex puts files on DuckLake's list of dead files. If the process ends between the expiry and this, they are orphans.
func scheduleVortex(ctx context.Context, l *lake.Lake, paths []string) error {
	for batch := range slices.Chunk(paths, catalogBatch) {
		for i, file := range batch {
			batch[i] = duck.Literal(strings.TrimPrefix(file, l.DataPath()))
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
