package lake

import (
	"fmt"
	"testing"

	"github.com/lakeferry/lakeferry/internal/rig/oracle"
	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

// A commit that keeps losing lets DuckLake move it on top of the winner, whose delete from the same file it then misses.
func TestARebasedDeleteDoublesNoRow(t *testing.T) {
	t.Parallel()
	l := openLake(t, Options{Location: testenv.Database(t), MetadataSchema: `it's "odd"`, Data: t.TempDir(), Create: true})
	table := filledTable(t, l, "t", 1000)
	foreign := foreignWriter(t, oracle.Lake{Attach: l.Attach(), Options: []string{`METADATA_SCHEMA 'it''s "odd"'`, "DATA_INLINING_ROW_LIMIT 0"}})
	const interruptions = 10
	attempts := 0
	transact(t, l, func(tx *Tx) error {
		err := tx.Remove(t.Context(), table, Region{{Columns: []int{0}, Operator: "IN", Values: []string{"1000"}}})
		attempts++
		if attempts <= interruptions {
			foreign(fmt.Sprint("DELETE FROM lake.main.t WHERE id = ", attempts))
		}
		return err
	})
	wantCount(t, l, "SELECT count(*) FROM (FROM lake.main.t WHERE id > 0)", 1000-interruptions-1)
	snapshots, err := l.Snapshots(t.Context(), 1)
	if err != nil || fmt.Sprint(snapshots[0].Tables) != "[{main t [deleted]}]" {
		t.Errorf("the snapshot shows as %+v, %v", snapshots, err)
	}
}
