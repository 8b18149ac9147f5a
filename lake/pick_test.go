package lake

import (
	"fmt"
	"testing"

	"github.com/lakeferry/lakeferry/lake/internal/engine"
)

func TestPickEachTakesOneEqualRowForEach(t *testing.T) {
	l := freshLake(t)
	// Of 3,000 values, a third each are in the table once, twice and three times. Each row has a place of its own.
	const held = "SELECT v::VARCHAR AS v, nth AS place FROM range(3000) a(v), range(3) b(nth) WHERE nth <= v % 3"
	// One of each even value goes, and a second one of every fourth that has it.
	const going = "SELECT v::VARCHAR, v * 10 + nth FROM range(0, 3000, 2) a(v), range(2) b(nth) WHERE nth = 0 OR v % 4 = 0 AND v % 3 > 0"
	inLake(t, l, "CREATE TABLE memory.going (c0, c1) AS "+going)
	staged := &Staged{session: l, table: "memory.going", rows: 2000}
	for i, c := range []struct {
		place  string
		memory int64
		thrift engine.Thrift
	}{{"place", 1 << 30, engine.Ample}, {"place", 256 << 10, engine.Ample}, {"place", 1 << 20, engine.Tight}, {"rowid", 1 << 20, engine.Tight}} {
		table := numberedTable(t, l, fmt.Sprint("t", i))
		table.Columns = []Column{{"v", "VARCHAR"}, {c.place, "BIGINT"}}
		inLake(t, l, fmt.Sprintf("CREATE TABLE %s (v, %s) AS %s", table.Name.SQL(), c.place, held))
		l.engine.Memory = c.memory
		transact(t, l, func(tx *Tx) error {
			tx.thrift = c.thrift
			picked, err := tx.PickEach(t.Context(), staged, 1, Candidates{Table: table, Columns: []int{0}, Where: "true", Order: table.Ref(1)})
			if err != nil {
				return err
			}
			matched, err := tx.Count(t.Context(), fmt.Sprintf("SELECT count(*) FROM %s t JOIN %s s USING (%s) WHERE s.c1 = t.v::INT * 10 + %s",
				picked.Rows, picked.IDs, RowID, table.Ref(1)))
			if err != nil {
				return err
			}
			deleted, err := picked.Delete(t.Context())
			if matched != staged.rows || deleted != staged.rows {
				t.Errorf("%+v: of %d rows, %d went with the right one, and %d were deleted", c, staged.rows, matched, deleted)
			}
			return err
		})
		const sums = "SELECT [count(*), sum(hash(v, place))] FROM (%s) r(v, place)"
		left := "FROM (" + held + ") WHERE v::INT * 10 + place NOT IN (SELECT c1 FROM memory.going)"
		wantAnswer(t, l, fmt.Sprintf(sums, "FROM "+table.Name.SQL()), answer(t, l, fmt.Sprintf(sums, left)))
	}
}
