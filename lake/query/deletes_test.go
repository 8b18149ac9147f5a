package query

import (
	"errors"
	"fmt"
	"testing"

	"github.com/lakeferry/lakeferry/internal/rig/laketest"
	"github.com/lakeferry/lakeferry/internal/rig/oracle"
	"github.com/lakeferry/lakeferry/internal/rig/testenv"
	"github.com/lakeferry/lakeferry/lake"
)

// A commit that keeps losing lets DuckLake move it on top of the winner, whose delete from the same file it then misses.
func TestARebasedDeleteDoublesNoRow(t *testing.T) {
	t.Parallel()
	l := laketest.Open(t, lake.Options{Location: testenv.Database(t), MetadataSchema: `it's "odd"`, Data: t.TempDir(), Create: true})
	table := laketest.NumberedTable(t, l, "t")
	laketest.Transact(t, l, func(tx *lake.Tx) error {
		files, err := tx.WriteQuery(t.Context(), table, "SELECT range + 1 AS id, 'row ' || id AS note FROM range(1000)")
		return errors.Join(err, tx.Create(t.Context(), table), tx.AddFiles(t.Context(), table, files))
	})
	foreign := oracle.Open(t, oracle.Lake{
		Attach: l.Attach(), Options: []string{`METADATA_SCHEMA 'it''s "odd"'`, "DATA_INLINING_ROW_LIMIT 0"},
		ExtensionDir: testenv.ExtensionDir(t), Writable: true,
	})
	const interruptions = 10
	attempts := 0
	laketest.Transact(t, l, func(tx *lake.Tx) error {
		err := tx.Remove(t.Context(), table, lake.Region{{Columns: []int{0}, Operator: "IN", Values: []string{"1000"}}})
		attempts++
		if attempts <= interruptions {
			if _, err := foreign.ExecContext(t.Context(), fmt.Sprint("DELETE FROM lake.main.t WHERE id = ", attempts)); err != nil {
				t.Fatal(err)
			}
		}
		return err
	})
	laketest.WantCount(t, l, "SELECT count(*) FROM (FROM lake.main.t WHERE id > 0)", 1000-interruptions-1)
	snapshots, err := Snapshots(t.Context(), l, 1)
	if err != nil || fmt.Sprint(snapshots[0].Tables) != "[{main t [deleted]}]" {
		t.Errorf("the snapshot shows as %+v, %v", snapshots, err)
	}
}
