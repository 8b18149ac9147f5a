package main

import (
	"bytes"
	"cmp"
	"database/sql"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/lakeferry/lakeferry/internal/rig/engines"
	"github.com/lakeferry/lakeferry/internal/rig/oracle"
	"github.com/lakeferry/lakeferry/internal/rig/testenv"
	"github.com/lakeferry/lakeferry/loader"
)

// TestKills takes new pipelines through all stages of their life, and kills them a few times in each. LAKEFERRY_KILLS says
// how many kills there must be on a primary, and LAKEFERRY_KILL_SEED with which seed the first pipeline starts. A quarter as
// many are on a standby, as many without a slot, and as many in erasures.
func TestKills(t *testing.T) {
	t.Parallel()
	wanted, err := strconv.Atoi(cmp.Or(os.Getenv("LAKEFERRY_KILLS"), "8"))
	if err != nil {
		t.Fatal(err)
	}
	seed, err := strconv.ParseUint(cmp.Or(os.Getenv("LAKEFERRY_KILL_SEED"), "1"), 10, 64)
	if err != nil {
		t.Fatal(err)
	}
	each := min(2+wanted/100, 5)
	life := func(onStandby bool) func(*killer, *testing.T, uint64) {
		return func(k *killer, t *testing.T, seed uint64) { k.life(newKillSite(t, onStandby), seed) }
	}
	t.Run("primary", func(t *testing.T) { killAtLeast(t, wanted, each, seed, life(false)) })
	// Its first seed has no table settings, which take as long as all else.
	t.Run("standby", func(t *testing.T) { killAtLeast(t, max(wanted/4, 1), each-1, seed+1, life(true)) })
	t.Run("no slot", func(t *testing.T) { killAtLeast(t, max(wanted/4, 1), each-1, seed, (*killer).lifeWithoutSlot) })
	t.Run("erasure", func(t *testing.T) { killAtLeast(t, max(wanted/4, 1), each-1, seed, (*killer).lifeOfErasures) })
}

func killAtLeast(t *testing.T, wanted, each int, seed uint64, life func(*killer, *testing.T, uint64)) {
	t.Parallel()
	k := &killer{spans: map[string]time.Duration{}, kills: map[string]int{}, each: each}
	for failures := 0; k.total < wanted && failures < 5; seed++ {
		if !t.Run(fmt.Sprint("seed-", seed), func(t *testing.T) { life(k, t, seed) }) {
			failures++
		}
	}
	t.Logf("%d kills: %v", k.total, k.kills)
}

// killer knows how long the commands last took on this machine, so that it can aim at any instant of them.
type killer struct {
	random *rand.Rand
	spans  map[string]time.Duration
	kills  map[string]int
	total  int
	// each is the number of kills in a stage.
	each int
}

// strike runs a command, and kills it after up to reach times its usual span. It reports whether that ended it.
func (k *killer) strike(s *killSite, stage string, reach float64, args ...string) bool {
	// Late instants are likelier, because the early ones all find the process loading DuckDB.
	span := cmp.Or(k.spans[args[0]], k.spans["sync"])
	delay := time.Duration(math.Sqrt(k.random.Float64()) * reach * float64(span))
	s.settle()
	p := s.start("lakeferry", args...)
	began := time.Now()
	select {
	case <-p.ended:
		k.spans[args[0]] = time.Since(began)
	case <-time.After(delay):
	}
	killed := s.kill(p)
	if killed {
		k.kills[stage]++
		k.total++
	}
	s.Logf("%s: after %s, killed: %t, log lines: %d", stage, time.Since(began).Round(time.Millisecond), killed, strings.Count(p.stderr.String(), "\n"))
	return killed
}

// finish runs a command to its end, and notes its span.
func (k *killer) finish(s *killSite, args ...string) *process {
	s.settle()
	began := time.Now()
	p := s.finish(args...)
	k.spans[args[0]] = time.Since(began)
	return p
}

func (k *killer) sync(s *killSite) loader.Report {
	return s.report(k.finish(s, "sync", s.source, s.lake, "--json"))
}

const (
	createDocuments = `
		ALTER TABLE pgbench_history REPLICA IDENTITY FULL;
		CREATE TABLE documents (id int PRIMARY KEY, revision int, body text);
		ALTER TABLE documents ALTER body SET STORAGE EXTERNAL;
		INSERT INTO documents SELECT id, 0, repeat(md5(id::text), 200) FROM generate_series(1, 10) id`
	// Most updates leave the body out of the log.
	editDocuments = `
		UPDATE documents SET revision = revision + 1 WHERE id = :tid;
		UPDATE documents SET body = repeat(md5(concat(:delta)), 200) WHERE id = :tid AND :delta > 4900;`
)

// Every third pipeline also has a history of all tables, publishes them for Iceberg, and has these with other settings.
const (
	createShaped = `
		CREATE TABLE shaped_rows (id int PRIMARY KEY, secret text, day date); CREATE TABLE shaped_log (delta int);
		INSERT INTO shaped_rows SELECT id, md5(id::text), DATE '2024-01-01' + id * 20 FROM generate_series(1, 10) id`
	editShaped = `
		DELETE FROM shaped_rows WHERE id = :tid;
		INSERT INTO shaped_rows SELECT :tid, md5(concat(:delta)), DATE '2024-01-01' + abs(:delta) % 90 WHERE :delta > -2000 ON CONFLICT DO NOTHING;
		INSERT INTO shaped_log VALUES (:delta);`
	shapedSettings = `
history: true
iceberg: true
mask_key: 0123456789abcdef
table_settings:
  - {match: shaped_rows, soft_delete: true, mask_hmac: secret, filter: "secret < 'c'", partition_by: month(day), sort_by: id DESC}
  - {match: shaped_log, mode: append, format: vortex, history: false, iceberg: false}
`
)

// Each statement in replacing has a table copied again, and each in reshaping has one altered in place.
var (
	replacing = []string{
		"ALTER TABLE pgbench_accounts ALTER abalance TYPE bigint USING abalance + 0",
		"ALTER TABLE pgbench_tellers ALTER tbalance TYPE numeric(20) USING tbalance + 0",
		"ALTER TABLE documents ALTER revision TYPE int USING revision + 1000",
		"ALTER TABLE pgbench_branches ADD drawn_%d float8 DEFAULT random()",
	}
	reshaping = []string{
		"ALTER TABLE pgbench_accounts ADD added_%d int DEFAULT 7",
		"ALTER TABLE documents ADD added_%d text",
		"ALTER TABLE pgbench_tellers DROP COLUMN IF EXISTS filler",
		"VACUUM FULL pgbench_accounts",
	}
)

func (k *killer) alter(s *killSite, statements []string) {
	statement := statements[k.random.IntN(len(statements))]
	testenv.Exec(s, s.primary, strings.Replace(statement, "%d", strconv.Itoa(k.random.Int()), 1))
}

// pad makes the log longer, inside a transaction that changes a row.
func (k *killer) pad(s *killSite) {
	testenv.Exec(s, s.primary, fmt.Sprintf(`
		INSERT INTO documents SELECT max(id) + 1, 0, '' FROM documents;
		SELECT pg_logical_emit_message(true, 'padding', repeat('p', 1000)) FROM generate_series(1, %d)`, 1200+k.random.IntN(1000)))
}

// prepare leaves a transaction prepared that keeps the bank's sums equal only as a whole, and returns the statement that ends it.
// Its rows are new, so pgbench does not wait for them.
func (k *killer) prepare(s *killSite) (decision string) {
	id := -1 - k.random.IntN(1<<30)
	testenv.Exec(s, s.primary, fmt.Sprintf(`BEGIN;
		INSERT INTO pgbench_accounts (aid, abalance) VALUES (%[1]d, 77);
		INSERT INTO pgbench_tellers (tid, tbalance) VALUES (%[1]d, 77);
		INSERT INTO pgbench_branches (bid, bbalance) VALUES (%[1]d, 77);
		PREPARE TRANSACTION '%[1]d'`, id))
	return fmt.Sprintf("%s PREPARED '%d'", []string{"COMMIT", "COMMIT", "ROLLBACK"}[k.random.IntN(3)], id)
}

// aroundPrepared calls sync on a log that must be cut while a transaction is prepared, and returns that span of the log. The
// transaction ends before the call, or after it.
func (k *killer) aroundPrepared(s *killSite, sync func()) testenv.Span {
	decision := k.prepare(s)
	span := testenv.Span{From: testenv.LogEnd(s, s.admin)}
	k.pad(s)
	span.To = testenv.LogEnd(s, s.admin)
	if k.random.IntN(3) == 0 {
		testenv.Exec(s, s.primary, decision)
	} else {
		defer testenv.Exec(s, s.primary, decision)
	}
	sync()
	return span
}

func (k *killer) life(s *killSite, seed uint64) {
	k.random = rand.New(rand.NewPCG(seed, 0))
	bank := oracle.NewBank(s, s.server, s.primary, 20_000)
	testenv.Exec(s, s.primary, createDocuments)
	edits, shaped := editDocuments, seed%3 == 1
	if shaped {
		testenv.Exec(s, s.primary, createShaped)
		edits, s.config = edits+editShaped, filepath.Join(s.TempDir(), "lakeferry.yaml")
		if err := os.WriteFile(s.config, []byte(shapedSettings), 0o600); err != nil {
			s.Fatal(err)
		}
	}
	stopWriting := bank.Write(s, 50, edits)
	k.learnSpan(s)
	again := func(do func()) {
		for range k.each {
			do()
		}
	}

	k.killFirstCopy(s, seed%2 == 0)
	first := k.sync(s)
	// Under this limit two megabytes of log are cut into stretches for several decoders.
	testenv.Exec(s, s.primary, `DO $$ BEGIN EXECUTE format('ALTER DATABASE %I SET temp_file_limit = 2048', current_database()); END $$`)
	catchUp := []string{"sync", s.source, s.lake, "--decoders", "3"}
	// This run shows that those which are killed next begin to decode while they open the lake, and how long they take.
	prepared := []testenv.Span{k.aroundPrepared(s, func() {
		if log := k.finish(s, catchUp...).stderr.String(); testenv.EarlyStarts(log) == 0 {
			s.Errorf("no stretch was started early:\n%s", log)
		}
	})}
	again(func() {
		for killed := false; !killed; {
			prepared = append(prepared, k.aroundPrepared(s, func() { killed = k.strike(s, "catch-up", 1, catchUp...) }))
		}
	})
	again(func() {
		k.pad(s)
		k.alter(s, replacing)
		k.alter(s, reshaping)
		k.strike(s, "replacement", 1.2, "sync", s.source, s.lake)
	})
	again(func() {
		k.alter(s, append(replacing, reshaping...))
		k.strike(s, "follow", 2.5, "sync", s.source, s.lake, "--follow", "--interval", "50ms", "--iceberg-interval", "50ms")
	})
	again(func() { k.strike(s, "maintain", 1, "maintain", s.lake, "--grace", "0s") })
	stopWriting()

	k.checkEnd(s, first, k.sync(s))
	if cut := s.cuts.Count(prepared); cut < len(prepared) {
		s.Errorf("a fork's stretch has ended inside only %d of %d prepared transactions", cut, len(prepared))
	}
	if shaped {
		s.finish("verify", s.source, s.lake)
		// Each of the bank's transactions has added one row to both tables.
		const differing = "SELECT (SELECT count(*) FROM shaped_log) - (SELECT count(*) FROM pgbench_history__history) AS n"
		if out := s.finish("query", s.lake, differing, "--format", "csv").stdout.String(); out != "n\n0\n" {
			s.Errorf("the Vortex table and the history differ in length by %q", out)
		}
	}
}

// learnSpan times a sync into another lake, unless one has been timed.
func (k *killer) learnSpan(s *killSite) {
	if k.spans["sync"] == 0 {
		trial := *s
		trial.lake = s.TempDir()
		k.sync(&trial)
		s.finish("destroy", s.source, trial.lake, "--yes")
	}
}

func (k *killer) killFirstCopy(s *killSite, inParts bool) {
	for n, killed := 0, true; n < k.each && killed; n++ {
		if inParts {
			killed = k.strike(s, "first copy in parts", 2, "sync", s.source, s.lake, "--max-rate", "100MB", "--snapshot-for", "30ms")
		} else {
			killed = k.strike(s, "first copy", 1, "sync", s.source, s.lake)
		}
	}
}

// checkEnd takes the reports of the first and the last sync that were not killed.
func (k *killer) checkEnd(s *killSite, first, last loader.Report) {
	for _, t := range last.Tables {
		if strings.Contains(t.Reason, "lake table") {
			s.Errorf("%s was copied, because %s", t.SourceTable, t.Reason)
		}
	}
	if s.config != "" {
		checkIceberg(s, last)
	}
	s.removeOrphans()
	s.checkMirror(last)
	s.checkNothingLeft()
	if sums := oracle.CheckBalances(s, oracle.Open(s, s.reader()), first.Lake.Snapshot); sums < 2 {
		s.Errorf("the snapshots show %d balances", sums)
	}
}

// checkIceberg has another engine read each table, and then turns publishing off, after which none of its files may be left.
func checkIceberg(s *killSite, last loader.Report) {
	oracle.Borrow(s, s.reader(), func(db *sql.DB) {
		for _, t := range last.Tables {
			if t.SourceTable == "shaped_log" {
				continue
			}
			if err := engines.Compare(db, engines.Iceberg(s, t.IcebergMetadata), "lake.public."+t.LakeTable); err != nil {
				s.Errorf("%s: %v", t.LakeTable, err)
			}
		}
	})
	s.finish("sync", s.source, s.lake, "--iceberg=false")
	s.finish("maintain", s.lake, "--grace", "0s")
}

func TestAKilledFirstCopyKeepsItsFinishedTables(t *testing.T) {
	t.Parallel()
	s := newCrashSite(t)
	testenv.Exec(t, s.source, `
		CREATE TABLE done (id int PRIMARY KEY); INSERT INTO done SELECT generate_series(1, 100);
		CREATE TABLE half (id int PRIMARY KEY) PARTITION BY LIST (id);
		CREATE TABLE half_1 PARTITION OF half FOR VALUES IN (1); CREATE TABLE half_2 PARTITION OF half FOR VALUES IN (2);
		INSERT INTO half VALUES (1), (2)`)
	proxy, through := testenv.ProxyURL(t, s.source)
	proxy.Intercept(func(m testenv.Message) testenv.Verdict {
		if m.ToServer && bytes.Contains(m.Data, []byte("COPY (")) && bytes.Contains(m.Data, []byte("half_2")) {
			return testenv.Swallow
		}
		return testenv.Pass
	})
	// The first files of the table of records show that a commit is under way, and the reader that it has landed.
	committed := func() bool {
		if len(s.files("_lakeferry/tables_default")) == 0 {
			return false
		}
		_, err := oracle.Query(t, s.reader(), "SELECT id::VARCHAR FROM lake.public.done")
		return err == nil
	}
	if !s.killWhen(s.start("lakeferry", "sync", through, s.lake, "--workers", "2", "--stall-timeout", "1h"), 200*time.Millisecond, committed) {
		t.Fatal("the run has ended by itself")
	}
	if len(s.strays()) == 0 {
		t.Error("the kill has left no file of the unfinished table")
	}

	testenv.Exec(t, s.source, "DELETE FROM done WHERE id <= 10; DELETE FROM half WHERE id = 1")
	report := s.sync()
	if done, half := report.Tables[0], report.Tables[1]; done.Copied != 0 || done.Deleted != 10 || half.Copied != 1 {
		t.Errorf("the next run reports %+v", report.Tables)
	}
	s.checkMirror(report)
	s.checkNothingLeft()
}

func TestAKilledFirstCopyGoesOnInsideItsTable(t *testing.T) {
	t.Parallel()
	s := newCrashSite(t)
	const accounts = 30_000
	bank := oracle.NewBank(t, testenv.Postgres(t), s.source, accounts)
	testenv.Exec(t, s.source, `
		ALTER TABLE pgbench_history REPLICA IDENTITY FULL; ALTER TABLE pgbench_accounts ADD body text, ALTER body SET STORAGE EXTERNAL;
		INSERT INTO pgbench_accounts SELECT -n, 1, 0, '', repeat(md5(n::text), 100) FROM generate_series(1, 10) n`)
	// These rows change their keys, and the log has none of their bodies.
	stopWriting := bank.Write(t, 50, "UPDATE pgbench_accounts SET aid = aid - 10 WHERE aid < 0 AND -aid % 10 = :tid - 1;")
	random := rand.New(rand.NewPCG(1, 0))
	for range 3 {
		log := filepath.Join(t.TempDir(), "log")
		p := s.start("sh", "-c", `exec lakeferry sync "$0" "$1" --workers 2 --max-rate 1MB --snapshot-for 500ms 2>"$2"`, s.source, s.lake, log)
		var kept time.Time
		delay := time.Duration(random.IntN(400)) * time.Millisecond
		killed := s.killWhen(p, 10*time.Millisecond, func() bool {
			if text, _ := os.ReadFile(log); kept.IsZero() && bytes.Count(text, []byte("msg=kept")) >= 3 {
				kept = time.Now()
			}
			return !kept.IsZero() && time.Since(kept) > delay
		})
		if !killed {
			t.Fatal("the run has ended by itself")
		}
	}
	stopWriting()
	report := s.sync()
	if table := report.Tables[0]; table.Action != loader.Copied || table.Copied > accounts*9/10 || len(report.Warnings) > 0 {
		t.Errorf("the last run reports %+v, and warns of %q", table, report.Warnings)
	}
	s.checkMirror(report)
	s.removeOrphans()
	s.checkNothingLeft()
}

func TestAKillInsideACommit(t *testing.T) {
	t.Parallel()
	s := newCrashSite(t)
	var create, change strings.Builder
	for i := range 5 {
		fmt.Fprintf(&create, "CREATE TABLE t%[1]d AS SELECT generate_series(1, 100) AS n; ALTER TABLE t%[1]d REPLICA IDENTITY FULL;", i)
		fmt.Fprintf(&change, "INSERT INTO t%[1]d VALUES (0); UPDATE t%[1]d SET n = n + 1 WHERE n > 90;", i)
	}
	testenv.Exec(t, s.source, create.String())
	s.sync()
	// The kill follows the first file that the transaction writes, and may yet come too late.
	for attempt := 1; len(s.strays()) == 0; attempt++ {
		if attempt > 10 {
			t.Fatal("no kill fell inside a commit")
		}
		testenv.Exec(t, s.source, change.String())
		before := len(s.files("public/t0"))
		s.killWhen(s.start("lakeferry", "sync", s.source, s.lake), 3*time.Millisecond, func() bool { return len(s.files("public/t0")) > before })
	}
	report := s.sync()
	for _, table := range report.Tables {
		if table.Action != loader.Merged {
			t.Errorf("%s was %s", table.SourceTable, table.Action)
		}
	}
	s.removeOrphans()
	s.checkMirror(report)
	s.checkNothingLeft()
}
