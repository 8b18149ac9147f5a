package bench

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"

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
