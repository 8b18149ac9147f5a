package loader

import (
	"slices"
	"strings"
	"testing"

	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/internal/extension"
)

// routineTables are the same table in each of the ways to mirror it.
var routineTables = []string{"kept", "log", "masked", "packed"}

func newRoutineRig(t *testing.T) *rig {
	r := newRig(t, "CREATE TYPE size AS ENUM ('s', 'm');"+onEach(`
		CREATE TABLE # (id int CONSTRAINT #_key PRIMARY KEY, fax text, pager text, name text NOT NULL);
		INSERT INTO # VALUES (1, 'f', 'p', 'a'), (2, 'f', 'p', 'b')`),
		TableSettings{Match: []string{"kept"}, History: new(true), SoftDelete: new(true)},
		TableSettings{Match: []string{"log"}, History: new(true)},
		TableSettings{Match: []string{"masked"}, Masks: map[string]string{"name": "hmac"}, Filter: new("id < 100")},
		TableSettings{Match: []string{"packed"}, Format: "vortex"})
	r.cfg.Append = []string{"log", "packed"}
	r.reader.Setup = append(r.reader.Setup, "LOAD "+duck.Literal(extension.Path(r.cfg.ExtensionDir, extension.Vortex)))
	return r
}

// onEach repeats statements for each table, whose name replaces #.
func onEach(statements string) (all string) {
	for _, table := range routineTables {
		all += strings.ReplaceAll(statements, "#", table) + ";"
	}
	return all
}

var routineMigrations = []string{
	onEach("DELETE FROM # WHERE id = 2"),
	onEach("ALTER TABLE # DROP fax; INSERT INTO # VALUES (3, 'p', 'c'); ALTER TABLE # DROP pager, ALTER name DROP NOT NULL"),
	onEach("ALTER TABLE # ADD fax int[] DEFAULT '{7}', ADD size size DEFAULT 's'; INSERT INTO # VALUES (4, 'd', '{}', 'm')"),
	onEach("ALTER TABLE # DROP CONSTRAINT #_key, ADD PRIMARY KEY (id); UPDATE # SET id = 5 WHERE id = 3"),
	`DO $$ BEGIN EXECUTE (SELECT string_agg(format('ALTER PUBLICATION %I OWNER TO pg_database_owner', pubname), ';')
		FROM pg_publication); END $$`,
}

func (r *rig) wantMigrated() {
	r.Helper()
	r.want("SELECT id, name, fax, size, _deleted_at IS NULL FROM @kept",
		"1,a,[7],s,true 2,b,[7],s,false 3,c,[7],s,false 4,d,[],m,true 5,c,[7],s,true")
	r.want("SELECT id, fax, size FROM @masked", "1,[7],s 4,[],m 5,[7],s")
	for _, table := range []string{"log", "packed", "log__history"} {
		r.want("SELECT id, name, fax, size FROM @"+table, "1,a,[7],s 2,b,[7],s 3,c,[7],s 4,d,[],m")
	}
	mustVerifyEqual(r.T, r.cfg)
}

func TestRoutineDDLCopiesNoShapedTable(t *testing.T) {
	r := newRoutineRig(t)
	r.sync()
	r.cfg.TableSettings[2].Masks["pin"] = "hmac"
	r.sync(append(slices.Clone(routineMigrations), "ALTER TABLE masked ADD pin int DEFAULT 1")...)
	wantActions(t, r.report, Merged, Merged, Merged, Merged)
	r.wantMigrated()
	r.want("SELECT id, fax FROM @kept__history", "1,[7] 2,[7] 3,[7] 4,[] 5,[7]")

	// A soft delete takes any row with its key, so it would not notice that two had one.
	r.sync("ALTER TABLE kept DROP CONSTRAINT kept_pkey, REPLICA IDENTITY FULL; INSERT INTO kept VALUES (1, 'twin');" +
		"DELETE FROM kept WHERE name = 'twin'; ALTER TABLE kept ADD PRIMARY KEY (id)")
	r.wantAction("kept", Copied)
	r.want("SELECT name, _deleted_at IS NULL FROM @kept WHERE id = 1", "a,true")
}

func TestRoutineDDLCopiesNothingUnderAFollower(t *testing.T) {
	r := newRoutineRig(t)
	r.sync()
	f := startFollower(t, r.cfg)
	for _, migration := range routineMigrations {
		f.caughtUp()
		r.exec(migration)
	}
	f.caughtUp()
	r.note(f.stop())
	wantActions(t, r.report, Merged, Merged, Merged, Merged)
	r.wantMigrated()
}

func TestADepartedPartitionsChangesFollowItsTablesColumns(t *testing.T) {
	r := newRig(t, `CREATE TABLE log (day int, a text, b text) PARTITION BY LIST (day);
		CREATE TABLE log_1 PARTITION OF log FOR VALUES IN (1); CREATE TABLE log_2 PARTITION OF log FOR VALUES IN (2);
		CREATE TABLE log_3 PARTITION OF log FOR VALUES IN (3)`)
	r.cfg.Append = []string{"log"}
	r.sync()
	r.sync("INSERT INTO log VALUES (1, 'first', 'second')", "DROP TABLE log_1",
		"ALTER TABLE log RENAME a TO c; ALTER TABLE log RENAME b TO a; ALTER TABLE log RENAME c TO b")
	r.wantAction("log", Merged)
	r.want("SELECT b, a FROM @log", "first,second")

	r.sync("ALTER TABLE log DROP b, ADD c text", "INSERT INTO log VALUES (2, 'third', 'fourth')", "DROP TABLE log_2")
	r.wantAction("log", Merged)
	r.want("SELECT a, c FROM @log", "second,- third,fourth")
}

// A commit on the way would give the history two open versions of one key, or let the slot pass what proves a change harmless.
func TestChangesThatNeedAProofLandInOneCommit(t *testing.T) {
	r := newRig(t, "CREATE TABLE t (id int PRIMARY KEY, n int); ALTER TABLE t REPLICA IDENTITY FULL; INSERT INTO t VALUES (1, 1)",
		TableSettings{Match: []string{"t"}, History: new(true)})
	r.sync()
	r.cfg.limits.batchBytes = 1
	r.cfg.limits.commitEvery = 1
	r.sync(`ALTER TABLE t DROP CONSTRAINT t_pkey;; INSERT INTO t VALUES (1, 1);; DELETE FROM t WHERE ctid = '(0,1)';;
		ALTER TABLE t ADD PRIMARY KEY (id)`)
	r.want("SELECT id, n FROM @t__history", "1,1")

	r.cfg.NoCompact = true
	before := r.report.Lake.Snapshot
	r.sync(routineMigrations[len(routineMigrations)-1] + ";; INSERT INTO t VALUES (2);; INSERT INTO t VALUES (3)")
	r.wantAction("t", Merged)
	if commits := r.report.Lake.Snapshot - before; commits != 1 {
		t.Errorf("the changes after a new owner of the publication took %d commits", commits)
	}
}
