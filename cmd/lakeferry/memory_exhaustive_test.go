//go:build exhaustive && linux

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

// memoryCase is a table t with some settings, and what happens to it. A step is SQL, or else a command in lower case.
type memoryCase struct {
	name, settings string
	steps          []string
}

// orders makes a table whose id has no constraint.
func orders(id string, rows int) string {
	return fmt.Sprintf(`CREATE TABLE t AS SELECT %s AS id, n / 4 AS customer, n %% 7 AS line, (n %% 100000 * 0.01)::numeric(12, 2) AS price,
		DATE '2020-01-01' + n %% 2000 AS day, md5((n / 2)::text) AS note FROM generate_series(1, %d) n`, id, rows)
}

const (
	keyed   = "ALTER TABLE t ADD PRIMARY KEY (id)"
	keyless = "ALTER TABLE t REPLICA IDENTITY FULL"
	// mostRows comes in many transactions, so that commits can fall between them while further changes are read.
	mostRows = `DO $$ BEGIN FOR i IN 1..4 LOOP UPDATE t SET price = price + 1 WHERE line = i; COMMIT; END LOOP;
		DELETE FROM t WHERE line = 5; END $$`
	forgetMost = "forget --yes --where line<>6"
	purgeAll   = "maintain --keep 0s --grace 0s --purge"
)

func manyColumns(columns, rows int) string {
	values := "n AS id"
	for i := range columns / 2 {
		values += fmt.Sprintf(", n * %[1]d AS n%[1]d, (n::bigint * %[1]d * 7919)::text AS t%[1]d", i)
	}
	return fmt.Sprintf("CREATE TABLE t AS SELECT %s FROM generate_series(1, %d) n", values, rows)
}

func largeValues(rows, bytes int) string {
	return fmt.Sprintf(`CREATE TABLE t (id int, n int, body text); ALTER TABLE t ALTER body SET STORAGE EXTERNAL;
		INSERT INTO t SELECT id, 0, repeat(md5(id::text), %d) FROM generate_series(1, %d) id`, bytes/32, rows)
}

var memoryCases = []memoryCase{
	{"narrow", "", []string{
		"CREATE TABLE t AS SELECT id, 0 AS n FROM generate_series(1, 5000000) id", keyed, "sync", "DELETE FROM t WHERE id % 100 = 0", "sync",
		"UPDATE t SET n = 1 WHERE id % 100 > 5", "sync", "verify", "maintain",
	}},
	{"history", "history: true", []string{
		orders("md5(n::text)", 2_000_000), keyed, "sync", mostRows, "sync", "resync", "maintain", "verify", forgetMost, purgeAll,
	}},
	{"soft delete", "soft_delete: true", []string{
		orders("n", 2_000_000), keyed, "sync", mostRows, "sync", "resync", "TRUNCATE t", "sync", "verify", forgetMost, purgeAll,
	}},
	{"keyless", "history: true", []string{
		orders("0", 1_500_000), "INSERT INTO t SELECT * FROM t WHERE customer % 2 = 0", keyless, "sync", mostRows, "sync", "verify",
		"UPDATE t SET line = 9 WHERE line = 0", "resync",
	}},
	{"no slot", "synced_at: true, soft_delete: true", []string{
		orders("md5(n::text)", 2_000_000), keyed, "sync --no-slot", "DELETE FROM t WHERE customer % 9973 = 0", "sync",
		"UPDATE t SET price = 0 WHERE line = 1; DELETE FROM t WHERE line = 2", "sync", mostRows, "sync", "ALTER TABLE t ALTER line TYPE bigint", "sync",
	}},
	{"no slot, TOAST", "", []string{
		largeValues(400, 1<<20), keyed, "sync --no-slot", "UPDATE t SET n = 1 WHERE id % 3 = 0", "sync", "DELETE FROM t WHERE id % 5 = 0", "resync",
	}},
	{"append", "", []string{
		orders("n", 3_000_000), "sync --append t", "DELETE FROM t WHERE line = 0", "resync", "ALTER TABLE t ALTER customer TYPE bigint", "sync",
		forgetMost, purgeAll,
	}},
	{"layout", "partition_by: [month(day)], sort_by: [note]", []string{
		orders("n", 2_000_000), keyed, "sync", mostRows, "sync", "maintain", "verify",
	}},
	{"vortex", "format: vortex", []string{
		orders("n", 2_000_000), "sync --append t", "INSERT INTO t SELECT * FROM t", "sync", "resync", forgetMost, purgeAll,
	}},
	{"columns", "", []string{manyColumns(200, 150_000), keyed, "sync", "UPDATE t SET n0 = 1 WHERE id % 2 = 0", "sync", "verify", "maintain"}},
	{"TOAST", "history: true", []string{largeValues(10_000, 32<<10), keyed, "sync", "UPDATE t SET n = 1", "sync", "verify", "maintain"}},
	{"keyless TOAST", "", []string{largeValues(300, 1<<20), keyless, "sync", "UPDATE t SET n = 1", "sync", "verify"}},
}

// TestPeakMemory takes minutes. `make test-limits` runs it. A child's peak starts at that of this process, which therefore opens no lake.
func TestPeakMemory(t *testing.T) {
	for _, machine := range []struct{ mebibytes, cores int64 }{{256, 2}, {256, 16}, {512, 8}} {
		for _, c := range memoryCases {
			t.Run(fmt.Sprintf("%dMiB on %d cores/%s", machine.mebibytes, machine.cores, c.name), func(t *testing.T) {
				t.Setenv("GOMAXPROCS", fmt.Sprint(machine.cores))
				t.Setenv("LAKEFERRY_MEMORY", fmt.Sprint(machine.mebibytes<<20))
				c.run(newCrashSite(t), machine.mebibytes*5/4)
			})
		}
	}
}

func (c memoryCase) run(s crashSite, mostMebibytes int64) {
	if c.settings != "" {
		s.config = filepath.Join(s.TempDir(), "lakeferry.yaml")
		if err := os.WriteFile(s.config, []byte("table_settings: [{match: public.t, "+c.settings+"}]\n"), 0o600); err != nil {
			s.Fatal(err)
		}
	}
	for i, step := range c.steps {
		if step != strings.ToLower(step) {
			testenv.Exec(s.T, s.source, step)
			continue
		}
		args := strings.Fields(step)
		switch args[0] {
		case "maintain":
			args = append(args, s.lake)
		case "forget":
			args = append(args, s.lake, "t")
		default:
			args = append(args, s.source, s.lake)
		}
		state := s.finish(args...).cmd.ProcessState
		peak := state.SysUsage().(*syscall.Rusage).Maxrss >> 10
		s.Logf("step %d, %s: %d MiB", i+1, step, peak)
		if peak > mostMebibytes {
			s.Errorf("step %d, %s, took more than %d MiB", i+1, step, mostMebibytes)
		}
	}
}
