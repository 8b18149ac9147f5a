package bench

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/lakeferry/lakeferry/bench/internal/child"
	"github.com/lakeferry/lakeferry/bench/internal/engine"
)

// mirror is a pipeline and its lake.
type mirror struct {
	name  string
	place engine.Place
	// saved and bookmark name the copies of the lake and of the slot that every run starts from.
	// slot is empty until those are made.
	saved, bookmark, slot string
}

func (t *trial) newMirror(suffix string) *mirror {
	return &mirror{
		name: t.space.Pipeline() + suffix, bookmark: t.space.Bookmark() + suffix,
		place: engine.Place{Folder: filepath.Join(t.dir, "lake"+suffix)}, saved: filepath.Join(t.dir, "saved"+suffix),
	}
}

func (m *mirror) remove() error {
	return errors.Join(os.RemoveAll(m.place.Folder), os.RemoveAll(m.saved))
}

// save keeps the lake and the slot as they are.
func (t *trial) save(ctx context.Context, m *mirror) (err error) {
	if err := os.Rename(m.place.Folder, m.saved); err != nil {
		return err
	}
	m.slot, err = t.space.SaveSlot(ctx, m.name, m.bookmark)
	return err
}

// rewind undoes the last run.
func (t *trial) rewind(ctx context.Context, m *mirror) (err error) {
	if t.workload.Shared {
		if m.place, err = t.shared.Place(ctx); err != nil {
			return err
		}
		return errors.Join(t.space.Release(ctx), t.shared.Clear(ctx))
	}
	if err := os.RemoveAll(m.place.Folder); err != nil {
		return err
	}
	if m.slot == "" {
		return t.space.Release(ctx)
	}
	if err := cloneLake(m.saved, m.place.Folder); err != nil {
		return err
	}
	return t.space.RestoreSlot(ctx, m.slot, m.bookmark)
}

// sizes returns the bytes of Parquet that the lake had before the run, and has now.
func (t *trial) sizes(ctx context.Context, m *mirror) (before, now int64, err error) {
	if t.workload.Shared {
		now, err = t.shared.ParquetBytes(ctx)
		return 0, now, err
	}
	if before, err = parquetBytes(m.saved); err != nil {
		return 0, 0, err
	}
	now, err = parquetBytes(m.place.Folder)
	return before, now, err
}

// command returns the way to run one of lakeferry's commands on a mirror.
func (t *trial) command(m *mirror, command string, flags ...string) (child.Runner, []string) {
	runner := t.runner
	argv := []string{t.Program, command}
	if t.workload.Shared {
		runner = runner.With("LAKEFERRY_LAKE="+m.place.Catalog, "LAKEFERRY_DATA="+m.place.Data, "LAKEFERRY_METADATA_SCHEMA="+m.place.Schema,
			"LAKEFERRY_S3_ENDPOINT="+t.S3.Endpoint, "LAKEFERRY_S3_REGION="+t.S3.Region, "LAKEFERRY_S3_URL_STYLE="+t.S3.URLStyle,
			"LAKEFERRY_S3_SSL="+strconv.FormatBool(!t.S3.NoSSL))
	} else {
		argv = append(argv, m.place.Folder)
	}
	if t.workload.Settings != "" {
		argv = append(argv, "--config", t.settingsFile())
	}
	return runner, slices.Concat(argv, []string{
		"--json", "--name", m.name, "--workers", strconv.Itoa(t.Workers), "--memory", strconv.FormatInt(t.Memory, 10),
	}, flags)
}

func (t *trial) settingsFile() string { return filepath.Join(t.dir, "settings.yaml") }

func (t *trial) writeSettings() error {
	if t.workload.Settings == "" {
		return nil
	}
	return os.WriteFile(t.settingsFile(), fmt.Appendf(nil, "table_settings:\n  - {match: '%s.*', %s}\n", t.space.Name, t.workload.Settings), 0o600)
}

// cloneLake links the Parquet files, which never change. A copy would leave pages for the timed run's fsync to write.
func cloneLake(from, to string) error {
	return filepath.WalkDir(from, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		target := to + strings.TrimPrefix(path, from)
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

// parquetBytes is 0 for a folder that does not exist.
func parquetBytes(folder string) (bytes int64, err error) {
	if !isFolder(folder) {
		return 0, nil
	}
	err = filepath.Walk(folder, func(path string, info fs.FileInfo, err error) error {
		if err == nil && isDataFile(path) {
			bytes += info.Size()
		}
		return err
	})
	return bytes, err
}

func isDataFile(path string) bool {
	return filepath.Ext(path) == ".parquet" || filepath.Ext(path) == ".vortex"
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}
