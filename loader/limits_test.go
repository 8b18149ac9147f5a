package loader

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

// limitCase is a source at one of the limits that docs/reliability.md states. A sync follows each step.
type limitCase struct {
	name  string
	steps []string
	// total is a query that Postgres and DuckDB answer alike, with %s for the schema.
	total string
	// memory is the budget, which is kept to. Without one, DuckDB's share may grow.
	memory int64
	// shared asks for a catalog in Postgres.
	shared bool
	// only holds the patterns of the tables to verify, if not all.
	only []string
}

func wideValues(name string, rows, bytes int, memory int64) limitCase {
	insert := func(first int) string {
		return fmt.Sprintf("INSERT INTO t SELECT id, 0, repeat(md5(id::text), %d) FROM generate_series(%d, %d) id", bytes/32, first, first+rows-1)
	}
	return limitCase{
		name: name, memory: memory,
		steps: []string{
			// The bodies compress so well that they would otherwise stay in line.
			"CREATE TABLE t (id int PRIMARY KEY, n int, body text) WITH (toast_tuple_target = 128);" + insert(1),
			insert(1 + rows),
			fmt.Sprintf("UPDATE t SET n = 1 WHERE id <= %d", rows), // the bodies are not sent
		},
		total: "SELECT concat(count(*), ' ', sum(n), ' ', sum(length(body)), ' ', min(md5(body))) FROM %s.t",
	}
}

// forEach runs a statement for each number, as %1$s, in transactions that stay within max_locks_per_transaction.
func forEach(n int, statement string) string {
	return fmt.Sprintf("DO $$ BEGIN FOR i IN 1..%d LOOP EXECUTE format('%s', i); IF i %% 200 = 0 THEN COMMIT; END IF; END LOOP; END $$", n, statement)
}

func TestWideRowsThatFillTheLeastMemory(t *testing.T) { wideValues("", 800, 100_000, minMemory).run(t) }

func (c limitCase) run(t *testing.T) {
	cfg := newConfig(t)
	cfg.Memory = c.memory
	if c.shared {
		cfg.Data = cfg.Lake
		cfg.Lake = testenv.Database(t)
	}
	for i, step := range c.steps {
		testenv.Exec(t, cfg.Source, step)
		report := mustSync(t, cfg)
		t.Logf("sync %d took %.1f s: %v %v", i+1, report.Seconds, report.Stages, report.Warnings)
		for _, table := range report.Tables {
			if i > 0 && table.Action == Copied {
				t.Errorf("%s was copied again, because %s", table.SourceTable, table.Reason)
			}
		}
		got := lakeText(t, cfg, report, fmt.Sprintf(c.total, "lake.public"))
		want := sourceText(t, cfg.Source, fmt.Sprintf(c.total, "public"))
		if got != want {
			t.Fatalf("after sync %d the lake gives %s, and the source %s", i+1, got, want)
		}
	}
	began := time.Now()
	if _, err := Verify(t.Context(), VerifyConfig{Config: cfg, Only: c.only}); err != nil {
		t.Fatalf("verify: %v", err)
	}
	t.Logf("verify took %s", time.Since(began).Round(time.Second))
	if _, err := Destroy(t.Context(), DestroyConfig{Config: cfg}); err != nil {
		t.Fatalf("destroy: %v", err)
	}
}

func TestASelectionPastTheLimitsIsRefused(t *testing.T) {
	t.Parallel()
	cfg := newConfig(t)
	cfg.limits.maxTables = 2
	cfg.limits.maxPartitions = 1
	testenv.Exec(t, cfg.Source, `
		CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (id int PRIMARY KEY);
		CREATE TABLE parted (id int PRIMARY KEY) PARTITION BY LIST (id); CREATE TABLE one PARTITION OF parted FOR VALUES IN (1)`)
	wantFailure(t, cfg, 3, "too_many_tables", "3 tables", "up to 2")
	_, err := Check(t.Context(), cfg)
	wantErrorCode(t, err, "too_many_tables")
	if left := leftAtSource(t, cfg.Source); len(left) > 0 {
		t.Errorf("the source has %q", left)
	}

	cfg.Tables = []string{"!public.b"}
	mustSync(t, cfg)
	testenv.Exec(t, cfg.Source, "INSERT INTO a VALUES (1); CREATE TABLE two PARTITION OF parted FOR VALUES IN (2)")
	wantFailure(t, cfg, 3, "too_many_tables", "2 partitions", "up to 1")
	testenv.Exec(t, cfg.Source, "DROP TABLE one")
	checkMirror(t, cfg, mustSync(t, cfg))
}

// A statement that fills the server's lock table makes the application's queries fail.
func TestNoStatementLocksAllPublishedTables(t *testing.T) {
	t.Parallel()
	cfg := newConfig(t)
	testenv.Exec(t, cfg.Source, "CREATE TABLE t (id int) PARTITION BY LIST (id)")
	testenv.Exec(t, cfg.Source, forEach(600, "CREATE TABLE p%1$s PARTITION OF t FOR VALUES IN (%1$s); ALTER TABLE p%1$s REPLICA IDENTITY FULL"))
	testenv.Exec(t, cfg.Source, `
		CREATE FUNCTION count_locks() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN
			IF (SELECT count(*) FROM pg_locks WHERE pid = pg_backend_pid()) >= 600 THEN RAISE 'too many locks'; END IF;
		END $$;
		CREATE EVENT TRIGGER count_locks ON ddl_command_end EXECUTE FUNCTION count_locks()`)
	mustSync(t, cfg)
	if _, err := Destroy(t.Context(), DestroyConfig{Config: cfg}); err != nil {
		t.Fatal(err)
	}
	if left := leftAtSource(t, cfg.Source); len(left) > 0 {
		t.Errorf("the source still has %q", left)
	}

	follow := func(code string) {
		_, sql, _ := strings.Cut(syncFailing(t, cfg, code, 3).Error.Hint, "run: ")
		for statement := range strings.SplitSeq(sql, "; ") {
			testenv.Exec(t, cfg.Source, statement)
		}
		if n := sourceText(t, cfg.Source, "SELECT count(*)::text FROM pg_publication_rel"); n != "600" {
			t.Errorf("after the hint for %s, %s partitions are published", code, n)
		}
	}
	cfg.Publication = "given"
	cfg.Tables = []string{"public.t"}
	follow("publication_missing")
	testenv.Exec(t, cfg.Source, "DROP EVENT TRIGGER count_locks; DROP PUBLICATION given; CREATE PUBLICATION given")
	testenv.Exec(t, cfg.Source, "CREATE EVENT TRIGGER count_locks ON ddl_command_end EXECUTE FUNCTION count_locks()")
	follow("publication_unfit")
}
