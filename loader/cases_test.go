package loader

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/internal/rig/oracle"
	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

// LAKEFERRY_CASE_STEP has every nth case run, and LAKEFERRY_SHARED_CASE_STEP does so on the shared lake. Both start
// with the case that LAKEFERRY_FIRST_CASE numbers, and so do LAKEFERRY_NO_SLOT_CASE_STEP and LAKEFERRY_ICEBERG_CASE_STEP.
func TestCases(t *testing.T) {
	runCases(t, newCaseSource, folderLake, fromEnvironment(t, "LAKEFERRY_CASE_STEP", 1))
}

func TestCasesOnSharedLake(t *testing.T) {
	runCases(t, newCaseSource, sharedLake, fromEnvironment(t, "LAKEFERRY_SHARED_CASE_STEP", 20))
}

func TestCasesWithoutSlot(t *testing.T) {
	t.Parallel()
	runCases(t, withoutSlots(t), folderLake, fromEnvironment(t, "LAKEFERRY_NO_SLOT_CASE_STEP", 1))
}

func TestCasesWithIceberg(t *testing.T) {
	t.Parallel()
	runCases(t, newCaseSource, published(folderLake), fromEnvironment(t, "LAKEFERRY_ICEBERG_CASE_STEP", 1))
}

func fromEnvironment(t *testing.T, name string, fallback int) int {
	text := os.Getenv(name)
	if text == "" {
		return fallback
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < 1 {
		t.Fatalf("%s is %q, which is no positive number", name, text)
	}
	return n
}

// aboutStatistics matches the cases in which a reader tries filters after each sync, which costs as much as the rest.
var aboutStatistics = regexp.MustCompile(`filters|placeholders|added|types-(dates|numeric)|keys-uuid`)

// lakeKind makes a pipeline from a source into a new lake, and returns what a reader needs besides the report's Attach.
type lakeKind func(t *testing.T, source string) (Config, oracle.Lake)

func folderLake(t *testing.T, source string) (Config, oracle.Lake) {
	cfg := configFor(t, source)
	return cfg, oracle.Lake{ExtensionDir: cfg.ExtensionDir}
}

// sharedLake has its catalog in Postgres and its files in S3.
func sharedLake(t *testing.T, source string) (Config, oracle.Lake) {
	cfg, reader := folderLake(t, source)
	store := testenv.S3(t)
	cfg.Lake = testenv.Database(t)
	cfg.Data = store.Folder()
	cfg.S3.Endpoint = store.Endpoint()
	reader.Setup = []string{store.Secret()}
	return cfg, reader
}

// runCases runs every nth case on one kind of source and of lake.
func runCases(t *testing.T, newSource sourceKind, kind lakeKind, n int) {
	paths, err := filepath.Glob("testdata/cases/*.sql")
	first := fromEnvironment(t, "LAKEFERRY_FIRST_CASE", 1)
	if err != nil || len(paths) < first {
		t.Fatalf("found no case %d: %v", first, err)
	}
	for i := first - 1; i < len(paths); i += n {
		path := paths[i]
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		name := strings.TrimSuffix(filepath.Base(path), ".sql")
		steps := parseCase(string(text))
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			probes := 0
			if aboutStatistics.MatchString(name) {
				probes = 6
			}
			runCase(t, newSource(t, steps), kind, steps, probes)
		})
	}
}

// caseRun is a case in progress. Its Fatalf names the line that it has reached.
type caseRun struct {
	*testing.T
	line int

	cfg    Config
	source caseSource
	// session runs the case's statements, and observer reads the source for the checks.
	session, observer *pgx.Conn
	tolerated         []string

	reader oracle.Lake
	// probes is the number of filters that a reader tries on each table that a sync has changed.
	probes int
	// differing holds the tables that are meant to differ from the source: in these columns, or without any, in rows.
	differing map[string][]string
	selective bool
	report    Report
}

func (c *caseRun) Fatalf(format string, args ...any) {
	c.Helper()
	c.T.Fatalf("line %d: %s", c.line, fmt.Sprintf(format, args...))
}

func runCase(t *testing.T, source caseSource, kind lakeKind, steps []caseStep, probes int) *caseRun {
	c := &caseRun{T: t, source: source, probes: probes, differing: map[string][]string{}}
	c.session = testenv.Connect(t, source.primary)
	c.observer = oracle.Connect(t, source.primary)
	c.cfg, c.reader = kind(t, source.url)
	source.connect(&c.cfg)
	c.cfg.limits.windows = 2
	c.cfg.Decoders = 2
	if source.noSlot {
		steps = withoutStreaming(steps)
	}
	for _, step := range steps {
		c.line = step.line
		c.take(step)
	}
	if c.report.Status == "" {
		t.Fatal("the case has no @sync")
	}
	if c.report.Status == statusOK {
		c.read(func(db *sql.DB) { checkFieldIDs(c, db, cmp.Or(c.cfg.Data, c.cfg.Lake)) })
	}
	return c
}

func (c *caseRun) take(step caseStep) {
	word, rest, _ := strings.Cut(step.text, " ")
	switch step.directive {
	case "":
		c.source.execute(step.text, func() { c.execute(step) })
	case "setup", "database", "postgres", "server", "slot":
	case "tolerate":
		c.tolerated = strings.Fields(step.text)
	case "set":
		c.set(word, rest)
	case "differs":
		c.differing[word] = strings.Fields(rest)
	case "equal":
		delete(c.differing, word)
	case "sync":
		c.source.sync(c.T, func() { c.sync(word, rest) })
	case "cut":
		c.expectCuts(strings.Fields(step.text))
	case "maintain":
		c.maintain(word == "expire")
	case "table":
		c.expectTable(word, rest)
	case "warning":
		c.expectWarning(step.text)
	case "query":
		c.expectRows(step.text, step.lines)
	default:
		c.Fatalf("unknown directive @%s", step.directive)
	}
}

func (c *caseRun) execute(step caseStep) {
	ctx := context.Background()
	conn := c.session.PgConn()
	var err error
	// A statement that may fail must not take its transaction with it.
	guarded := len(c.tolerated) > 0 && conn.TxStatus() == 'T'
	switch {
	case step.lines != nil:
		_, err = conn.CopyFrom(ctx, strings.NewReader(strings.Join(step.lines, "\n")+"\n"), step.text)
	case guarded && slices.Contains([]string{"insert", "update", "delete"}, strings.Fields(step.text)[0]):
		if err = conn.Exec(ctx, "SAVEPOINT guard; "+step.text+" RELEASE guard").Close(); c.tolerates(err) {
			err = conn.Exec(ctx, "ROLLBACK TO guard; RELEASE guard").Close()
		}
	default:
		if err = conn.Exec(ctx, step.text).Close(); c.tolerates(err) && !guarded {
			err = nil
		}
	}
	if err != nil {
		c.Fatalf("%v\nin: %.500s", err, step.text)
	}
}

func (c *caseRun) tolerates(err error) bool {
	return slices.ContainsFunc(c.tolerated, func(class string) bool { return strings.HasPrefix(pg.Code(err), class) })
}

func (c *caseRun) set(name, value string) {
	limits := map[string]*int64{"batch-bytes": &c.cfg.limits.batchBytes, "range-bytes": &c.cfg.limits.rangeBytes, "windows": &c.cfg.limits.windows}
	switch name {
	case "tables":
		c.cfg.Tables = []string{value}
		c.selective = value != ""
	case "refresh":
		c.cfg.Refresh = []string{value}
	case "append":
		c.cfg.Append = []string{value}
	case "compact":
		c.cfg.NoCompact = value == "false"
	case "decoders":
		c.cfg.Decoders, _ = strconv.Atoi(value) // 0 is the default
	case "commit-often":
		c.cfg.limits.commitEvery = map[string]time.Duration{"true": 1}[value]
	case "lock-timeout":
		c.cfg.LockTimeout, _ = time.ParseDuration(value) // 0 is the default
	case "unfit":
		c.cfg.Unfit = UnfitPolicy(value)
	case "on-schema-change":
		c.cfg.OnSchemaChange = SchemaChangePolicy(value)
	default:
		n, err := strconv.ParseInt(value, 10, 64)
		if err != nil || limits[name] == nil {
			c.Fatalf("cannot set %s to %q", name, value)
		}
		*limits[name] = n
	}
}

// maintain must leave the mirrors as they are. Only verify can tell for shaped ones, and it follows their next sync.
func (c *caseRun) maintain(expire bool) {
	cfg := MaintainConfig{Config: c.cfg}
	if expire {
		cfg = keepNothing(c.cfg)
	}
	if _, err := Maintain(context.Background(), cfg); passHeld(err) != nil {
		c.Fatalf("maintain: %v", err)
	}
	// It has removed the files that the report names, and readers find the new ones by their hints.
	for i, t := range c.report.Tables {
		c.report.Tables[i].IcebergMetadata, _, _ = strings.Cut(t.IcebergMetadata, "/metadata/v")
	}
	if c.cfg.TableSettings == nil {
		c.checkLake()
	}
}

func (c *caseRun) sync(demand, rest string) {
	switch demand {
	case "fails", "refused":
		c.expectFailure(rest, demand == "refused")
	case "shaped":
		c.syncShaped()
	case "", "merge":
		c.mustSync()
		c.checkReport(demand == "merge")
		c.checkLake()
	default:
		c.Fatalf("unknown directive @sync %s", demand)
	}
	// The pipeline remembers its selection, which later syncs thus put to the test.
	if c.report.Status == "ok" {
		c.cfg.Tables = nil
		c.cfg.Refresh = nil
		c.cfg.Append = nil
	}
}
