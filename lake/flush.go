package lake

import (
	"errors"
	"io/fs"
	"path/filepath"
	"strings"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"github.com/lakeferry/lakeferry/internal/store"
	"github.com/lakeferry/lakeferry/lake/internal/engine"
)

// syncFolders flushes the files that DuckLake wrote to the folders since a time, and the folders themselves up to the
// data path's parent. DuckDB flushes no Parquet file, so after a power cut the catalog could name files that are empty.
func (l *Lake) syncFolders(folders map[string]bool, since time.Time) error {
	if l.store.Remote() {
		return nil
	}
	since = since.Add(-2 * time.Second) // file times are coarse
	parents := map[string]bool{filepath.Dir(filepath.Clean(l.DataPath())): true}
	var group errgroup.Group
	group.SetLimit(store.MostSyncs)
	for folder := range folders {
		group.Go(func() error { return l.syncFolder(folder, since) })
		for dir := filepath.Dir(filepath.Clean(folder)); strings.HasPrefix(dir+"/", l.DataPath()) && !parents[dir]; dir = filepath.Dir(dir) {
			parents[dir] = true
		}
	}
	for dir := range parents {
		group.Go(func() error {
			// A parent that cannot be read was not made by this process.
			if err := store.IgnoreMissing(store.Sync(dir)); !errors.Is(err, fs.ErrPermission) {
				return engine.Explain(err)
			}
			return nil
		})
	}
	return group.Wait()
}

func (l *Lake) syncFolder(folder string, since time.Time) error {
	return filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return store.IgnoreMissing(err)
		}
		if !entry.IsDir() && !mayBeNew(entry.Name(), since) {
			return nil
		}
		info, err := entry.Info()
		if err != nil || !entry.IsDir() && info.ModTime().Before(since) {
			return store.IgnoreMissing(err)
		}
		defer l.catalog.Taker().Step()
		return engine.Explain(store.IgnoreMissing(store.Sync(path)))
	})
}

// mayBeNew reports whether DuckLake may have written a file since a time. Its name mostly tells, which spares a follower
// a look at each of thousands.
func mayBeNew(name string, since time.Time) bool {
	rest, ok := strings.CutPrefix(name, "ducklake-")
	id, err := uuid.Parse(rest[:min(len(rest), 36)])
	// The clock may have been set back in between.
	return ok && (err != nil || id.Version() != 7 || time.Unix(id.Time().UnixTime()).After(since.Add(-time.Minute)))
}
