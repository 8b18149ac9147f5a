package bench

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/lakeferry/lakeferry/bench/internal/engine"
	"github.com/lakeferry/lakeferry/internal/duck"
)

func (t *trial) settingsFile() string { return filepath.Join(t.dir, "settings.yaml") }

func (t *trial) writeSettings() error {
	if t.workload.Settings == "" {
		return nil
	}
	return os.WriteFile(t.settingsFile(), fmt.Appendf(nil, "table_settings:\n  - {match: '%s.*', %s}\n", t.space.Name, t.workload.Settings), 0o600)
}

// timeQuery runs the workload's query in a new DuckDB.
func (t *trial) timeQuery(ctx context.Context, m *mirror) (seconds float64, err error) {
	db, err := engine.Open(ctx, t.ExtensionDir, t.dir)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	if err := db.ReadLake(ctx, m.place); err != nil {
		return 0, err
	}
	start := time.Now()
	err = db.Exec(ctx, fmt.Sprintf(t.workload.Query, duck.Ident("lake", t.space.Name)))
	return time.Since(start).Seconds(), err
}
