package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"google.golang.org/protobuf/proto"

	"github.com/lakeferry/lakeferry/fleet"
	"github.com/lakeferry/lakeferry/internal/rig/oracle"
	"github.com/lakeferry/lakeferry/internal/rig/testenv"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader"
)

// fleetSite is a task queue, and a lake in Postgres and S3, that one file describes.
type fleetSite struct {
	crashSite
	options fleet.Options
	store   *testenv.S3Server
	data    string
}

func newFleetSite(t *testing.T) *fleetSite {
	store := testenv.S3(t)
	return &fleetSite{
		crashSite: crashSite{T: t, lake: testenv.Database(t), temp: t.TempDir(), config: filepath.Join(t.TempDir(), "lakeferry.yaml")},
		options:   fleet.Options{Address: testenv.Temporal(t), Queue: t.Name()}, store: store, data: store.Folder(),
	}
}

// withPassword adds one that the test server does not ask for, and that must show nowhere.
func withPassword(url string) string { return strings.Replace(url, "@", ":pw-secret-1@", 1) }

func (s *fleetSite) describe(rest string) {
	text := fmt.Sprintf("temporal: %s\ntemporal_queue: %s\nlake: %s\ndata: %s\ns3_endpoint: %s\n%s",
		s.options.Address, s.options.Queue, withPassword(s.lake), s.data, s.store.Endpoint(), rest)
	if err := os.WriteFile(s.config, []byte(text), 0o600); err != nil {
		s.Fatal(err)
	}
}

// workerProcess is a worker whose sessions at the source bear its name.
type workerProcess struct {
	*exec.Cmd
	name, logPath string
}

func (w workerProcess) log() string {
	text, _ := os.ReadFile(w.logPath) // the test has made it
	return string(text)
}

func (s *fleetSite) startWorker(name string, flags ...string) workerProcess {
	w := workerProcess{exec.CommandContext(s.Context(), "lakeferry", append([]string{"worker", "--config", s.config}, flags...)...), name, filepath.Join(s.TempDir(), "log")}
	log, err := os.Create(w.logPath)
	if err != nil {
		s.Fatal(err)
	}
	defer log.Close()
	w.Stderr, w.Env = log, append(os.Environ(), "TMPDIR="+s.temp, "LAKEFERRY_EXTENSION_DIR="+testenv.ExtensionDir(s), "PGAPPNAME="+name)
	if err := w.Start(); err != nil {
		s.Fatal(err)
	}
	s.Cleanup(func() {
		_ = w.Wait() // it has been killed, or waited for
		if text := w.log(); s.Failed() || strings.Contains(text, "-secret-") && !strings.Contains(text, "row-secret-") {
			s.Errorf("the log of %s ends with:\n%s", name, text[max(0, len(text)-3000):])
		}
	})
	s.await(name+" has started", func() bool { return strings.Contains(w.log(), "msg=working") })
	return w
}

func (s *fleetSite) stopWorker(w workerProcess) {
	if err := cmp.Or(w.Process.Signal(syscall.SIGTERM), w.Wait()); err != nil {
		s.Errorf("stop %s: %v", w.name, err)
	}
}

func (s *fleetSite) await(what string, done func() bool) {
	s.Helper()
	for deadline, pause := time.Now().Add(8*time.Minute), 20*time.Millisecond; !done(); time.Sleep(pause) {
		if time.Now().After(deadline) {
			s.Fatalf("waited in vain until %s", what)
		}
	}
}

// checkHistories looks for passwords and values in all the queue's workflows, and returns their number.
func (s *fleetSite) checkHistories() int {
	c, err := client.DialContext(s.Context(), client.Options{HostPort: s.options.Address})
	if err != nil {
		s.Fatal(err)
	}
	defer c.Close()
	list, err := c.ListWorkflow(s.Context(), &workflowservice.ListWorkflowExecutionsRequest{Query: fmt.Sprintf("TaskQueue = '%s'", s.options.Queue), PageSize: 1000})
	if err != nil {
		s.Fatal(err)
	}
	for _, info := range list.GetExecutions() {
		id := info.GetExecution()
		history := c.GetWorkflowHistory(s.Context(), id.GetWorkflowId(), id.GetRunId(), false, enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT)
		var all []byte
		for history.HasNext() {
			event, err := history.Next()
			if err == nil {
				all, err = proto.MarshalOptions{}.MarshalAppend(all, event)
			}
			if err != nil {
				s.Fatal(err)
			}
		}
		if bytes.Contains(all, []byte("-secret-")) || !bytes.Contains(all, []byte(`"pipeline":`)) || len(all) > 20_000 {
			s.Errorf("the history of %s, of %d bytes, is %q", id.GetWorkflowId(), len(all), all)
		}
	}
	return len(list.GetExecutions())
}

func TestWorkersCopyWhileOneIsKilledAndOneFrozen(t *testing.T) {
	t.Parallel()
	s := newFleetSite(t)
	s.source = testenv.Database(t)
	bank := oracle.NewBank(t, testenv.Postgres(t), s.source, 100_000)
	testenv.Exec(t, s.source, createDocuments+"; UPDATE pgbench_accounts SET filler = 'row-secret-1' WHERE aid % 1000 = 0")
	s.describe("source: " + withPassword(s.source))
	killed, frozen, steady := s.startWorker("killed", "--copy-slots", "1"), s.startWorker("frozen", "--copy-slots", "1"), s.startWorker("steady", "--copy-slots", "2")
	stopWriting := bank.Write(t, 20, editDocuments)

	temporal, err := fleet.Dial(t.Context(), s.options)
	if err != nil {
		t.Fatal(err)
	}
	defer temporal.Close()
	// Only a heartbeat can tell of a part of a block.
	var heartbeats int64
	cfg := loader.Config{
		Source: s.source, Lake: s.lake, Data: s.data, S3: lake.S3{Endpoint: s.store.Endpoint()}, ExtensionDir: testenv.ExtensionDir(t),
		Workers: 4, MaxRate: 2 << 20, SnapshotFor: 15 * time.Second,
		Progress: func(p loader.Progress) {
			if p.Table == "public.pgbench_accounts" && p.Done%8192 != 0 {
				heartbeats++
			}
		},
	}
	cfg.Copier = temporal.Copier(loader.Config{StallTimeout: 6 * time.Second})
	ctx, cancel := context.WithCancel(t.Context())
	var syncErr error
	synced := make(chan struct{})
	defer func() { cancel(); <-synced }()
	go func() {
		defer close(synced)
		_, syncErr = loader.Sync(ctx, cfg)
	}()

	conn := testenv.Connect(t, s.source)
	reading := func(w workerProcess) (found bool) {
		const query = `
			SELECT count(*) > 0 FROM pg_stat_activity JOIN pg_locks USING (pid)
			WHERE application_name = $1 AND datname = current_database() AND relation = 'pgbench_accounts'::regclass`
		if err := conn.QueryRow(t.Context(), query, w.name).Scan(&found); err != nil {
			t.Fatal(err)
		}
		return found
	}
	signals := map[string]syscall.Signal{"killed": syscall.SIGKILL, "frozen": syscall.SIGSTOP}
	s.await("both workers were reading", func() bool {
		for _, w := range []workerProcess{killed, frozen} {
			if signal, due := signals[w.name]; due && reading(w) {
				if delete(signals, w.name); w.Process.Signal(signal) != nil {
					t.Fatalf("%s has ended", w.name)
				}
			}
		}
		select {
		case <-synced:
			t.Fatalf("the run has ended first, with %v", syncErr)
		default:
		}
		return len(signals) == 0
	})
	s.await("the frozen worker's session was ended", func() bool { return !reading(frozen) })
	if err := frozen.Process.Signal(syscall.SIGCONT); err != nil {
		t.Fatal(err)
	}
	if <-synced; syncErr != nil || heartbeats == 0 {
		t.Fatalf("the run has seen %d heartbeats, and ended with %v", heartbeats, syncErr)
	}

	before := strings.Count(frozen.log(), "copying a range")
	s.stopWorker(steady)
	testenv.Exec(t, s.source, "CREATE TABLE later AS SELECT id, md5(id::text) FROM generate_series(1, 30000) id; ALTER TABLE later ADD PRIMARY KEY (id)")
	if s.finish("sync", "--stall-timeout", "30s"); strings.Count(frozen.log(), "copying a range") == before {
		t.Error("the thawed worker has not copied the new table")
	}
	s.finish("verify")
	stopWriting()
	s.stopWorker(frozen)
	if n := s.checkHistories(); n < 4 {
		t.Errorf("there are %d workflows", n)
	}
}

// TestSchedulesKeepDatabasesCaughtUp has as many databases as LAKEFERRY_FLEET says, and two more whose syncs fail.
func TestSchedulesKeepDatabasesCaughtUp(t *testing.T) {
	t.Parallel()
	s := newFleetSite(t)
	n, err := strconv.Atoi(cmp.Or(os.Getenv("LAKEFERRY_FLEET"), "20"))
	if err != nil {
		t.Fatal(err)
	}
	var sources, union []string
	text := fmt.Sprintf("every: %ds\nmaintain_every: %[1]ds\nmemory: 256MiB\npipelines:\n", max(n, 8))
	for i := range n {
		sources = append(sources, testenv.Database(t))
		testenv.Exec(t, sources[i], fmt.Sprintf("CREATE TABLE items (id int PRIMARY KEY, n int); INSERT INTO items SELECT i, %d FROM generate_series(1, 10) i", i))
		text += fmt.Sprintf("  tenant_%d: {source: '%s', target_schema: public=tenant_%[1]d}\n", i, withPassword(sources[i]))
		union = append(union, fmt.Sprintf("SELECT %d AS tenant, * FROM tenant_%[1]d.items", i))
	}
	unfit := testenv.Database(t)
	testenv.Exec(t, unfit, "CREATE TABLE items (id text PRIMARY KEY, n numeric); INSERT INTO items VALUES ('row-secret-1', 'NaN')")
	proxy, silent := testenv.ProxyURL(t, unfit)
	proxy.Freeze()
	s.describe(text + fmt.Sprintf("  unfit: {source: '%s', unfit: stop, target_schema: public=unfit}\n  silent: {source: '%s'}\n", unfit, silent))

	// statusOf runs status, which must end with one of some exit codes.
	statusOf := func(exits []int, flags ...string) (report fleet.Report) {
		p := s.start("lakeferry", append([]string{"status", "--json"}, flags...)...)
		if <-p.ended; json.Unmarshal(p.stdout.Bytes(), &report) != nil || !slices.Contains(exits, p.cmd.ProcessState.ExitCode()) {
			t.Fatalf("status: %v\n%s%s", p.cmd.ProcessState, &p.stdout, &p.stderr)
		}
		return report
	}
	if report := statusOf([]int{1}, "--max-lag", "1h"); len(report.Schedules) != n+2 || report.Schedules[0].State != "unscheduled" || len(report.Workers) != 0 {
		t.Errorf("at first status reports %+v", report)
	}
	if out := s.finish("schedule").stdout.String(); strings.Count(out, "created") != n+3 {
		t.Fatalf("schedule prints:\n%s", out)
	}
	workers := []workerProcess{s.startWorker("first"), s.startWorker("second")}
	var report fleet.Report
	awaitSyncs := func(since time.Time) {
		s.await("all had run", func() bool {
			time.Sleep(2 * time.Second)
			asked := time.Now()
			report = statusOf([]int{0, 3})
			return !slices.ContainsFunc(report.Schedules, func(x fleet.ScheduleStatus) bool {
				if x.Kind == fleet.KindSync && strings.HasPrefix(x.Pipeline, "tenant_") {
					return x.LagSeconds == nil || *x.LagSeconds > asked.Sub(since).Seconds()
				}
				return x.LastStatus == "" || x.Kind == fleet.KindMaintain && x.LastStatus != "ok"
			})
		})
	}
	awaitSyncs(time.Now().Add(-time.Hour))
	for _, source := range sources {
		testenv.Exec(t, source, "UPDATE items SET n = n + 100 WHERE id <= 5; DELETE FROM items WHERE id = 10")
	}
	awaitSyncs(time.Now())
	var failures []string
	for _, x := range report.Schedules {
		if x.LastError != nil {
			failures = append(failures, x.Pipeline+" "+x.LastError.Code)
		}
	}
	if !slices.Equal(failures, []string{"silent source_unreachable", "unfit value_unfit"}) || len(report.Workers) != 2 || report.Status != "failed" {
		t.Errorf("status reports %q, and the workers %q", failures, report.Workers)
	}

	s.describe("name: tenant_0\nsource: " + sources[0])
	if out := s.finish("schedule").stdout.String(); strings.Count(out, "updated") != 2 || strings.Contains(out, "removed") {
		t.Errorf("for a file of one pipeline, schedule prints:\n%s", out)
	}
	s.describe(text)
	if out := s.finish("schedule", "--every", "100w", "--maintain-every", "0s").stdout.String(); strings.Count(out, "updated") != n || strings.Count(out, "removed") != 3 {
		t.Errorf("without two pipelines and maintenance, schedule prints:\n%s", out)
	}
	if out := s.finish("schedule", "--remove").stdout.String(); strings.Count(out, "removed") != n || !strings.Contains(out, "lakeferry destroy") {
		t.Errorf("schedule --remove prints:\n%s", out)
	}
	for _, w := range workers {
		if s.stopWorker(w); !strings.Contains(w.log(), "msg=synced") || strings.Contains(w.log(), "pipeline_busy") {
			t.Errorf("%s has had no sync, or one that overlapped", w.name)
		}
	}
	query := "SELECT count(*) AS n, sum(n - tenant) AS added FROM (" + strings.Join(union, " UNION ALL ") + ")"
	if got, want := s.finish("query", query, "--format", "csv").stdout.String(), fmt.Sprintf("n,added\n%d,%d\n", 9*n, 500*n); got != want {
		t.Errorf("the lake holds %q, want %q", got, want)
	}
	if workflows := s.checkHistories(); workflows < 2*n {
		t.Errorf("there are %d workflows", workflows)
	}
}
