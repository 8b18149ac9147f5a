// Package folder keeps a benchmark's local lake, and puts it back as it was.
package folder

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/lakeferry/lakeferry/bench/internal/engine"
)

// Lake is a folder, and a saved copy of it.
type Lake struct{ live, saved string }

// At makes nothing.
func At(path string) Lake { return Lake{live: path, saved: path + "_saved"} }

// Place returns the lake's place.
func (l Lake) Place() engine.Place { return engine.Place{Folder: l.live} }

// Files returns the sizes of the data and delete files, and of all that is kept for Iceberg's readers.
func (l Lake) Files(context.Context) (map[string]int64, error) {
	files := map[string]int64{}
	return files, filepath.Walk(l.live, func(path string, info fs.FileInfo, err error) error {
		if err == nil && (isDataFile(path) || filepath.Base(filepath.Dir(path)) == "metadata") {
			files[path] = info.Size()
		}
		return err
	})
}

// Save moves the lake away until Restore.
func (l Lake) Save(context.Context) error {
	if err := os.RemoveAll(l.saved); err != nil {
		return err
	}
	return os.Rename(l.live, l.saved)
}

// Restore returns to the saved lake, or to none. It links the data files, which never change: a copy would leave pages
// for the timed run's fsync to write.
func (l Lake) Restore(context.Context) error {
	if err := os.RemoveAll(l.live); err != nil {
		return err
	}
	if _, err := os.Stat(l.saved); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return filepath.WalkDir(l.saved, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		target := l.live + strings.TrimPrefix(path, l.saved)
		if entry.IsDir() {
			return os.Mkdir(target, 0o777)
		}
		if isDataFile(path) && os.Link(path, target) == nil {
			return nil
		}
		content, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		return os.WriteFile(target, content, 0o666)
	})
}

// Clear removes the lake and the saved one.
func (l Lake) Clear(context.Context) error {
	return errors.Join(os.RemoveAll(l.live), os.RemoveAll(l.saved))
}

func isDataFile(path string) bool {
	return filepath.Ext(path) == ".parquet" || filepath.Ext(path) == ".vortex"
}
