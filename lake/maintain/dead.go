package maintain

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/lake/internal/meta"
)

// deadFile is a file that the catalog has scheduled for deletion.
type deadFile struct {
	// path is whole, and listed is as the catalog has it.
	path, listed string
	since        time.Time
}

// RemoveDead removes the files in some folders that no snapshot has needed for a time, and counts them. Once budget is
// spent it leaves the rest to a later call. It lists no folder, and with nothing to remove it reads one small table.
func RemoveDead(ctx context.Context, l *lake.Lake, folders []string, grace, budget time.Duration) (removed int, err error) {
	began := time.Now()
	ours := setOf(folders)
	done := l.Engine().Serially(ctx)
	due, err := deadFiles(ctx, l, func(f deadFile) bool {
		folder, _ := path.Split(f.path)
		return ours[folder] && began.Sub(f.since) >= grace
	})
	done()
	if err != nil {
		return 0, err
	}
	for batch := range slices.Chunk(slices.Collect(maps.Values(due)), catalogBatch) {
		if err := removeDead(ctx, l, batch); err != nil {
			return removed, err
		}
		removed += len(batch)
		if time.Since(began) >= budget {
			break
		}
	}
	return removed, nil
}

// deadFiles returns the wanted ones by name. It leaves out any that was added once more, and so is still needed.
func deadFiles(ctx context.Context, l *lake.Lake, wanted func(deadFile) bool) (map[string]deadFile, error) {
	dead := map[string]deadFile{}
	var f deadFile
	var micros int64
	scheduled := meta.Schema + ".ducklake_files_scheduled_for_deletion"
	err := l.Each(ctx, fmt.Sprintf("SELECT if(path_is_relative::BOOLEAN, %s, '') || path, path, epoch_us(schedule_start::TIMESTAMPTZ) FROM %s",
		duck.Literal(l.DataPath()), scheduled), []any{&f.path, &f.listed, &micros}, func() {
		f.since = time.UnixMicro(micros)
		if wanted(f) {
			dead[path.Base(f.path)] = f
		}
	})
	if err != nil || len(dead) == 0 {
		return dead, err
	}
	var name string
	err = l.Each(ctx, fmt.Sprintf(`SELECT parse_filename(f.path) FROM %s.ducklake_data_file f
		SEMI JOIN %s s ON parse_filename(f.path) = parse_filename(s.path)`, meta.Schema, scheduled), []any{&name}, func() { delete(dead, name) })
	return dead, err
}

// removeDead removes files before the catalog forgets them, so that a crash leaves no orphan.
func removeDead(ctx context.Context, l *lake.Lake, files []deadFile) error {
	for batch := range slices.Chunk(files, catalogBatch) {
		paths := make([]string, len(batch))
		listed := make([]string, len(batch))
		for i, f := range batch {
			paths[i] = f.path
			listed[i] = duck.Literal(f.listed)
		}
		if err := l.Store().Remove(ctx, paths); err != nil {
			return err
		}
		err := changeCatalog(ctx, l, fmt.Sprintf("DELETE FROM %s WHERE path IN (%s)",
			l.MetadataTable("ducklake_files_scheduled_for_deletion"), strings.Join(listed, ", ")))
		if err != nil {
			return err
		}
	}
	return nil
}
