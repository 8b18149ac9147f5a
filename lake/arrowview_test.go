package lake

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakeferry/lakeferry/arrowconv"
)

// numbered yields the rows (1, 'row 1'), (2, 'row 2') and so on, for as long as more says.
func numbered(ctx context.Context, t *testing.T, more func(id int) (bool, error)) array.RecordReader {
	builder := arrowconv.NewBuilder([]arrowconv.Column{
		{Name: "id", Type: arrowconv.Type{Kind: arrowconv.Int64}}, {Name: "note", Type: arrowconv.Type{Kind: arrowconv.Text}},
	}, arrowconv.Options{})
	id := 0
	reader := builder.Reader(ctx, func() (bool, error) {
		id++
		if ok, err := more(id); !ok {
			return false, err
		}
		return true, errors.Join(builder.Append(0, []byte(strconv.Itoa(id))), builder.Append(1, []byte("row "+strconv.Itoa(id))))
	})
	t.Cleanup(reader.Release)
	return reader
}

func firstRows(t *testing.T, n int) array.RecordReader {
	return numbered(t.Context(), t, func(id int) (bool, error) { return id <= n, nil })
}

func stageRows(t *testing.T, l *Lake, n int) *Staged {
	t.Helper()
	staged, err := l.Stage(t.Context(), firstRows(t, n))
	if err != nil {
		t.Fatal(err)
	}
	return staged
}

// numberedTable describes a table for the rows of numbered, without making it.
func numberedTable(t *testing.T, l *Lake, name string) Table {
	t.Helper()
	catalog, err := l.Catalog(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	table := Table{Name: Name{"main", name}, Columns: []Column{{"id", "BIGINT"}, {"note", "VARCHAR"}}}
	table.Folder = catalog.NewFolder(table.Name)
	return table
}

func wantCount(t *testing.T, l *Lake, query string, want int64) {
	t.Helper()
	if got, err := l.Count(t.Context(), query); err != nil || got != want {
		t.Errorf("got %d (%v), want %d from: %s", got, err, want, query)
	}
}

func parquetFiles(t *testing.T, table Table) []string {
	t.Helper()
	entries, err := os.ReadDir(table.Folder)
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		t.Fatal(err)
	}
	var names []string
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) == ".parquet" {
			names = append(names, entry.Name())
		}
	}
	return names
}

func wantNoScratch(t *testing.T, l *Lake) {
	t.Helper()
	wantCount(t, l, "SELECT count(*) FROM duckdb_views() WHERE NOT internal", 0)
	wantCount(t, l, "SELECT count(*) FROM duckdb_tables() WHERE database_name IN ('memory', 'temp')", 0)
}

// An Arrow view gives the wrong column to a projection, ignores a filter, and is empty when it is read again.
func TestStagedRowsBearWhatAViewDoesNot(t *testing.T) {
	l := freshLake(t)
	staged := stageRows(t, l, 20_000)
	for range 2 {
		wantCount(t, l, "SELECT count(*) FROM "+staged.table, 20_000)
		wantCount(t, l, "SELECT sum(length(c1))::BIGINT FROM "+staged.table+" WHERE c0 BETWEEN 9 AND 10", int64(len("row 9row 10")))
	}
	if err := staged.Drop(t.Context()); err != nil {
		t.Fatal(err)
	}
	// A view that outlived its stream would crash whoever read it.
	wantNoScratch(t, l)
}

func TestRecordsThatEndEarlyLeaveNothing(t *testing.T) {
	l := freshLake(t)
	table, broken := numberedTable(t, l, "t"), errors.New("the source broke")
	for name, write := range map[string]func(context.Context, array.RecordReader) error{
		"file": func(ctx context.Context, rows array.RecordReader) error {
			_, err := l.WriteFiles(ctx, table, rows)
			return err
		},
		"stage": func(ctx context.Context, rows array.RecordReader) error {
			_, err := l.Stage(ctx, rows)
			return err
		},
	} {
		failing := numbered(t.Context(), t, func(id int) (bool, error) { return id < 150_000, broken })
		if err := write(t.Context(), failing); !errors.Is(err, broken) {
			t.Errorf("%s: got %v, want the reader's own error", name, err)
		}

		// The reader blocks inside DuckDB's scan until its context ends, as one that waits for a socket does.
		ctx, cancel := context.WithCancel(t.Context())
		blocking := numbered(ctx, t, func(id int) (bool, error) {
			if id == 150_000 {
				go cancel()
				<-ctx.Done()
			}
			return true, nil
		})
		if err := write(ctx, blocking); err == nil {
			t.Errorf("%s: a part was taken for the whole", name)
		}
		if files := parquetFiles(t, table); len(files) > 0 {
			t.Errorf("%s: left %v", name, files)
		}
		wantNoScratch(t, l)
	}
}

// A view cannot be made or dropped on a connection that is in a lake transaction, and two scans must not share one.
func TestViewsWorkDuringACommitAndSideBySide(t *testing.T) {
	l := freshLake(t)
	table, files := numberedTable(t, l, "t"), make([][]File, 4)
	_, err := l.Transact(t.Context(), "", func(tx *Tx) error {
		if err := tx.Create(t.Context(), table); err != nil {
			return err
		}
		errs := make([]error, len(files))
		var writers sync.WaitGroup
		for i := range files {
			writers.Go(func() { files[i], errs[i] = l.WriteFiles(t.Context(), table, firstRows(t, 10_000*i)) })
		}
		writers.Wait()
		return errors.Join(errors.Join(errs...), tx.AddFiles(t.Context(), table, slices.Concat(files...)))
	})
	if err != nil {
		t.Fatal(err)
	}
	if rows := []int64{CountRows(files[0]), CountRows(files[1]), CountRows(files[2]), CountRows(files[3])}; !slices.Equal(rows, []int64{0, 10_000, 20_000, 30_000}) {
		t.Errorf("the files have %v rows", rows)
	}
	wantCount(t, l, "SELECT count(*) FROM lake.main.t WHERE note = 'row ' || id", 60_000)
	wantNoScratch(t, l)
}
