package lake

// This file holds all that reading a lake needs to know of Vortex tables, which package vortex makes as views.

import (
	"context"
	"regexp"
	"strings"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/extension"
	"github.com/lakeferry/lakeferry/internal/store"
	"github.com/lakeferry/lakeferry/lake/internal/engine"
	"github.com/lakeferry/lakeferry/lake/internal/meta"
)

// CheckVortexStore fails unless DuckDB could read Vortex files under the data path. Its reader has a client of its own,
// which ignores DuckDB's secrets.
func (l *Lake) CheckVortexStore() error {
	if !l.store.Remote() {
		return nil
	}
	missing, ok := store.MissingVariables(l.store.files)
	if !ok || !strings.HasPrefix(l.DataPath(), "s3://") {
		return fault.New(fault.Usage, fault.FormatUnsupported, "Vortex tables need a data path that is a folder or starts with s3://").
			WithHint("keep the table in Parquet")
	}
	if len(missing) > 0 {
		return fault.New(fault.Usage, fault.FormatUnsupported, "DuckDB's Vortex reader finds the store only through environment variables").
			WithHint("set %s", strings.Join(missing, " "))
	}
	return nil
}

// LoadVortex loads the extension that reads and writes Vortex files. It costs nothing the second time.
func (l *Lake) LoadVortex(ctx context.Context) error {
	if err := l.CheckVortexStore(); err != nil {
		return err
	}
	return l.LoadExtensions(ctx, extension.Vortex)
}

// hasVortexViews reports whether a view of any snapshot reads Vortex files.
func (l *Lake) hasVortexViews(ctx context.Context) (bool, error) {
	n, err := l.Count(ctx, "SELECT count(*) FROM (FROM "+meta.Schema+".ducklake_view WHERE contains(sql, 'read_vortex') LIMIT 1)")
	return n > 0, err
}

var lacksVortex = regexp.MustCompile(`^Table Function with name "?read_vortex\b`)

// WithViews calls read, and once more if it needed the Vortex extension, which takes long to load.
func (l *Lake) WithViews(ctx context.Context, read func() error) error {
	err := read()
	if f := engine.Dissect(err); f.Kind != "Catalog" || !lacksVortex.MatchString(f.Core) {
		return err
	}
	if err := l.LoadVortex(ctx); err != nil {
		return err
	}
	return read()
}
