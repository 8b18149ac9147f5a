package lake

import (
	"os"
	"slices"
	"testing"
	"time"

	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

func TestVortexFilesStayWhileASnapshotNamesThem(t *testing.T) {
	t.Parallel()
	needFormats(t)
	for name, location := range map[string]string{"sqlite": t.TempDir(), "postgres": testenv.Database(t)} {
		l := openLake(t, Options{Location: location, Data: t.TempDir(), Create: true})
		table := numberedTable(t, l, "log")
		var files []VortexFile
		for range 4 {
			files = append(files, vortexOf(t, l, table, "SELECT 1, 'a'"))
		}
		wantLeft := func(when string, want ...bool) {
			t.Helper()
			for i, file := range files {
				if _, err := os.Stat(file.Path); (err == nil) != want[i] {
					t.Fatalf("%s, %s: file %d should exist: %t", name, when, i, want[i])
				}
			}
		}
		publish(t, l, table, files[0], files[1])
		publish(t, l, table, files[1], files[2])
		if err := l.Sweep(t.Context(), []Table{table}); err != nil {
			t.Fatal(err)
		}
		wantLeft("after a sweep", true, true, true, false)

		files[3] = vortexOf(t, l, table, "SELECT 1, 'a'")
		opts := CleanOptions{Grace: time.Hour, Orphans: func(string, bool, time.Time) bool { return true }}
		if done := clean(t, l, opts); done != (Cleaning{Orphans: Removal{1, files[3].Bytes}}) {
			t.Errorf("%s, orphans: %+v", name, done)
		}
		opts.Keep = new(time.Duration(0))
		if done := clean(t, l, opts); done != (Cleaning{ExpiredSnapshots: 2, Waiting: 1}) {
			t.Errorf("%s, within the grace: %+v", name, done)
		}
		wantLeft("within the grace", true, true, true, false)
		publish(t, l, table, files[2])
		if opts.Grace = 0; clean(t, l, opts).Dead != (Removal{2, files[0].Bytes + files[1].Bytes}) {
			t.Errorf("%s: the dead files were miscounted", name)
		}
		wantLeft("after the grace", false, false, true, false)
		wantCount(t, l, "SELECT count(*) FROM lake.log", 1)
	}
}

func TestTheVortexExtensionIsLoadedOnlyToReadAView(t *testing.T) {
	t.Parallel()
	needFormats(t)
	folder := t.TempDir()
	writer := openLake(t, Options{Location: folder, Create: true})
	if slices.Contains(writer.ReaderSQL(true), "LOAD vortex") {
		t.Error("readers are told to load the extension for a lake without Vortex tables")
	}
	table := numberedTable(t, writer, "log")
	publish(t, writer, table, vortexOf(t, writer, table, "SELECT 7, 'a'"))
	for name, read := range map[string]func(l *Lake) (string, error){
		"query":   func(l *Lake) (string, error) { return printed(l.Query(t.Context(), "SELECT id FROM log")) },
		"execute": func(l *Lake) (string, error) { return printed(l.Execute(t.Context(), "SELECT id FROM log")) },
		"scan": func(l *Lake) (got string, err error) {
			err = l.Scan(t.Context(), table.Name, nil, "SELECT id FROM lake_rows", 1, func(row []string) { got = row[0] })
			return got, err
		},
	} {
		l := openLake(t, Options{Location: folder})
		if !slices.Contains(l.ReaderSQL(true), "LOAD vortex") {
			t.Error("readers are not told to load the extension")
		}
		wantCount(t, l, "SELECT count(*) FROM duckdb_functions() WHERE function_name = 'read_vortex'", 0)
		if got, err := read(l); err != nil || got == "" || got[len(got)-1] != '7' {
			t.Errorf("%s: %q, %v", name, got, err)
		}
	}
}
