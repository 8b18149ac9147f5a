package bench

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"github.com/lakeferry/lakeferry/bench/internal/child"
	"github.com/lakeferry/lakeferry/bench/internal/engine"
	"github.com/lakeferry/lakeferry/bench/internal/folder"
	"github.com/lakeferry/lakeferry/bench/internal/workload"
)

// keeper holds a lake, and can put it back as it was.
type keeper interface {
	// Place is valid after Restore.
	Place() engine.Place
	// Files returns the sizes of the data and delete files.
	Files(ctx context.Context) (map[string]int64, error)
	// Save keeps the lake as it is. Restore returns to that, or to no lake if nothing was saved.
	Save(ctx context.Context) error
	Restore(ctx context.Context) error
	// Clear removes the lake and what was saved.
	Clear(ctx context.Context) error
}

// role says which of a scene's changes a mirror has when its runs start.
type role int

const (
	mainRole     role = iota // none of those that are timed
	freshRole                // the same, but it has got the earlier ones by a copy
	caughtUpRole             // all
	emptyRole                // not even its first copy
)

// mirror is a pipeline and its lake.
type mirror struct {
	name string
	role role
	// maker is the first trial that needs it.
	maker *trial
	lake  keeper
	// bookmark names the copy of the slot that every run starts from. slot and files are empty until that is made.
	bookmark, slot string
	files          map[string]int64
}

// mirrorFor shares a mirror between trials that differ only in what they time.
func (s *scene) mirrorFor(t *trial, role role) *mirror {
	for _, m := range s.mirrors {
		made := m.maker.workload
		if m.role == role && made.Shared == t.workload.Shared && made.NoSlot == t.workload.NoSlot && made.Shape.Settings == t.workload.Shape.Settings {
			return m
		}
	}
	suffix := fmt.Sprint("_", len(s.mirrors))
	m := &mirror{name: s.space.Pipeline() + suffix, role: role, maker: t, bookmark: s.space.Bookmark() + suffix}
	m.lake = folder.At(filepath.Join(s.dir, "lake"+suffix))
	if t.workload.Shared {
		m.lake = s.shared
	}
	s.mirrors = append(s.mirrors, m)
	return m
}

// save keeps the lake as it is, and the slot unless the runs are to find their changes without one.
func (s *scene) save(ctx context.Context, m *mirror) (err error) {
	if m.files, err = m.lake.Files(ctx); err != nil {
		return err
	}
	if err := m.lake.Save(ctx); err != nil || m.maker.workload.Group == workload.Differences {
		return err
	}
	m.slot, err = s.space.SaveSlot(ctx, m.name, m.bookmark)
	return err
}

// rewind undoes the last run, whichever mirror's it was.
func (s *scene) rewind(ctx context.Context, m *mirror) error {
	if err := os.RemoveAll(s.output()); err != nil {
		return err
	}
	if err := m.lake.Restore(ctx); err != nil {
		return err
	}
	if m.slot == "" {
		return s.space.Release(ctx)
	}
	return s.space.RestoreSlot(ctx, m.slot, m.bookmark)
}

// weigh returns the size of those files that are not among the earlier ones, and that of all.
func weigh(files, earlier map[string]int64) (added, all int64) {
	for name, size := range files {
		all += size
		if _, known := earlier[name]; !known {
			added += size
		}
	}
	return added, all
}

// runnerFor gives lakeferry's commands a mirror's settings. They go as variables, because each command takes other flags.
func (b *benchmark) runnerFor(m *mirror) child.Runner {
	runner := b.runner.With("LAKEFERRY_JSON=true", "LAKEFERRY_NAME="+m.name,
		"LAKEFERRY_WORKERS="+strconv.Itoa(b.Workers), "LAKEFERRY_DECODERS="+strconv.Itoa(b.Decoders),
		"LAKEFERRY_MEMORY="+strconv.FormatInt(b.Memory, 10), "LAKEFERRY_NO_SLOT="+strconv.FormatBool(m.maker.workload.NoSlot))
	if m.maker.workload.Shape.Settings != "" {
		runner = runner.With("LAKEFERRY_CONFIG="+b.settingsFile(m), "LAKEFERRY_MASK_KEY="+workload.MaskKey)
	}
	place := m.lake.Place()
	if place.Folder != "" {
		return runner.With("LAKEFERRY_LAKE=" + place.Folder)
	}
	return runner.With("LAKEFERRY_LAKE="+place.Catalog, "LAKEFERRY_DATA="+place.Data, "LAKEFERRY_METADATA_SCHEMA="+place.Schema,
		"LAKEFERRY_S3_ENDPOINT="+b.S3.Endpoint, "LAKEFERRY_S3_REGION="+b.S3.Region, "LAKEFERRY_S3_URL_STYLE="+b.S3.URLStyle,
		"LAKEFERRY_S3_SSL="+strconv.FormatBool(!b.S3.NoSSL))
}

func (b *benchmark) settingsFile(m *mirror) string { return filepath.Join(b.dir, m.name+".yaml") }

func (b *benchmark) writeSettings(m *mirror) error {
	settings := m.maker.workload.Shape.Settings
	if settings == "" {
		return nil
	}
	return os.WriteFile(b.settingsFile(m), fmt.Appendf(nil, "table_settings:\n  - {match: '%s.*', %s}\n", b.space.Name, settings), 0o600)
}
