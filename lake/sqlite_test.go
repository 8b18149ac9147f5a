package lake_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/lakeferry/lakeferry/internal/rig/laketest"
	"github.com/lakeferry/lakeferry/internal/rig/testenv"
	"github.com/lakeferry/lakeferry/lake"
)

// Removing the log takes a lock that stalls readers, so that happens once, at the end.
func TestASQLiteCatalogKeepsItsLogWhileOpen(t *testing.T) {
	folder := t.TempDir()
	l, err := lake.Open(t.Context(), lake.Options{Location: folder, Create: true, ExtensionDir: testenv.ExtensionDir(t)})
	if err != nil {
		t.Fatal(err)
	}
	logs := func() []string {
		found, _ := filepath.Glob(folder + "/*-wal")
		return found
	}
	laketest.Exec(t, l, "CREATE TABLE lake.t AS SELECT 1 a", "CREATE TABLE memory.scratch AS FROM range(1000000)", "DROP TABLE memory.scratch")
	if len(logs()) != 1 {
		t.Fatal("the log was removed after a commit")
	}
	laketest.WantAnswer(t, l, "SELECT memory_usage_bytes < 1e6 FROM duckdb_memory() WHERE tag = 'IN_MEMORY_TABLE'", "true")
	// Only a log that no reader needs can be emptied.
	if err := l.Vacuum(t.Context()); err != nil {
		t.Error(err)
	}
	if log, err := os.Stat(logs()[0]); err != nil || log.Size() > 0 {
		t.Errorf("the log was not emptied: %v", err)
	}
	if err := l.Close(); err != nil || len(logs()) > 0 {
		t.Errorf("closing gave %v, and left %v", err, logs())
	}
}
