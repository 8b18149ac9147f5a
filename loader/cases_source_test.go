package loader

import (
	"log/slog"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/lakeferry/lakeferry/internal/rig/pgserver"
	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

// caseSource is a case's database.
type caseSource struct {
	// primary takes the case's statements, and url is where its pipeline reads.
	primary, url string
	publication  string
	// standby is nil unless the pipeline reads from one, and watch unless the case has asked for a server.
	standby *testenv.Standby
	watch   *cutWatch
	noSlot  bool
}

// sourceKind makes the database for a case.
type sourceKind func(t *testing.T, steps []caseStep) caseSource

// heading returns the text of a directive that holds for the whole case.
func heading(steps []caseStep, directive string) string {
	if i := slices.IndexFunc(steps, func(s caseStep) bool { return s.directive == directive }); i >= 0 {
		return steps[i].text
	}
	return ""
}

// newCaseSource uses the shared server, unless the case asks for one of its own or is for another version.
func newCaseSource(t *testing.T, steps []caseStep) caseSource {
	kind := heading(steps, "server")
	version := caseVersion(t, heading(steps, "postgres"))
	if kind == "" && version == 0 {
		url := testenv.DatabaseWith(t, heading(steps, "database"))
		return caseSource{primary: url, url: url}
	}
	// With autovacuum off, all that is logged during a transaction belongs to it.
	settings := map[string]string{"max_prepared_transactions": strconv.Itoa(sideBySide), "autovacuum": "off"}
	server := testenv.StartPostgres(t, pgserver.Options{Version: version, Settings: settings})
	testenv.Exec(t, server.URL("postgres"), "CREATE DATABASE source "+heading(steps, "database"))
	s := caseSource{primary: server.URL("source"), url: server.URL("source")}
	switch kind {
	case "":
		return s
	case "own":
	case "standby":
		s.publication = testenv.PublishAll(t, server, "source")
		s.standby = testenv.StartStandby(t, server)
		s.standby.ServeSlots(t)
		s.url = s.standby.URL("source")
	default:
		t.Fatalf("unknown directive @server %s", kind)
	}
	s.watch = &cutWatch{
		T: t, primary: testenv.Connect(t, s.primary),
		prepared: map[string]uint64{}, spans: map[cutPlace][]testenv.Span{}, total: cutCounts{},
	}
	s.watch.cuts, s.url = testenv.WatchCuts(t, s.url)
	return s
}

// caseVersion returns a major version in a range, which is 0 for that of the shared server.
func caseVersion(t *testing.T, versions string) int {
	if within(testenv.Postgres(t).Version(), versions) {
		return 0
	}
	for _, version := range []int{pgserver.NewestVersion, pgserver.OldestVersion} {
		if within(version, versions) {
			return version
		}
	}
	t.Fatalf("the case is for Postgres %s, which is neither the oldest nor the newest", versions)
	return 0
}

// within reports whether a major version is in a range such as 15- or 14-17. Both have two digits.
func within(major int, versions string) bool {
	version := strconv.Itoa(major)
	first, last, _ := strings.Cut(versions, "-")
	return version >= first && (last == "" || version <= last)
}

// cutPlace is a kind of span in the log, by its word in the directive @cut.
type cutPlace string

const (
	inTransaction cutPlace = "transaction"
	// inDDL is inside a transaction that alters a table.
	inDDL cutPlace = "ddl"
	// inPrepared is between PREPARE TRANSACTION and that transaction's end.
	inPrepared cutPlace = "prepared"
	// syncInPrepared is a sync's target LSN there.
	syncInPrepared cutPlace = "outlasting"
	// inEarly stands for a catch-up that has taken over stretches which were begun while the lake was being opened.
	inEarly cutPlace = "early"
)

// cutCounts counts the spans inside which the stretch of a fork has ended.
type cutCounts map[cutPlace]int

func (c cutCounts) add(more cutCounts) {
	for place, count := range more {
		c[place] += count
	}
}

// cutWatch follows a case's transactions through the log, and counts those that its syncs cut.
type cutWatch struct {
	*testing.T
	primary *pgx.Conn
	cuts    *testenv.Cuts
	// begun is where the open transaction began, and prepared holds where the span of each prepared one does, by name.
	begun    uint64
	alters   bool
	prepared map[string]uint64
	// spans holds those that the next sync will read.
	spans map[cutPlace][]testenv.Span
	// log is that of the latest sync.
	log         strings.Builder
	last, total cutCounts
}

var transactionControl = regexp.MustCompile(`^(?:(begin|commit);|(alter) table|(prepare) transaction ('.*')|\w+ (prepared) ('.*'))`)

// statement calls execute, which runs a statement of the case.
func (w *cutWatch) statement(text string, execute func()) {
	match := transactionControl.FindStringSubmatch(text)
	if match == nil {
		execute()
		return
	}
	name := match[4] + match[6]
	verb := match[1] + match[2] + match[3] + match[5]
	switch verb {
	case "begin":
		w.begun = testenv.LogEnd(w, w.primary)
		w.alters = false
	case "alter":
		w.alters = true
	case "commit", "prepare":
		w.endSpan(inTransaction, w.begun)
		if w.alters {
			w.endSpan(inDDL, w.begun)
		}
	case "prepared":
		w.endSpan(inPrepared, w.prepared[name])
		delete(w.prepared, name)
	}
	execute()
	if verb == "prepare" {
		w.prepared[name] = testenv.LogEnd(w, w.primary)
	}
}

func (w *cutWatch) endSpan(place cutPlace, from uint64) {
	w.spans[place] = append(w.spans[place], testenv.Span{From: from, To: testenv.LogEnd(w, w.primary)})
}

// sync calls run, which syncs. A prepared transaction's span is parted there, or the target LSN would pass for a cut.
func (w *cutWatch) sync(run func()) {
	for _, from := range w.prepared {
		w.endSpan(inPrepared, from)
	}
	w.log.Reset()
	run()
	for name := range w.prepared {
		w.prepared[name] = testenv.LogEnd(w, w.primary)
	}
	w.last = cutCounts{syncInPrepared: len(w.prepared), inEarly: testenv.EarlyStarts(w.log.String())}
	for place, spans := range w.spans {
		w.last[place] = w.cuts.Count(spans)
	}
	w.total.add(w.last)
	clear(w.spans)
}

// connect gives a pipeline what it needs besides the URL.
func (s caseSource) connect(cfg *Config) {
	cfg.Publication = s.publication
	if s.noSlot {
		cfg.NoSlot = new(true)
		cfg.limits.rangeBytes = noTableIsSmall
	}
	if s.watch != nil {
		cfg.Logger = slog.New(slog.NewTextHandler(&s.watch.log, nil))
	}
}

// execute runs a statement of the case through do.
func (s caseSource) execute(text string, do func()) {
	if s.watch == nil {
		do()
		return
	}
	s.watch.statement(text, do)
}

// sync calls run once the pipeline can see all that the case has done.
func (s caseSource) sync(t *testing.T, run func()) {
	if s.standby != nil {
		s.standby.CatchUp(t)
	}
	if s.watch == nil {
		run()
		return
	}
	s.watch.sync(run)
}

func (c *caseRun) expectCuts(places []string) {
	if c.source.watch == nil {
		c.Fatalf("@cut needs @server")
	}
	for _, place := range places {
		if last := c.source.watch.last; last[cutPlace(place)] == 0 {
			c.Fatalf("no fork's stretch has ended in such a place as %q, but only in %v", place, last)
		}
	}
}
