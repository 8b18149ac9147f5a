package loader

import (
	"fmt"
	"testing"

	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

func TestChangesBeyondTheTemporaryFileLimit(t *testing.T) {
	r := newRig(t, "CREATE TABLE log (id serial PRIMARY KEY, line text); CREATE TABLE other (id int PRIMARY KEY)")
	database := scalar[string](t, r.cfg.Source, "SELECT current_database()::text")
	r.exec(fmt.Sprintf("ALTER DATABASE %[1]s SET temp_file_limit = '256kB'; ALTER DATABASE %[1]s SET work_mem = '512kB'", database))
	r.sync()
	r.cfg.Decoders = 2
	overflows := 0
	r.cfg.Logger = onMessage(map[string]func(){"the source had no room for a window of changes, which came from a walsender": func() { overflows++ }})
	// The log holds these lines compressed, so no window is small enough.
	const oversized = "INSERT INTO log (line) SELECT repeat('x', 300000) FROM generate_series(1, 4);;"
	const ordinary = "INSERT INTO other SELECT count(*) FROM other; SELECT pg_logical_emit_message(true, 'padding', repeat('p', 100000));;"
	for _, first := range []string{"SELECT", "ALTER TABLE other ADD holds_all_changes int"} {
		overflows = 0
		r.exec(first + ";;" + ordinary + oversized + ordinary + oversized + ordinary + "SELECT")
		r.cfg.limits.windows = 4
		r.sync()
		wantActions(t, r.report, Merged, Merged)
		if overflows == 0 {
			t.Errorf("after %s no window came from a walsender", first)
		}
	}
	checkMirror(t, r.cfg, r.report)

	// A slot that is behind the lake is read up to the lake's position first.
	conn := testenv.Connect(t, r.cfg.Source)
	slot := slotOf(t, r.cfg.Source)
	if _, err := conn.Exec(t.Context(), "SELECT pg_copy_logical_replication_slot($1, $2, true)", slot, slot+"_behind"); err != nil {
		t.Fatal(err)
	}
	r.cfg.limits.windows = 0
	r.sync(oversized + "SELECT")
	r.exec("SELECT pg_drop_replication_slot('" + slot + "')")
	if _, err := conn.Exec(t.Context(), "SELECT pg_copy_logical_replication_slot($1, $2, false)", slot+"_behind", slot); err != nil {
		t.Fatal(err)
	}
	r.sync("DELETE FROM log WHERE id = 1")
	r.wantAction("log", Merged)
	r.want("SELECT count(*) FROM @log", "19")
}
