package loader

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

// onCatalog returns a pipeline from a new database into a lake whose catalog is "sqlite", "duckdb" or "postgres", and
// whose files are in a folder.
func onCatalog(t *testing.T, kind string) Config {
	t.Helper()
	cfg := newConfig(t)
	cfg.Data = filepath.Join(cfg.Lake, "data")
	switch kind {
	case "duckdb":
		cfg.Lake = "duckdb:" + filepath.Join(cfg.Lake, "catalog.duckdb")
	case "postgres":
		cfg.Lake = testenv.Database(t)
	}
	return cfg
}

// forEachCatalog runs a test on each kind of catalog.
func forEachCatalog(t *testing.T, test func(t *testing.T, cfg Config)) {
	t.Parallel()
	for _, kind := range []string{"sqlite", "duckdb", "postgres"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			test(t, onCatalog(t, kind))
		})
	}
}

// Compacting the records reads the state while the catalog lock is held.
func TestRecordsAreCompactedOnAPostgresCatalog(t *testing.T) {
	t.Parallel()
	cfg := onCatalog(t, "postgres")
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	var report Report
	for n := range 11 {
		testenv.Exec(t, cfg.Source, fmt.Sprintf("CREATE TABLE added_%d AS SELECT %[1]d AS n", n))
		var err error
		report, err = Sync(ctx, cfg)
		if err != nil || ctx.Err() != nil {
			t.Fatalf("sync %d: %v, %v", n, err, ctx.Err())
		}
	}
	checkMirror(t, cfg, report)
	if runInLake(t, cfg, "SELECT count(*) < 8 FROM ducklake_list_files('lake', 'tables_default', schema => '_lakeferry')") != "true" {
		t.Error("no sync has compacted the records")
	}
	done, err := Maintain(ctx, MaintainConfig{Config: cfg})
	if err != nil || !slices.Contains(compactedNames(done), "tables_default") {
		t.Errorf("maintain compacted %v: %v", compactedNames(done), err)
	}
}
