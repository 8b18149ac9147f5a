package lake

import (
	"context"
	"strconv"
	"sync"
	"testing"

	"github.com/lakeferry/lakeferry/internal/rig/oracle"
	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

// A stock DuckDB reads a SQLite table by ranges of row ids that it has fixed in an earlier SQLite snapshot. It then
// misses a delete file that a commit has just replaced.
func TestAReaderDuringCommitsSeesNoDeletedRow(t *testing.T) {
	l := freshLake(t)
	tables := []Table{filledTable(t, l, "a", 100), filledTable(t, l, "b", 100)}
	db := oracle.Open(t, oracle.Lake{Attach: l.Attach(), ExtensionDir: testenv.ExtensionDir(t)})
	if _, err := db.Exec("SET threads = 2"); err != nil { // one thread uses no ranges
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	var reader sync.WaitGroup
	defer reader.Wait()
	defer cancel()
	reader.Go(func() {
		for least := int64(200); ctx.Err() == nil; {
			var rows int64
			err := db.QueryRow("SELECT count(*) FROM (FROM lake.main.a UNION ALL FROM lake.main.b) WHERE id % 1 = 0").Scan(&rows)
			if err != nil || rows > least {
				t.Errorf("the tables went from %d to %d rows (%v)", least, rows, err)
				return
			}
			least = rows
		}
	})
	// The tables take turns, because SQLite gives the greatest row id out again once its row has gone.
	for id := 1; id <= 24 && !t.Failed(); id++ {
		transact(t, l, func(tx *Tx) error {
			return tx.Remove(t.Context(), tables[id%2], Region{{Columns: []int{0}, Operator: "IN", Values: []string{strconv.Itoa(id)}}})
		})
	}
}
