package maintain

import (
	"fmt"
	"testing"
	"time"

	"github.com/lakeferry/lakeferry/internal/rig/laketest"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/lake/internal/meta"
)

func clean(t *testing.T, l *lake.Lake, opts CleanOptions) lake.Cleaning {
	t.Helper()
	all := "SELECT count(*) FROM glob('" + l.DataPath() + "**')"
	before := laketest.Answer(t, l, all)
	opts.DryRun = true
	foreseen, err := Clean(t.Context(), l, opts)
	if err != nil {
		t.Fatal(err)
	}
	laketest.WantAnswer(t, l, all, before)
	opts.DryRun = false
	done, err := Clean(t.Context(), l, opts)
	if err != nil || done != foreseen {
		t.Fatalf("the dry run said %+v, and the real one %+v, %v", foreseen, done, err)
	}
	laketest.WantAnswer(t, l, fmt.Sprintf("(%s) + %d", all, done.Dead.Files+done.Orphans.Files), before)
	return done
}

func TestCleanRemovesOnlyWhatIsDue(t *testing.T) {
	l := laketest.Fresh(t)
	for _, table := range []string{"lake.ours", "lake.theirs"} {
		// The second delete file replaces the first.
		laketest.Exec(t, l, "CREATE TABLE "+table+" AS FROM range(4) r(n)", "DELETE FROM "+table+" WHERE n = 0", "DELETE FROM "+table+" WHERE n = 1")
	}
	opts := CleanOptions{Folders: []string{l.DataPath() + "main/ours/"}, Grace: time.Hour}
	if done := clean(t, l, opts); done != (lake.Cleaning{Waiting: 1}) {
		t.Errorf("within the grace: %+v", done)
	}
	opts.Grace = 0
	if done := clean(t, l, opts); done.Dead.Files != 1 || done.Dead.Bytes == 0 {
		t.Errorf("after the grace: %+v", done)
	}
	laketest.WantAnswer(t, l, "SELECT list(n ORDER BY n) FROM lake.ours AT (VERSION => 2)", "[1, 2, 3]")

	// Snapshots 0 to 7 were made ten days ago, and 7 was current until now.
	compactFully(t, l, "ours", nil)
	laketest.Exec(t, l, "UPDATE "+meta.Schema+".ducklake_snapshot SET snapshot_time = (now() - INTERVAL 10 DAY)::VARCHAR", "DROP TABLE lake.theirs")
	opts.Keep, opts.Grace = new(7*24*time.Hour), time.Hour
	if done := clean(t, l, opts); done.ExpiredSnapshots != 7 || done.Dead.Files != 2 || done.Waiting != 1 {
		t.Errorf("keeping a week: %+v", done)
	}
	laketest.WantAnswer(t, l, "SELECT list(n ORDER BY n) FROM lake.theirs AT (VERSION => 7)", "[2, 3]")
	opts.Keep = new(time.Duration(0))
	if done := clean(t, l, opts); done != (lake.Cleaning{ExpiredSnapshots: 1, Waiting: 3}) {
		t.Errorf("keeping nothing: %+v", done)
	}
	opts.Grace, opts.Orphans = 0, func(Orphan) bool { return true }
	if done := clean(t, l, opts); done.Dead.Files != 3 || done.Orphans.Files != 0 {
		t.Errorf("without grace: %+v", done)
	}
	laketest.WantAnswer(t, l, "SELECT count(*) FROM glob('"+l.DataPath()+"**')", "1")
	laketest.WantAnswer(t, l, "SELECT count(*) FROM "+meta.Schema+".ducklake_files_scheduled_for_deletion", "0")
	laketest.WantAnswer(t, l, "SELECT list(n ORDER BY n) FROM lake.ours", "[2, 3]")
}
