package spill_test

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakeferry/lakeferry/internal/rig/laketest"
	"github.com/lakeferry/lakeferry/internal/rig/testenv"
	"github.com/lakeferry/lakeferry/lake/spill"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestRecordsOfEveryTypeComeBackInAnyOrder(t *testing.T) {
	l := laketest.Fresh(t)
	schema := laketest.EveryArrowType()
	records := laketest.RandomRecords(t, rand.New(rand.NewPCG(1, 1)), schema, 100, false)
	file := spill.New(l.Engine(), schema)
	for _, record := range records {
		laketest.Must(t, file.Append(record))
	}
	cursor, err := file.Open()
	laketest.Must(t, err)
	defer cursor.Close()
	for i, want := range slices.Backward(records) {
		got, err := cursor.Read(i)
		laketest.Must(t, err)
		rows := []int32{0, 7, 8, 30}
		taken, err := spill.Take(t.Context(), got, rows)
		laketest.Must(t, err)
		if !got.Schema().Equal(schema) || !taken.Schema().Equal(schema) {
			t.Fatalf("the schema has become %s", got.Schema())
		}
		for c, values := range want.Columns() {
			if !array.ApproxEqual(values, got.Column(c), array.WithNaNsEqual(true)) {
				t.Errorf("record %d has %s, want %s", i, got.Column(c), values)
			}
			for at, row := range rows {
				if got, want := taken.Column(c).ValueStr(at), values.ValueStr(int(row)); got != want {
					t.Errorf("took %s of type %s, want %s", got, values.DataType(), want)
				}
			}
		}
		got.Release()
	}
	laketest.Must(t, file.Drop())
	if left, err := os.ReadDir(l.Engine().Spill()); err != nil || len(left) > 0 {
		t.Errorf("dropping left %v, %v", left, err)
	}
}

func TestAWriterThatWasOvertakenSpoilsNoFileOfTheNext(t *testing.T) {
	schema := laketest.EveryArrowType()
	records := laketest.RandomRecords(t, rand.New(rand.NewPCG(1, 1)), schema, 100, false)
	owner := fmt.Sprint("overtaken", rand.Uint64())
	var files []*spill.File
	for range 2 {
		l := laketest.Fresh(t)
		laketest.Must(t, l.Claim(t.Context(), owner))
		file := spill.New(l.Engine(), schema)
		laketest.Must(t, file.Append(records[0]))
		files = append(files, file)
	}
	if err := files[0].Append(records[0]); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the first writer goes on, with %v", err)
	}
}
