package lake_test

import (
	"math/rand/v2"
	"testing"

	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/lake/internal/laketest"
	"github.com/lakeferry/lakeferry/lake/maintain"
)

func TestCompactKeepsEveryValue(t *testing.T) {
	l := laketest.Fresh(t)
	random := rand.New(rand.NewPCG(1, 2))
	table := lake.Table{Name: lake.Name{Schema: "main", Table: "t"}, Folder: l.DataPath() + "main/t/"}
	var files []lake.File
	for _, rows := range []int{4000, 1, 2500} {
		written, err := l.WriteFiles(t.Context(), table, lake.RandomRows(t, random, rows))
		if err != nil {
			t.Fatal(err)
		}
		files = append(files, written...)
	}
	laketest.Exec(t, l, "CREATE TABLE lake.t AS FROM '"+files[0].Path+"' LIMIT 0")
	laketest.Transact(t, l, func(tx *lake.Tx) error { return tx.AddFiles(t.Context(), table, files) })
	const digest = "SELECT [count(*), sum(hash(r::VARCHAR))] FROM (FROM lake.t) r"
	before := laketest.Answer(t, l, digest)
	if _, err := maintain.Compact(t.Context(), l, maintain.CompactOptions{Tables: []lake.Name{table.Name}, Thorough: true}); err != nil {
		t.Fatal(err)
	}
	laketest.WantAnswer(t, l, "SELECT count(*) FROM ducklake_list_files('lake', 't')", "1")
	laketest.WantAnswer(t, l, digest, before)
}
