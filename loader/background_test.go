package loader

import (
	"fmt"
	"path/filepath"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

func TestChangesPassACompactionThatIsHeldUp(t *testing.T) {
	t.Parallel()
	cfg := newConfig(t)
	cfg.Interval = 20 * time.Millisecond
	testenv.Exec(t, cfg.Source, "CREATE TABLE a (id int PRIMARY KEY, n int, note text); INSERT INTO a SELECT generate_series(1, 1000), 0, 'x'")
	// A compaction that has written its files stands still until it is released.
	held := make(chan struct{}, 1)
	release := make(chan struct{})
	following := cfg
	following.Logger = onLog("compacted files are ready", func() {
		select {
		case held <- struct{}{}:
		default:
		}
		<-release
	})
	f := startFollower(t, following)
	releaseAll := sync.OnceFunc(func() { close(release) })
	defer releaseAll()
	folder := f.caughtUp().Tables[0].URL
	step := 0
	change := func() Report {
		step++
		testenv.Exec(t, cfg.Source, fmt.Sprintf("UPDATE a SET n = n + 1 WHERE id %% 50 = %d; DELETE FROM a WHERE id = %[1]d + 500", step))
		return f.caughtUp()
	}
	holdOne := func() {
		for len(held) == 0 {
			change()
		}
		<-held
	}
	// uncommitted counts the table's data files that the catalog does not know.
	uncommitted := func(report Report) int {
		files, _ := filepath.Glob(folder + "lakeferry-*")
		known, _ := strconv.Atoi(lakeText(t, cfg, report, `SELECT count(*)::VARCHAR FROM __ducklake_metadata_lake.ducklake_data_file
			JOIN __ducklake_metadata_lake.ducklake_table t USING (table_id) WHERE table_name = 'a' AND ducklake_data_file.path LIKE '%lakeferry-%'`))
		return len(files) - known
	}

	holdOne()
	change()
	testenv.Exec(t, cfg.Source, "CREATE TABLE b (id int PRIMARY KEY)") // the round for it does not wait either
	report := change()
	checkMirror(t, cfg, report)
	if n := uncommitted(report); n != 1 {
		t.Fatalf("%d files are waiting, want the compaction's", n)
	}
	release <- struct{}{}
	f.until("the compaction had landed", func(r Report) bool { return r.Stages["compact"] > report.Stages["compact"] })
	const landed = `SELECT count(*)::VARCHAR FROM lake.snapshots() WHERE commit_message = 'compaction' AND snapshot_id > `
	if got := lakeText(t, cfg, report, landed+fmt.Sprint(report.Lake.Snapshot)); got != "1" {
		t.Errorf("%s compactions have landed after the changes", got)
	}
	checkMirror(t, cfg, change())

	holdOne()
	testenv.Exec(t, cfg.Source, "ALTER TABLE a DROP note")
	f.caughtUp()
	change()
	f.cancel()
	releaseAll()
	report = f.stop()
	checkMirror(t, cfg, report)
	if n := uncommitted(report); n != 0 || len(report.Warnings) > 0 {
		t.Errorf("the follower has left %d files, and warned %q", n, report.Warnings)
	}
}
