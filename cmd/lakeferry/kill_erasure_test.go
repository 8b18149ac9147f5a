package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/lakeferry/lakeferry/internal/rig/oracle"
	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

const erasureSettings = `
unfit: "null"
table_settings:
  - {match: people, soft_delete: true, history: true, iceberg: true}
  - {match: log, mode: append, format: vortex}
`

// lifeOfErasures erases one person after another, and kills each command of that once before it lets it finish.
func (k *killer) lifeOfErasures(t *testing.T, seed uint64) {
	k.random = rand.New(rand.NewPCG(seed, 0))
	s := &killSite{crashSite: newCrashSite(t)}
	s.config = filepath.Join(t.TempDir(), "lakeferry.yaml")
	if err := os.WriteFile(s.config, []byte(erasureSettings), 0o600); err != nil {
		t.Fatal(err)
	}
	testenv.Exec(t, s.source, `CREATE TABLE people (id int PRIMARY KEY, name text, odd text[]); CREATE TABLE log (id int, name text);
		INSERT INTO people SELECT n, 'stays', '{{stays}}' FROM generate_series(1, 500) n; INSERT INTO log SELECT id, name FROM people`)
	k.sync(s)
	twice := func(stage string, between func(), args ...string) {
		k.strike(s, stage, 1, args...)
		between()
		k.finish(s, args...)
	}
	ask := func(query string) string {
		return s.finish("query", s.lake, query, "--format", "csv").stdout.String()
	}
	for n := range k.each {
		id := 1000 + n
		testenv.Exec(t, s.source, fmt.Sprintf("INSERT INTO people VALUES (%[1]d, 'ERASED', '{{ERASED}}'); INSERT INTO log VALUES (%[1]d, 'ERASED')", id))
		twice("sync before an erasure", func() {}, "sync", s.source, s.lake)
		testenv.Exec(t, s.source, "DELETE FROM people WHERE name = 'ERASED'")
		k.sync(s)
		twice("forget", func() {
			const left = `SELECT count(*) AS n FROM (SELECT name FROM people UNION ALL SELECT name FROM people__history
				UNION ALL SELECT value FROM _lakeferry.unfit_default) WHERE contains(name, 'ERASED')`
			if got := ask(left); got != "n\n3\n" && got != "n\n0\n" {
				t.Errorf("the killed forget has left %q of three rows", got)
			}
		}, "forget", s.lake, "people", "--where", "name = 'ERASED'", "--yes")
		twice("forget", func() {}, "forget", s.lake, "log", "--where", "name = 'ERASED'", "--yes")
		twice("purge", func() {}, "maintain", s.lake, "--keep", "0s", "--grace", "0s", "--purge")
		if found := oracle.Search(t, s.reader(), s.lake, "ERASED|stays"); len(found) != 1 || found["stays"] == "" {
			t.Fatalf("after the purge, the search finds %v", found)
		}
	}
	s.finish("verify", s.source, s.lake)
	const counts = `SELECT (SELECT count(*) FROM people__history) AS versions, (SELECT count(*) FROM log) AS log,
		(SELECT count(*) FROM _lakeferry.unfit_default) AS originals`
	if got := ask(counts); got != "versions,log,originals\n500,500,500\n" {
		t.Errorf("the lake has %q", got)
	}
}
