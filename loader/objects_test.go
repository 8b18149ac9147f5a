package loader

import (
	"testing"

	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

func TestAFollowerFollowsTheNamesOfRoles(t *testing.T) {
	t.Parallel()
	cfg := newConfig(t)
	// Roles belong to the server, which other tests share.
	role := sourceText(t, cfg.Source, "SELECT current_database()::text")
	first := `"` + role + ` a=\/""b"`
	second := role + "_second"
	idle := role + "_idle"
	testenv.Exec(t, cfg.Source, "CREATE ROLE "+first+"; CREATE ROLE "+idle+`;
		CREATE TABLE grants (id int PRIMARY KEY, v aclitem[]); CREATE TABLE owners (id int PRIMARY KEY, v regrole)`)
	f := startFollower(t, cfg)
	f.caughtUp()
	for _, sql := range []string{
		"INSERT INTO owners VALUES (1, '" + first + "'); INSERT INTO grants SELECT 1, acldefault('f', v) FROM owners",
		"DROP ROLE " + idle,
		"ALTER ROLE " + first + " RENAME TO " + second,
	} {
		testenv.Exec(t, cfg.Source, sql)
		checkMirror(t, cfg, f.caughtUp())
	}
	testenv.Exec(t, cfg.Source, "DROP ROLE "+second)
	f.caughtUp()
	for _, table := range f.stop().Tables {
		if table.Copied != 2 {
			t.Errorf("%s had its row copied %d times, want once for the rename and once for the drop", table.SourceTable, table.Copied)
		}
	}
	mustVerifyEqual(t, cfg) // the oracle has Postgres read the lake's values, and it refuses a role that is gone
}
