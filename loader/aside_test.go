package loader

import (
	"fmt"
	"log/slog"
	"maps"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lakeferry/lakeferry/internal/rig/pgserver"
	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

// asideIn returns the error codes of the tables that a run has set aside, by name.
func asideIn(report Report) map[string]string {
	codes := map[string]string{}
	for _, table := range report.Tables {
		if table.Error != nil {
			codes[table.SourceTable] = table.Error.Code
		}
	}
	return codes
}

// wantAside runs a sync that must set one table aside, for an error with this code and these texts.
func wantAside(t *testing.T, cfg Config, table, code string, texts ...string) Report {
	t.Helper()
	report := wantFailure(t, cfg, 3, "tables_set_aside", texts...)
	if got := asideIn(report); !maps.Equal(got, map[string]string{table: code}) {
		t.Fatalf("set aside: %v, want %s for %s", got, table, code)
	}
	return report
}

// newOwner returns the pipeline for a new role that may make tables, and a function that runs statements as the administrator,
// in which @role stands for that role.
func newOwner(t *testing.T, admin Config) (Config, func(string)) {
	t.Helper()
	role := newRole(t, admin.Source, "")
	cfg := admin
	cfg.Source = asRole(t, admin.Source, role, "")
	exec := func(statements string) {
		t.Helper()
		testenv.Exec(t, admin.Source, strings.ReplaceAll(statements, "@role", role))
	}
	exec("GRANT CREATE ON SCHEMA public TO @role")
	return cfg, exec
}

func TestLaterTroubleStaysWithItsTable(t *testing.T) {
	t.Parallel()
	admin := newConfig(t)
	admin.TableSettings = []TableSettings{
		{Match: []string{"public.*"}, Omit: []string{"secret"}}, {Match: []string{"swapped"}, SoftDelete: new(true)},
	}
	admin.Tables = []string{"public.*", "ratio"}
	cfg, exec := newOwner(t, admin)
	exec(`SET ROLE @role; CREATE TABLE orders (id int PRIMARY KEY, secret text); INSERT INTO orders VALUES (1);
		CREATE VIEW ratio AS SELECT 1 / id AS v FROM orders; CREATE TABLE swapped (id int PRIMARY KEY); INSERT INTO swapped VALUES (1);
		CREATE TABLE events (id int PRIMARY KEY) PARTITION BY LIST (id); CREATE TABLE events_0 PARTITION OF events FOR VALUES IN (0);
		CREATE TABLE loose (v int); CREATE TABLE guarded (v int)`)
	mustSync(t, cfg)

	runInLake(t, cfg, "CREATE TABLE public.taken AS SELECT 7 AS id")
	exec(`CREATE TABLE payroll (id int PRIMARY KEY); CREATE TABLE theirs (id int PRIMARY KEY); GRANT SELECT ON theirs TO @role;
		CREATE TABLE events_1 PARTITION OF events FOR VALUES IN (1); INSERT INTO events VALUES (1);
		DROP TABLE swapped; CREATE TABLE swapped (id int PRIMARY KEY); INSERT INTO swapped VALUES (2);
		ALTER TABLE loose OWNER TO CURRENT_USER; ALTER TABLE guarded ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
		SET ROLE @role; CREATE TABLE taken (id int PRIMARY KEY); CREATE TABLE tokens (secret text PRIMARY KEY, v int);
		INSERT INTO orders VALUES (0); INSERT INTO events VALUES (0);
		DO $$ BEGIN EXECUTE (SELECT 'CREATE TABLE wide (' || string_agg('c' || i || ' interval', ',') || ')' FROM generate_series(1, 840) i); END $$`)
	report := syncFailing(t, cfg, "tables_set_aside", 3)
	want := map[string]string{
		"payroll": "missing_right", "theirs": "missing_right", "events": "missing_right", "swapped": "missing_right", "loose": "missing_right",
		"guarded": "row_security", "taken": "table_foreign", "tokens": "setting_unfit", "ratio": "failed", "wide": "table_unsupported",
	}
	if got := asideIn(report); !maps.Equal(got, want) {
		t.Fatalf("set aside: %v", got)
	}
	slot := sourceText(t, admin.Source, "SELECT confirmed_flush_lsn::text FROM pg_replication_slots WHERE database = current_database()")
	if orders := tableNamed(t, report, "orders"); orders.Inserted != 1 || slot != report.LSN {
		t.Errorf("orders has got %d rows, the slot is at %s and the lake at %s", orders.Inserted, slot, report.LSN)
	}

	status, err := Status(t.Context(), StatusConfig{Config: cfg, MaxLag: time.Hour})
	wantErrorCode(t, err, "table_behind")
	behind := map[string]string{}
	for _, table := range status.Tables {
		if _, code, isBehind := strings.Cut(table.Behind, " for "); isBehind {
			behind[table.SourceTable] += code
		}
	}
	if !maps.Equal(behind, want) {
		t.Errorf("the status has %v", behind)
	}

	// A setting that somebody has only just given is refused, and costs no copy.
	mistaken := cfg
	mistaken.TableSettings = append([]TableSettings{{Match: []string{"orders"}, Omit: []string{"id"}}}, cfg.TableSettings...)
	wantFailure(t, mistaken, 3, "setting_unfit", "public.orders")

	runInLake(t, cfg, "DROP TABLE public.taken")
	for _, table := range []string{"payroll", "theirs", "events_1", "swapped", "loose"} {
		exec("ALTER TABLE " + table + " OWNER TO @role")
	}
	exec("ALTER TABLE guarded DISABLE ROW LEVEL SECURITY; DROP TABLE tokens, wide; DELETE FROM orders WHERE id = 0")
	report = mustSync(t, cfg)
	orders := tableNamed(t, report, "orders")
	if events := tableNamed(t, report, "events"); orders.Action != Merged || events.Copied != 1 {
		t.Errorf("orders was %s, and of events, whose new partition has one row, %d were copied", orders.Action, events.Copied)
	}
	got := lakeText(t, cfg, report, `
		SELECT concat(id, _deleted_at IS NULL) FROM lake.public.swapped UNION ALL SELECT id::VARCHAR FROM lake.public.events ORDER BY 1`)
	if got != "0 1 1false 2true" {
		t.Errorf("the lake has %s", got)
	}
	if _, err := Status(t.Context(), StatusConfig{Config: cfg, MaxLag: time.Hour}); err != nil {
		t.Error(err)
	}
}

func TestAnothersTableThatComesDuringPublishingIsSetAside(t *testing.T) {
	t.Parallel()
	cfg, exec := newOwner(t, newConfig(t))
	exec("SET ROLE @role; CREATE TABLE orders (id int PRIMARY KEY)")
	mustSync(t, cfg)
	exec(`CREATE FUNCTION intrude() RETURNS event_trigger SECURITY DEFINER LANGUAGE plpgsql AS $$ BEGIN
			CREATE TABLE IF NOT EXISTS public.payroll (id int PRIMARY KEY); GRANT SELECT ON public.payroll TO @role; END $$;
		CREATE EVENT TRIGGER intrude ON ddl_command_end WHEN TAG IN ('ALTER PUBLICATION') EXECUTE FUNCTION intrude();
		SET ROLE @role; CREATE TABLE items (id int PRIMARY KEY); INSERT INTO orders VALUES (1)`)
	report := wantAside(t, cfg, "payroll", "missing_right", "does not own it")
	if orders := tableNamed(t, report, "orders"); orders.Inserted != 1 {
		t.Errorf("meanwhile: %+v", orders)
	}
}

func TestAFollowerTakesUpATableOnceItMay(t *testing.T) {
	t.Parallel()
	admin := newConfig(t)
	cfg, exec := newOwner(t, admin)
	exec(`SET ROLE @role; CREATE TABLE orders (id int PRIMARY KEY) PARTITION BY RANGE (id);
		CREATE TABLE orders_1 PARTITION OF orders FOR VALUES FROM (0) TO (10)`)
	log := &lineCounter{text: "planning anew"}
	cfg.Logger = log.logger()
	f := startFollower(t, cfg)
	f.caughtUp()
	exec(`CREATE TABLE payroll (id int PRIMARY KEY);
		CREATE TABLE orders_2 PARTITION OF orders FOR VALUES FROM (10) TO (20); INSERT INTO orders VALUES (10)`)
	f.until("it had set both aside", func(r Report) bool { return len(asideIn(r)) == 2 })
	f.caughtUp()

	plans := log.count.Load()
	for i := range 3 {
		exec(fmt.Sprintf("TRUNCATE payroll; INSERT INTO payroll VALUES (%[1]d); INSERT INTO orders VALUES (%[1]d)", i))
		f.caughtUp()
	}
	if more := log.count.Load() - plans; more > 0 {
		t.Errorf("the follower has planned %d more times", more)
	}

	exec("ALTER TABLE payroll OWNER TO @role; ALTER TABLE orders_2 OWNER TO @role")
	report := f.until("it had copied both", func(r Report) bool { return r.Error == nil && tableNamed(t, r, "payroll").Copied == 1 })
	if orders := tableNamed(t, report, "orders"); orders.Inserted != 3 || orders.Copied != 1 {
		t.Errorf("beside a partition that was set aside, the table gives %+v", orders)
	}
	checkMirror(t, admin, f.stop())
}

func TestAnAppendTablesChangesAreNotPassedBy(t *testing.T) {
	r := newRig(t, "CREATE TABLE outbox (id int, mail text)", TableSettings{Match: []string{"outbox"}, Omit: []string{"mail"}})
	r.cfg.Append = []string{"outbox"}
	r.sync()
	r.exec("INSERT INTO outbox VALUES (1); DELETE FROM outbox; ALTER TABLE outbox RENAME mail TO post")
	wantFailure(t, r.cfg, 3, "setting_unfit", "would show column post")
	r.sync("ALTER TABLE outbox RENAME post TO mail")
	r.want("FROM @outbox", "1")
}

func TestALockedTableWaitsAlone(t *testing.T) {
	t.Parallel()
	cfg := configFor(t, testenv.StartPostgres(t, pgserver.Options{}).URL("postgres"))
	testenv.Exec(t, cfg.Source, "CREATE TABLE orders (id int PRIMARY KEY); CREATE TABLE leaving (id int PRIMARY KEY); CREATE TABLE loose (v int)")
	mustSync(t, cfg)
	testenv.Exec(t, cfg.Source, `
		CREATE TABLE fresh (id int PRIMARY KEY); ALTER TABLE leaving DROP CONSTRAINT leaving_pkey; INSERT INTO orders VALUES (1)`)
	blocker := testenv.Connect(t, cfg.Source)
	if _, err := blocker.Exec(t.Context(), "BEGIN; LOCK fresh, leaving IN SHARE MODE; LOCK loose"); err != nil {
		t.Fatal(err)
	}
	hasty := cfg
	hasty.LockTimeout = 300 * time.Millisecond
	report := syncFailing(t, hasty, "tables_set_aside", 1)
	got := asideIn(report)
	want := map[string]string{"fresh": "source_blocked", "leaving": "source_blocked", "loose": "source_blocked"}
	if !maps.Equal(got, want) || tableNamed(t, report, "orders").Inserted != 1 {
		t.Fatalf("set aside: %v, of %+v", got, report.Tables)
	}
	f := startFollower(t, hasty)
	f.until("it had set them aside", func(r Report) bool { return maps.Equal(asideIn(r), want) })
	if err := blocker.Close(t.Context()); err != nil {
		t.Fatal(err)
	}
	f.until("it had copied them", func(r Report) bool { return r.Error == nil })
	checkMirror(t, cfg, f.stop())
}

// lineCounter counts the lines of a log that hold a text.
type lineCounter struct {
	text  string
	count atomic.Int64
}

func (c *lineCounter) Write(line []byte) (int, error) {
	if strings.Contains(string(line), c.text) {
		c.count.Add(1)
	}
	return len(line), nil
}

func (c *lineCounter) logger() *slog.Logger { return slog.New(slog.NewTextHandler(c, nil)) }
