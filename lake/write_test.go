package lake_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakeferry/lakeferry/internal/rig/laketest"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/lake/maintain"
)

func TestCompactKeepsEveryValue(t *testing.T) {
	l := laketest.Fresh(t)
	random := rand.New(rand.NewPCG(1, 2))
	table := lake.Table{Name: lake.Name{Schema: "main", Table: "t"}, Folder: l.DataPath() + "main/t/"}
	var files []lake.File
	for _, rows := range []int{4000, 1, 2500} {
		written, err := l.WriteFiles(t.Context(), table, laketest.ReaderOf(t, laketest.RandomRecords(t, random, laketest.EveryArrowType(), rows, false)))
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

func TestWriteFileLeavesNothingAfterAnError(t *testing.T) {
	t.Parallel()
	l, table := laketest.Fresh(t), lake.Table{Folder: t.TempDir() + "/"}
	records := laketest.RandomRecords(t, rand.New(rand.NewPCG(1, 1)), laketest.EveryArrowType(), 10, false)
	broken := errors.New("broken")
	reader := array.ReaderFromIter(records[0].Schema(), func(yield func(arrow.RecordBatch, error) bool) {
		records[0].Retain()
		_ = yield(records[0], nil) && yield(nil, broken)
	})
	if _, err := l.WriteFiles(t.Context(), table, reader); !errors.Is(err, broken) {
		t.Errorf("got %v, want the reader's error", err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := l.WriteFiles(ctx, table, laketest.ReaderOf(t, records)); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want the context's error", err)
	}
	if left, err := os.ReadDir(table.Folder); err != nil || len(left) > 0 {
		t.Errorf("the folder holds %v, %v", left, err)
	}
}
