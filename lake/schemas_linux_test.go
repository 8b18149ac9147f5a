package lake_test

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/lakeferry/lakeferry/internal/rig/laketest"
	"github.com/lakeferry/lakeferry/lake"
)

// TestNewViewsAndTablesOutlastDuckLakesCache runs itself in a process whose freed memory is overwritten. Once a transaction's bare
// connection passes too, engine.SchemaPins is no longer needed.
func TestNewViewsAndTablesOutlastDuckLakesCache(t *testing.T) {
	if way := os.Getenv("LAKEFERRY_TEST_DEFINES"); way != "" {
		defineAndDropCache(t, way == "bare")
		return
	}
	t.Parallel()
	for _, way := range []string{"pinned", "bare"} {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), "LAKEFERRY_TEST_DEFINES="+way, "TMPDIR="+t.TempDir(), "MALLOC_PERTURB_=165", "GLIBC_TUNABLES=glibc.malloc.tcache_count=0")
		output, err := child.CombinedOutput()
		if crashed := strings.Contains(string(output), "SIGSEGV"); way == "pinned" && err != nil || way == "bare" && !crashed {
			t.Errorf("%s: %v\n%.2000s", way, err, output)
		}
	}
}

// An expiry makes DuckLake drop the schemas that it has loaded, as a lack of memory or a race between two connections can.
func defineAndDropCache(t *testing.T, bare bool) {
	l := laketest.Fresh(t)
	laketest.Exec(t, l, "CREATE TABLE lake.numbers (n int)", "INSERT INTO lake.numbers VALUES (1)", "INSERT INTO lake.numbers VALUES (2)")
	laketest.Transact(t, l, func(tx *lake.Tx) (err error) {
		conn, done := tx.Conn()
		defer done()
		for i, statement := range []string{"CREATE VIEW lake.v AS SELECT 1 AS n", "CREATE TABLE lake.t (n int)"} {
			if bare {
				_, err = conn.ExecContext(t.Context(), statement)
			} else {
				err = tx.Exec(t.Context(), statement)
			}
			if err != nil {
				return err
			}
			laketest.Exec(t, l, fmt.Sprintf("CALL ducklake_expire_snapshots('lake', versions => [%d])", i+1))
		}
		return nil
	})
	laketest.WantAnswer(t, l, "SELECT count(*) FROM information_schema.tables WHERE table_catalog = 'lake'", "3")
}
