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
	// Orphans, if not nil, reports whether a file that the catalog does not know can no longer be added to it.
	Orphans func(Orphan) bool
	// Release, if not nil, is given the paths of the data files that are due, before those that Iceberg names are spared.
	Release func(ctx context.Context, paths []string) error
	// DryRun changes nothing, and reports what would be done.
	DryRun bool
}

// Clean expires snapshots and removes files, but none that a snapshot of package iceberg names. It can be stopped at any
// point, and other writers may be at work.
func Clean(ctx context.Context, l *lake.Lake, opts CleanOptions) (done lake.Cleaning, err error) {
	var expiring expiry
	if opts.Keep != nil {
		if expiring, err = planExpiry(ctx, l, *opts.Keep); err != nil {
			return done, err
		}
		if done.ExpiredSnapshots, err = expiring.run(ctx, l, opts.DryRun); err != nil {
			return done, fmt.Errorf("expire snapshots: %w", err)
		}
	}
	due, waiting, err := sortDead(ctx, l, opts, expiring.released)
	if err != nil {
		return done, err
	}
	if opts.Release != nil && !opts.DryRun {
		if err := opts.Release(ctx, dataPaths(due)); err != nil {
			return done, err
		}
	}
	spared, err := spareForIceberg(ctx, l, due)
	done.Waiting = waiting + spared
	if err != nil || len(due) == 0 && opts.Orphans == nil {
		return done, err
	}
	files, err := listData(ctx, l)
	if err != nil {
		return done, err
	}
	if !opts.DryRun {
		if err := removeDead(ctx, l, slices.Collect(maps.Values(due))); err != nil {
			return done, fmt.Errorf("remove dead files: %w", err)
		}
	}
	done.Dead.Files = len(due)
	for name := range due {
		done.Dead.Bytes += files[name].Size
		delete(files, name)
	}
	if opts.Orphans == nil {
		return done, nil
	}
	orphans, err := orphansAmong(ctx, l, files, opts.Folders)
	if err != nil {
		return done, err
	}
	orphans = slices.DeleteFunc(orphans, func(o Orphan) bool { return !opts.Orphans(o) })
	done.Orphans, err = RemoveOrphans(ctx, l, orphans, opts.DryRun)
	return done, err
}

// sortDead returns the dead files whose grace is over, by name, and counts the others. released is as in an expiry.
func sortDead(ctx context.Context, l *lake.Lake, opts CleanOptions, released map[string]time.Time) (map[string]deadFile, int, error) {
	ours := setOf(opts.Folders)
	due, err := deadFiles(ctx, l, func(f deadFile) bool {
		folder, _ := path.Split(f.path)
		return opts.Keep != nil || ours[folder]
	})
	if err != nil {
		return nil, 0, err
	}
	for name, left := range released {
		if f, listed := due[name]; listed || opts.DryRun {
			f.since = left
			due[name] = f
		}
	}
	var waiting int
	var backdated []deadFile
	for name, f := range due {
		if opts.Grace == 0 || time.Since(f.since) >= opts.Grace {
			continue
		}
		waiting++
		delete(due, name)
		if _, isNew := released[name]; isNew && !opts.DryRun {
			backdated = append(backdated, f)
		}
	}
	return due, waiting, backdate(ctx, l, backdated)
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

// spareForIceberg takes the files that an Iceberg snapshot names out of due, and counts them.
func spareForIceberg(ctx context.Context, l *lake.Lake, due map[string]deadFile) (spared int, err error) {
	data := dataPaths(due)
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

// dataPaths returns those of the files that hold rows.
func dataPaths(files map[string]deadFile) (paths []string) {
	for name, f := range files {
		if !isDeleteList(name) {
			paths = append(paths, f.path)
		}
	}
	return paths
}

func isDeleteList(file string) bool { return strings.HasSuffix(file, "-delete.parquet") }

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
