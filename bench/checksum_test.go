package bench

import (
	"strings"
	"testing"

	"github.com/lakeferry/lakeferry/bench/internal/checksum"
	"github.com/lakeferry/lakeferry/bench/internal/engine"
	"github.com/lakeferry/lakeferry/bench/internal/scratch"
	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

// The checksum is tested here, because each test binary that links DuckDB costs seconds.
func TestChecksumSeesEveryDifference(t *testing.T) {
	ctx := t.Context()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	space, err := scratch.Create(ctx, server)
	must(err)
	defer func() { must(space.Remove(ctx)) }()
	must(space.Clear(ctx))
	must(space.Exec(ctx, "CREATE TABLE t (a int, b int, doc jsonb, tags text[])", `INSERT INTO t VALUES (1, 2, '{"k": 1}', '{x}'), (3, 4, NULL, '{}')`))
	db, err := engine.Open(ctx, testenv.ExtensionDir(t), t.TempDir())
	must(err)
	defer db.Close()
	sums, err := checksum.OfSource(ctx, db, space, "")
	must(err)

	must(db.Exec(ctx, "ATTACH ':memory:' AS lake"))
	must(db.Exec(ctx, "CREATE SCHEMA lake."+space.Name, "USE lake."+space.Name, "CREATE TABLE t (a BIGINT, b INT, doc VARCHAR, tags VARCHAR[])"))
	for rows, want := range map[string]string{
		`(3, 4, NULL, []), (1, 2, '{"k":1}', ['x'])`:                   "",
		`(3, 4, NULL, []), (1, 2, '{"k":1}', ['x']), (3, 4, NULL, [])`: "3 rows in the lake and 2 at the source",
		`(3, 4, NULL, []), (1, 2, '{"k":2}', ['x'])`:                   "other values",
		`(3, 4, NULL, []), (2, 1, '{"k":1}', ['x'])`:                   "other values",
		`(3, 2, NULL, []), (1, 4, '{"k":1}', ['x'])`:                   "other values",
		`(3, 4, NULL, NULL), (1, 2, '{"k":1}', ['x'])`:                 "other values",
	} {
		must(db.Exec(ctx, "DELETE FROM t", "INSERT INTO t VALUES "+rows))
		if err := sums.Check(ctx, db); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", rows, err, want)
		}
	}

	sums, err = checksum.OfSource(ctx, db, space, "FROM {schema}.t WHERE a = 3")
	must(err)
	must(db.Exec(ctx, "DELETE FROM t", "INSERT INTO t VALUES (3, 4, NULL, []), (5, 6, NULL, [])"))
	must(sums.Check(ctx, db, "FROM t WHERE a < 5"))
	if sums.Check(ctx, db, "FROM t WHERE a < 5", "FROM t WHERE a = 5") == nil {
		t.Error("a second view with other rows has passed")
	}
}
