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
	"github.com/lakeferry/lakeferry/internal/store"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/lake/iceberg"
	"github.com/lakeferry/lakeferry/lake/internal/meta"
)

// CleanOptions says what Clean may remove.
type CleanOptions struct {
	// Folders are those of the tables to clean. With Keep, dead files go wherever they are.
	Folders []string
	// Keep, if not nil, expires the snapshots of the whole lake that have not been current for this long.
	Keep *time.Duration
	// Grace is how long a file stays after it has left the current version, for the queries that are still reading it.
	Grace time.Duration
	// Orphans, if not nil, reports whether a file that the catalog does not know can no longer be added to it. owner is
	// the word given to Lake.Claim, or empty for a file that DuckLake wrote; ours says whether it lies in one of Folders.
	Orphans func(owner string, ours bool, modified time.Time) bool
	// DryRun changes nothing, and reports what would be done.
	DryRun bool
}

// Clean expires snapshots and removes files, but none that a snapshot of package iceberg names. It can be stopped at any point, and other writers may be at work.
func Clean(ctx context.Context, l *lake.Lake, opts CleanOptions) (lake.Cleaning, error) {
	var done lake.Cleaning
	now := time.Now()
	var expiring expiry
	var err error
	if opts.Keep != nil {
		if expiring, err = planExpiry(ctx, l, now.Add(-*opts.Keep), now.Add(-opts.Grace)); err != nil {
			return done, err
		}
		if done.ExpiredSnapshots, err = expiring.run(ctx, l, opts.DryRun); err != nil {
			return done, fmt.Errorf("expire snapshots: %w", err)
		}
	}
	ours := setOf(opts.Folders)
	dead, err := deadFiles(ctx, l, func(deadFile) bool { return true })
	if err != nil {
		return done, err
	}
	due := map[string]deadFile{}
	for name, f := range dead {
		if folder, _ := path.Split(f.path); opts.Keep == nil && !ours[folder] {
			continue
		}
		if expiring.released[name] || !f.since.After(time.Now().Add(-opts.Grace)) {
			due[name] = f
		} else {
			done.Waiting++
		}
	}
	for name, old := range expiring.released {
		if _, listed := dead[name]; opts.DryRun && !listed && old {
			due[name] = deadFile{}
		} else if opts.DryRun && !listed {
			done.Waiting++
		}
	}
	spared, err := spareForIceberg(ctx, l, due)
	if err != nil {
		return done, err
	}
	done.Waiting += spared
	if len(due) == 0 && opts.Orphans == nil {
		return done, nil
	}
	deadBytes, orphans, err := findRemovable(ctx, l, opts, due)
	if err != nil {
		return done, err
	}
	if !opts.DryRun {
		if err := removeDead(ctx, l, slices.Collect(maps.Values(due))); err != nil {
			return done, fmt.Errorf("remove dead files: %w", err)
		}
	}
	done.Dead = lake.Removal{Files: len(due), Bytes: deadBytes}
	if !opts.DryRun {
		if err := l.Store().Remove(ctx, slices.Collect(maps.Keys(orphans))); err != nil {
			return done, fmt.Errorf("remove orphans: %w", err)
		}
	}
	for _, size := range orphans {
		done.Orphans.Files++
		done.Orphans.Bytes += size
	}
	return done, nil
}

// findRemovable lists the data path once. It returns the size of the dead files that are due, and that of each orphan by its path.
func findRemovable(ctx context.Context, l *lake.Lake, opts CleanOptions, due map[string]deadFile) (int64, map[string]int64, error) {
	// Files are told apart by name, which is unique: the same file can be reached by several paths.
	known := map[string]bool{}
	if opts.Orphans != nil {
		var name string
		err := l.Each(ctx, fmt.Sprintf(`SELECT parse_filename(path) FROM (SELECT path FROM %[1]s.ducklake_data_file
			UNION ALL SELECT path FROM %[1]s.ducklake_delete_file UNION ALL SELECT path FROM %[1]s.ducklake_files_scheduled_for_deletion
			UNION ALL SELECT path FROM (%[2]s)) WHERE path IS NOT NULL`, meta.Schema, meta.VortexFiles),
			[]any{&name}, func() { known[name] = true })
		if err != nil {
			return 0, nil, err
		}
	}
	ours := setOf(opts.Folders)
	var deadBytes int64
	orphans := map[string]int64{}
	err := l.Store().List(ctx, l.DataPath(), func(f store.File) {
		folder, name := path.Split(f.Path)
		if _, ok := due[name]; ok {
			deadBytes += f.Size
			return
		}
		owner, written := meta.FileOwner(name)
		if written && opts.Orphans != nil && !known[name] && opts.Orphans(owner, ours[folder], f.Modified) {
			orphans[f.Path] = f.Size
		}
	})
	if err != nil {
		return 0, nil, fmt.Errorf("remove dead files: %w", err)
	}
	return deadBytes, orphans, nil
}

func setOf(folders []string) map[string]bool {
	set := make(map[string]bool, len(folders))
	for _, folder := range folders {
		set[folder] = true
	}
	return set
}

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
	if _, err := spareForIceberg(ctx, l, due); err != nil {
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

// spareForIceberg takes the files that an Iceberg snapshot names out of due, and counts them. None names a list of deleted rows.
func spareForIceberg(ctx context.Context, l *lake.Lake, due map[string]deadFile) (spared int, err error) {
	var data []string
	for name, f := range due {
		if !strings.HasSuffix(name, "-delete.parquet") {
			data = append(data, f.path)
		}
	}
	if len(data) == 0 {
		return 0, nil
	}
	needed, err := iceberg.Needed(ctx, l, data)
	if err != nil {
		return 0, fmt.Errorf("find the dead files that Iceberg tables still need: %w", err)
	}
	for file := range needed {
		if _, isDue := due[path.Base(file)]; isDue {
			delete(due, path.Base(file))
			spared++
		}
	}
	return spared, nil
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
