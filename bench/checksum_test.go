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
	options := checksum.Options{ExtensionDir: testenv.ExtensionDir(t), TempDir: t.TempDir()}
	sums, err := checksum.OfSource(ctx, space, options)
	must(err)

	lake := engine.Place{Folder: t.TempDir()}
	db, err := engine.Open(ctx, options.ExtensionDir, options.TempDir)
	must(err)
	defer db.Close()
	must(db.WriteLake(ctx, lake))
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
		if _, err := sums.Check(ctx, lake); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", rows, err, want)
		}
	}
}
