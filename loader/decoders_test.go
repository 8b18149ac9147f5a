package loader

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/lakeferry/lakeferry/internal/rig/pgserver"
	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

func TestABacklogIsOneCommitUnlessTheSourceHasNoSlotToSpare(t *testing.T) {
	t.Parallel()
	server := testenv.StartPostgres(t, pgserver.Options{Settings: map[string]string{"max_replication_slots": "5", "max_slot_wal_keep_size": "1GB"}})
	r := &rig{T: t}
	r.cfg, r.reader = folderLake(t, server.URL("postgres"))
	r.cfg.NoCompact = true
	r.cfg.Decoders = 2
	r.cfg.RetryFor = -1
	r.sync("CREATE TABLE t (id serial PRIMARY KEY, n int DEFAULT 0)")
	forked := false
	refused := false
	unwatched := false
	full := false
	admin := testenv.Connect(t, server.URL("template1"))
	admit := func(sessions bool) {
		if _, err := admin.Exec(t.Context(), fmt.Sprint("ALTER DATABASE postgres ALLOW_CONNECTIONS ", sessions)); err != nil {
			t.Error(err)
		}
	}
	// A full server refuses a fork and the look at the slot's limit, in either order.
	notice := func(event *bool) func() {
		return func() {
			*event = true
			admit(!full || refused && unwatched)
		}
	}
	r.cfg.Logger = onMessage(map[string]func(){
		"decoding in copies of the slot":             notice(&forked),
		"going on with the pipeline's own slot":      notice(&refused),
		"going on without watching the slot's limit": notice(&unwatched),
	})
	const takeSlot = "SELECT pg_create_physical_replication_slot('taken_' || count(*)) FROM pg_replication_slots;;"
	for _, step := range []struct {
		before                           string
		full, forked, refused, oneCommit bool
	}{
		{"", false, true, false, true},
		{"", true, true, true, false},
		{takeSlot, false, false, false, false},
		{strings.Repeat(takeSlot, 3) + "ALTER TABLE t ADD holds_all_changes int;;", false, true, true, true},
	} {
		full = step.full
		forked = false
		refused = false
		unwatched = false
		r.exec(step.before + strings.Repeat("INSERT INTO t SELECT FROM generate_series(1, 50); UPDATE t SET n = n + 1;;", 8) + "SELECT")
		r.cfg.limits.windows = 3
		r.cfg.limits.batchBytes = 20_000
		before := r.report.Lake.Snapshot
		r.sync()
		r.wantAction("t", Merged)
		checkMirror(t, r.cfg, r.report)
		commits := r.report.Lake.Snapshot - before
		if forked != step.forked || refused != step.refused || (commits == 1) != step.oneCommit {
			t.Errorf("after %q: forked %t, refused %t, %d commits", step.before, forked, refused, commits)
		}
		if sourceText(t, r.cfg.Source, "SELECT string_agg(confirmed_flush_lsn::text, ' ') FROM pg_replication_slots") != r.report.LSN {
			t.Errorf("after %q the slot is not at the lake's position, or has a copy left", step.before)
		}
	}
}

func TestDecodingBeginsBeforeTheLakeIsOpenAndAWrongGuessIsDropped(t *testing.T) {
	t.Parallel()
	// Its own server has slots to spare, whatever other tests do.
	server := testenv.StartPostgres(t, pgserver.Options{})
	r := &rig{T: t}
	r.cfg, r.reader = folderLake(t, server.URL("postgres"))
	r.cfg.Decoders = 2
	r.sync("CREATE TABLE t (id serial PRIMARY KEY, n int DEFAULT 0)")
	r.cfg.limits.windows = 3
	var log strings.Builder
	r.cfg.Logger = slog.New(slog.NewTextHandler(&log, nil))
	changes := strings.Repeat("INSERT INTO t SELECT FROM generate_series(1, 50); UPDATE t SET n = n + 1;;", 8) + "SELECT"
	catchUp := func(when string, early int) {
		t.Helper()
		log.Reset()
		r.sync()
		r.wantAction("t", Merged)
		checkMirror(t, r.cfg, r.report)
		if !strings.Contains(log.String(), fmt.Sprintf(`"started early"=%d`, early)) {
			t.Errorf("%s, %d stretches should have started early:\n%s", when, early, &log)
		}
		if left := sourceText(t, r.cfg.Source, "SELECT count(*) FROM pg_replication_slots WHERE temporary"); left != "0" {
			t.Errorf("%s, %s copies of the slot are left", when, left)
		}
	}
	r.exec(changes)
	catchUp("with one slot", 2)

	slot := sourceText(t, r.cfg.Source, "SELECT slot_name FROM pg_replication_slots")
	r.exec(fmt.Sprintf("SELECT pg_copy_logical_replication_slot('%s', 'behind');;", slot) + changes)
	r.sync()
	r.exec(fmt.Sprintf("SELECT pg_drop_replication_slot('%[1]s'), pg_copy_logical_replication_slot('behind', '%[1]s');;", slot) + changes)
	catchUp("with the slot behind the lake", 0)

	r.exec("CREATE TABLE keyless AS SELECT 1 n;;" + changes)
	catchUp("after a copy", 0)

	r.exec("DROP TABLE keyless;;" + changes)
	other := &rig{T: t}
	other.cfg, other.reader = folderLake(t, r.cfg.Source)
	other.cfg.Decoders = 2
	other.cfg.limits.windows = 3
	other.sync()
	checkMirror(t, other.cfg, other.report)
	catchUp("beside another lake of the same name", 0)
}
