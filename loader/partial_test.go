package loader

import (
	"context"
	"database/sql"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lakeferry/lakeferry/internal/rig/oracle"
	"github.com/lakeferry/lakeferry/internal/rig/testenv"
	"github.com/lakeferry/lakeferry/loader/internal/journal"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// logHook calls the function that it has for a message, on the goroutine that logs it.
type logHook struct {
	slog.Handler
	calls map[string]func()
}

func (logHook) Enabled(context.Context, slog.Level) bool { return true }

func (h logHook) Handle(_ context.Context, r slog.Record) error {
	if call := h.calls[r.Message]; call != nil {
		call()
	}
	return nil
}

func onMessage(calls map[string]func()) *slog.Logger {
	return slog.New(logHook{slog.DiscardHandler, calls})
}

const newSnapshot = "going on under a new snapshot"

// inParts has each snapshot copy one range per lane, and calls between before the next.
func inParts(cfg *Config, rangeBytes int64, between func()) {
	cfg.SnapshotFor = time.Nanosecond
	cfg.limits.rangeBytes = rangeBytes
	cfg.Logger = onMessage(map[string]func(){newSnapshot: between})
}

func lakeTables(t *testing.T, cfg Config, report Report) (names []string) {
	t.Helper()
	oracle.Borrow(t, lakeOf(cfg, report), func(db *sql.DB) {
		rows, err := oracle.Rows(db, "SELECT table_name FROM duckdb_tables() WHERE database_name = 'lake' AND schema_name = 'public' ORDER BY 1")
		if err != nil {
			t.Fatal(err)
		}
		for _, row := range rows {
			names = append(names, row[0].String)
		}
	})
	return names
}

// shuffle changes a table with an integer id from 1 to 600 and a body that is stored out of line, in another way for
// each n. The pages are full, so an updated row goes to wherever VACUUM has made room: before the blocks that are
// copied as well as after them.
func shuffle(t *testing.T, source, table string, n int) {
	testenv.Exec(t, source, fmt.Sprintf(`
		DELETE FROM %[1]s WHERE id %% 41 = %[2]d; INSERT INTO %[1]s (id, n) VALUES (-%[2]d - 1, 0); DELETE FROM %[1]s WHERE id = -%[2]d`, table, n))
	testenv.Exec(t, source, "VACUUM "+table)
	testenv.Exec(t, source, fmt.Sprintf(`
		UPDATE %[1]s SET n = n + 1 WHERE id %% 13 = %[2]d %% 13;
		UPDATE %[1]s SET id = id + 1000 * (%[2]d + 1) WHERE id %% 29 = %[2]d AND id BETWEEN 1 AND 600;
		UPDATE %[1]s SET id = 0 WHERE id = 7 + %[2]d; UPDATE %[1]s SET id = 7 + %[2]d WHERE id = 590 - %[2]d; UPDATE %[1]s SET id = 590 - %[2]d WHERE id = 0`, table, n))
}

const fillShuffled = `
	ALTER TABLE %[1]s ALTER body SET STORAGE EXTERNAL;
	INSERT INTO %[1]s (id, n, pad, body) SELECT i, i, repeat('x', 400), CASE WHEN i %% 3 = 0 THEN repeat(md5(i::text), 70) END FROM generate_series(1, 600) i;`

func TestACopyGoesOnUnderNewSnapshots(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		create, change string
		settings       []TableSettings
	}{
		"plain": {create: "CREATE TABLE items (id int PRIMARY KEY, n int, pad text, body text)"},
		// The index takes keys for equal that the lake tells apart, and the other way round for the number's scale.
		"loose key": {
			create: `CREATE EXTENSION citext;
				CREATE TABLE items (id int, n int, pad text, body text, tag citext DEFAULT 'a"''\', amount numeric DEFAULT 1.0, PRIMARY KEY (tag, amount, id))`,
			change: "UPDATE items SET tag = upper(tag), amount = amount * 1.0 WHERE id %% 7 = %d %% 7",
		},
		// A default partition hands a key to a new one, whose row the stream never shows.
		"partitioned": {
			create: `CREATE TABLE items (id int PRIMARY KEY, n int, pad text, body text) PARTITION BY LIST (id);
				CREATE TABLE items_rest PARTITION OF items DEFAULT`,
			change: `DELETE FROM items WHERE id = 30 + %[1]d; CREATE TABLE items_%[1]d PARTITION OF items FOR VALUES IN (30 + %[1]d);
				INSERT INTO items VALUES (30 + %[1]d, -1)`,
		},
		"shaped": {
			create: "CREATE TABLE items (id int PRIMARY KEY, n int, pad text, body text); COMMENT ON TABLE items IS 'kept'",
			settings: []TableSettings{{
				Match: []string{"items"}, History: new(true), SoftDelete: new(true), Filter: new("n % 5 <> 0"),
				Masks: map[string]string{"id": "hmac"}, SortBy: []string{"n"},
			}},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cfg := newConfig(t)
			cfg.TableSettings = c.settings
			cfg.MaskKey = testMaskKey
			cfg.limits.batchBytes = 8000
			cfg.limits.commitEvery = 1
			testenv.Exec(t, cfg.Source, c.create+";"+fmt.Sprintf(fillShuffled, "items")+strings.ReplaceAll(makeItems, "items", "small"))
			ctx, stop := context.WithCancel(t.Context())
			defer stop()
			rounds := 0
			inParts(&cfg, 128<<10, func() {
				rounds++
				if rounds > 6 {
					return
				}
				shuffle(t, cfg.Source, "items", rounds)
				if c.change != "" {
					testenv.Exec(t, cfg.Source, fmt.Sprintf(c.change, rounds))
				}
				testenv.Exec(t, cfg.Source, strings.ReplaceAll(changeItems, "items", "small"))
				if rounds == 2 {
					stop()
				}
			})
			first, err := Sync(ctx, cfg)
			items := tableNamed(t, first, "items")
			if err == nil || items.Action != Skipped || items.Copied == 0 || first.CaughtUp {
				t.Fatalf("the run that was stopped reports %+v and %v", first, err)
			}
			if names := lakeTables(t, cfg, first); len(names) != 2 || !strings.HasPrefix(names[0], state.PartialPrefix) {
				t.Errorf("meanwhile the lake has %q", names)
			}

			second := mustSync(t, cfg)
			if items := tableNamed(t, second, "items"); items.Action != Copied || items.Copied > 450 || rounds < 3 || len(second.Warnings) > 0 {
				t.Errorf("after %d snapshots the next run reports %+v, and warns of %q", rounds, items, second.Warnings)
			}
			if names := lakeTables(t, cfg, second); names[0] != "items" {
				t.Errorf("the lake has %q", names)
			}
			if c.settings == nil {
				checkMirror(t, cfg, second)
			}
			// This merges first, so the table must also have become an ordinary one.
			shuffle(t, cfg.Source, "items", 20)
			cfg.limits.batchBytes = 0
			verified, err := Verify(t.Context(), VerifyConfig{Config: cfg})
			if err != nil || c.settings == nil && tableNamed(t, verified.Report, "items").Action != Merged {
				t.Fatalf("verify: %v\n%+v", err, verified)
			}
		})
	}
}

// A key that comes and goes between two positions of the lake has no net effect, yet a snapshot in between has seen it.
func TestAPartialCopyLosesARowThatCameAndWent(t *testing.T) {
	t.Parallel()
	cfg := newConfig(t)
	testenv.Exec(t, cfg.Source, "CREATE TABLE items (id int PRIMARY KEY, n int, pad text, body text);"+fmt.Sprintf(fillShuffled, "items"))
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	cfg.Workers = 1
	inParts(&cfg, 300<<10, nil)
	kept := 0
	cfg.Logger = onMessage(map[string]func(){
		newSnapshot: func() { testenv.Exec(t, cfg.Source, "INSERT INTO items VALUES (1000, 0)") },
		"kept": func() {
			kept++
			if kept == 2 {
				stop()
			}
		},
	})
	if report, err := Sync(ctx, cfg); err == nil || tableNamed(t, report, "items").Copied != 601 {
		t.Fatalf("the run that was stopped before its catch-up reports %+v and %v", report, err)
	}
	testenv.Exec(t, cfg.Source, "DELETE FROM items WHERE id = 1000")
	report := mustSync(t, cfg)
	checkMirror(t, cfg, report)
	if tableNamed(t, report, "items").Copied != 0 {
		t.Errorf("the next run reports %+v", report.Tables)
	}
}

func TestAPartialCopyStartsOverWhenItMust(t *testing.T) {
	t.Parallel()
	cfg := newConfig(t)
	testenv.Exec(t, cfg.Source, strings.ReplaceAll(makeItems, "items", "small"))
	mustSync(t, cfg)
	testenv.Exec(t, cfg.Source, "CREATE TABLE items (id int PRIMARY KEY, n numeric, pad text, body text);"+fmt.Sprintf(fillShuffled, "items"))
	type step struct{ statement, reason string }
	steps := []step{
		{"DELETE FROM items WHERE id < 100; CLUSTER items USING items_pkey", "it was rewritten"},
		{"ALTER TABLE items ADD more int DEFAULT 1", "column more was added"},
		{"ALTER TABLE items DROP more, ADD more int DEFAULT 2", "column more was dropped"},
		{"ALTER TABLE items RENAME TO renamed; ALTER TABLE renamed RENAME TO items", ""},
		{"ALTER TABLE items ALTER n TYPE numeric USING n + 1", "column n was altered"},
		{"UPDATE items SET n = 'NaN' WHERE id = 100", "does not fit"},
	}
	taken := 0
	cfg.Workers = 1
	inParts(&cfg, 200<<10, func() {
		taken++
		if taken <= len(steps) {
			testenv.Exec(t, cfg.Source, steps[taken-1].statement)
		}
	})
	report := mustSync(t, cfg)
	checkMirror(t, cfg, report)
	steps = slices.DeleteFunc(steps, func(s step) bool { return s.reason == "" })
	dropped := slices.DeleteFunc(report.Warnings, func(w string) bool { return !strings.Contains(w, "so far is dropped") })
	if !slices.EqualFunc(dropped, steps, func(w string, s step) bool { return strings.Contains(w, s.reason) }) {
		t.Errorf("the copy started over for %q", dropped)
	}

	testenv.Exec(t, cfg.Source, "CREATE TABLE gone (id int PRIMARY KEY, n int, pad text, body text);"+fmt.Sprintf(fillShuffled, "gone"))
	inParts(&cfg, 200<<10, func() {
		status, err := Status(t.Context(), StatusConfig{Config: cfg})
		if err != nil || status.Tables[0].Behind != journal.UnfinishedCopy || status.Tables[0].Rows == 0 {
			t.Errorf("status reports %+v and %v", status.Tables, err)
		}
		testenv.Exec(t, cfg.Source, "DROP TABLE gone")
	})
	if names := lakeTables(t, cfg, mustSync(t, cfg)); !slices.Equal(names, []string{"items", "small"}) {
		t.Errorf("the lake has %q", names)
	}
}
