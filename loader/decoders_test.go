package loader

import (
	"fmt"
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
	full := false
	admin := testenv.Connect(t, server.URL("template1"))
	admit := func(sessions bool) {
		if _, err := admin.Exec(t.Context(), fmt.Sprint("ALTER DATABASE postgres ALLOW_CONNECTIONS ", sessions)); err != nil {
			t.Error(err)
		}
	}
	r.cfg.Logger = onMessage(map[string]func(){
		"decoding in copies of the slot": func() {
			forked = true
			admit(!full)
		},
		"going on with the pipeline's own slot":      func() { refused = true },
		"going on without watching the slot's limit": func() { admit(true) },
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
