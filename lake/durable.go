package lake

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/google/uuid"
)

// syncFolders flushes the files that DuckLake wrote to the folders since a time, and the folders themselves up to the
// data path's parent. DuckDB flushes no Parquet file, so after a power cut the catalog could name files that are empty.
func (l *Lake) syncFolders(folders map[string]bool, since time.Time) error {
	if isURL(l.data) {
		return nil
	}
	since = since.Add(-2 * time.Second) // file times are coarse
	parents := map[string]bool{filepath.Dir(filepath.Clean(l.data)): true}
	for folder := range folders {
		err := filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
			if err != nil {
				return ignoreMissing(err)
			}
			if !entry.IsDir() && !mayBeNew(entry.Name(), since) {
				return nil
			}
			info, err := entry.Info()
			if err != nil || !entry.IsDir() && info.ModTime().Before(since) {
				return ignoreMissing(err)
			}
			defer l.turns.Step()
			return ignoreMissing(syncFile(path))
		})
		if err != nil {
			return err
		}
		for dir := filepath.Dir(filepath.Clean(folder)); strings.HasPrefix(dir+"/", l.data) && !parents[dir]; dir = filepath.Dir(dir) {
			parents[dir] = true
		}
	}
	for dir := range parents {
		// A parent that cannot be read was not made by this process.
		if err := ignoreMissing(syncFile(dir)); err != nil && !errors.Is(err, fs.ErrPermission) {
			return err
		}
	}
	return nil
}

// mayBeNew reports whether DuckLake may have written a file since a time. Its name mostly tells, which spares a follower
// a look at each of thousands.
func mayBeNew(name string, since time.Time) bool {
	rest, ok := strings.CutPrefix(name, "ducklake-")
	id, err := uuid.Parse(rest[:min(len(rest), 36)])
	// The clock may have been set back in between.
	return ok && (err != nil || id.Version() != 7 || time.Unix(id.Time().UnixTime()).After(since.Add(-time.Minute)))
}

func syncFile(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return explain(err)
	}
	return explain(errors.Join(f.Sync(), f.Close()))
}

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
