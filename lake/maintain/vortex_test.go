package maintain

import (
	"os"
	"testing"
	"time"

	"github.com/lakeferry/lakeferry/internal/rig/laketest"
	"github.com/lakeferry/lakeferry/internal/rig/testenv"
	"github.com/lakeferry/lakeferry/lake"
)

func TestVortexFilesStayWhileASnapshotNamesThem(t *testing.T) {
	t.Parallel()
	laketest.NeedFormats(t)
	for name, location := range map[string]string{"sqlite": t.TempDir(), "postgres": testenv.Database(t)} {
		l := laketest.Open(t, lake.Options{Location: location, Data: t.TempDir(), Create: true})
		table := laketest.NumberedTable(t, l, "log")
		var files []lake.File
		for range 4 {
			files = append(files, laketest.VortexFile(t, l, table, "SELECT 1, 'a'"))
		}
		wantLeft := func(when string, want ...bool) {
			t.Helper()
			for i, file := range files {
				if _, err := os.Stat(file.Path); (err == nil) != want[i] {
					t.Fatalf("%s, %s: file %d should exist: %t", name, when, i, want[i])
				}
			}
		}
		laketest.Publish(t, l, table, files[0], files[1])
		laketest.Publish(t, l, table, files[1], files[2])
		if err := l.Sweep(t.Context(), []lake.Table{table}); err != nil {
			t.Fatal(err)
		}
		wantLeft("after a sweep", true, true, true, false)

		files[3] = laketest.VortexFile(t, l, table, "SELECT 1, 'a'")
		opts := CleanOptions{Grace: time.Hour, Orphans: func(Orphan) bool { return true }}
		if done := clean(t, l, opts); done != (lake.Cleaning{Orphans: lake.Removal{Files: 1, Bytes: files[3].Bytes}}) {
			t.Errorf("%s, orphans: %+v", name, done)
		}
		opts.Keep = new(time.Duration(0))
		if done := clean(t, l, opts); done != (lake.Cleaning{ExpiredSnapshots: 2, Waiting: 1}) {
			t.Errorf("%s, within the grace: %+v", name, done)
		}
		wantLeft("within the grace", true, true, true, false)
		laketest.Publish(t, l, table, files[2])
		if opts.Grace = 0; clean(t, l, opts).Dead != (lake.Removal{Files: 2, Bytes: files[0].Bytes + files[1].Bytes}) {
			t.Errorf("%s: the dead files were miscounted", name)
		}
		wantLeft("after the grace", false, false, true, false)
		laketest.WantCount(t, l, "SELECT count(*) FROM lake.log", 1)
	}
}
