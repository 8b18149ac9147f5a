package lake

import (
	"context"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"time"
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
	// the word given to Claim, or empty for a file that DuckLake wrote; ours says whether it lies in one of Folders.
	Orphans func(owner string, ours bool, modified time.Time) bool
	// DryRun changes nothing, and reports what would be done.
	DryRun bool
}

// Cleaning says what Clean did.
type Cleaning struct {
	ExpiredSnapshots int `json:"expired_snapshots"`
	// Dead files are those that no snapshot needs any more, and Orphans those that none ever named.
	Dead    Removal `json:"dead_files"`
	Orphans Removal `json:"orphans"`
	// Waiting counts the dead files that are still within their grace.
	Waiting int `json:"waiting_files"`
}

// Removal counts removed files.
type Removal struct {
	Files int   `json:"files"`
	Bytes int64 `json:"bytes"`
}

// Clean expires snapshots and removes files. It can be stopped at any point, and other writers may be at work.
func (l *Lake) Clean(ctx context.Context, opts CleanOptions) (Cleaning, error) {
	var done Cleaning
	now := time.Now()
	released := map[string]bool{}
	var err error
	if opts.Keep != nil {
		if released, err = l.releasedFiles(ctx, now.Add(-*opts.Keep), now.Add(-opts.Grace)); err != nil {
			return done, err
		}
		if done.ExpiredSnapshots, err = l.expire(ctx, now.Add(-*opts.Keep), opts.DryRun); err != nil {
			return done, fmt.Errorf("expire snapshots: %w", err)
		}
	}
	ours := map[string]bool{}
	for _, folder := range opts.Folders {
		ours[folder] = true
	}
	dead, err := l.deadFiles(ctx, func(deadFile) bool { return true })
	if err != nil {
		return done, err
	}
	due := map[string]deadFile{}
	for name, f := range dead {
		if folder, _ := path.Split(f.path); opts.Keep == nil && !ours[folder] {
			continue
		}
		if released[name] || !f.since.After(time.Now().Add(-opts.Grace)) {
			due[name] = f
		} else {
			done.Waiting++
		}
	}
	for name, old := range released {
		if _, listed := dead[name]; opts.DryRun && !listed && old {
			due[name] = deadFile{}
		} else if opts.DryRun && !listed {
			done.Waiting++
		}
	}
	if len(due) == 0 && opts.Orphans == nil {
		return done, nil
	}
	return done, l.remove(ctx, opts, ours, due, &done)
}

// writtenFile matches the names of the files that lakeferry and DuckLake write. Any other is somebody's own.
var writtenFile = regexp.MustCompile(`^(?:lakeferry-([0-9A-Za-z]+)|ducklake)-[0-9a-f-]{36}(?:-delete|_[0-9a-f]{8}_[0-9a-f]*)?\.(?:parquet|vortex)$`)

func (l *Lake) remove(ctx context.Context, opts CleanOptions, ours map[string]bool, due map[string]deadFile, done *Cleaning) error {
	// Files are told apart by name, which is unique: the same file can be reached by several paths.
	known := map[string]bool{}
	if opts.Orphans != nil {
		var name string
		err := l.Each(ctx, fmt.Sprintf(`SELECT parse_filename(path) FROM (SELECT path FROM %[1]s.ducklake_data_file
			UNION ALL SELECT path FROM %[1]s.ducklake_delete_file UNION ALL SELECT path FROM %[1]s.ducklake_files_scheduled_for_deletion
			UNION ALL SELECT path FROM (%[2]s)) WHERE path IS NOT NULL`, metadata, namedVortexFiles),
			[]any{&name}, func() { known[name] = true })
		if err != nil {
			return err
		}
	}
	var dead, orphaned Removal
	var orphans []string
	err := l.listFiles(ctx, l.data, func(f storedFile) {
		folder, name := path.Split(f.path)
		if _, ok := due[name]; ok {
			dead.Bytes += f.size
		} else if match := writtenFile.FindStringSubmatch(name); match != nil && opts.Orphans != nil && !known[name] &&
			opts.Orphans(match[1], ours[folder], f.modified) {
			orphans, orphaned = append(orphans, f.path), Removal{orphaned.Files + 1, orphaned.Bytes + f.size}
		}
	})
	if dead.Files = len(due); err == nil && !opts.DryRun {
		err = l.removeDead(ctx, slices.Collect(maps.Values(due)))
	}
	if err != nil {
		return fmt.Errorf("remove dead files: %w", err)
	}
	if done.Dead = dead; !opts.DryRun {
		if err := l.removeFiles(ctx, orphans); err != nil {
			return fmt.Errorf("remove orphans: %w", err)
		}
	}
	done.Orphans = orphaned
	return nil
}
