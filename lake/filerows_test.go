package lake

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/lakeferry/lakeferry/internal/duck"
)

func TestAFileHasNoMoreRowsThanADeleteShouldTake(t *testing.T) {
	const rows = 200_000
	l := freshLake(t)
	l.engine.Memory = 8 << 20
	limit := l.engine.DeletableRows()
	query := fmt.Sprintf("SELECT range AS id, 'row ' || range AS file_row_number FROM range(1, %d)", rows+1)
	ofRecords := func(table Table) ([]File, error) { return l.WriteFiles(t.Context(), table, firstRows(t, rows)) }
	ofQuery := func(table Table) ([]File, error) { return l.WriteQuery(t.Context(), table, query) }
	inOrder := func(table Table) ([]File, error) { return l.WriteInOrder(t.Context(), table, query) }
	sorted := Layout{Sort: by("id", "BIGINT", "")}
	for i, c := range []struct {
		name    string
		layout  Layout
		write   func(Table) ([]File, error)
		ordered bool
	}{
		{"records", Layout{}, ofRecords, true},
		{"records that DuckDB writes", Layout{Compression: "gzip"}, ofRecords, false},
		{"sorted records", sorted, ofRecords, true},
		{"a query", Layout{}, ofQuery, false},
		{"a sorted query", sorted, ofQuery, true},
		{"a compaction", Layout{}, inOrder, true},
	} {
		table := numberedTable(t, l, fmt.Sprint("t", i))
		table.Layout = c.layout
		if !strings.Contains(c.name, "records") {
			table.Columns[1].Name = "file_row_number"
		}
		files, err := c.write(table)
		if err != nil {
			t.Fatalf("%s: %v", c.name, err)
		}
		// A file ends only between records.
		if len(files) < 2 || slices.ContainsFunc(files, func(f File) bool { return f.Rows > 2*limit }) {
			t.Errorf("%s: the files are %+v, and the limit is %d rows", c.name, files, limit)
		}
		if left := parquetFiles(t, table); len(left) != len(files) {
			t.Errorf("%s: the folder has %d files instead of %d", c.name, len(left), len(files))
		}
		written := "read_parquet(" + duck.Literal(table.Folder+"*.parquet") + ") r(id, note)"
		wantAnswer(t, l, "SELECT [count(*), count(DISTINCT id) FILTER (note = 'row ' || id)] FROM "+written, fmt.Sprintf("[%d, %[1]d]", rows))
		if c.ordered {
			wantCount(t, l, "SELECT count(*) FROM (SELECT id - lag(id) OVER () AS step FROM "+written+") WHERE step <> 1", 0)
		}
	}
}
