package loader

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lakeferry/lakeferry/internal/rig/laketest"
	"github.com/lakeferry/lakeferry/internal/rig/testenv"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/forget"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// In makeThousand one row is too few for a compaction, and its value is the column's least.
const makeThousand = `CREATE TABLE people (id int PRIMARY KEY, name text);
	INSERT INTO people SELECT n, CASE n WHEN 500 THEN 'CLASSIFIED' ELSE 'name ' || n END FROM generate_series(1, 1000) n;`

func TestAPurgeErasesOneRowOfAThousandAndADroppedColumn(t *testing.T) {
	r := newRig(t, makeThousand+"CREATE TABLE staff (id int PRIMARY KEY, pin text); INSERT INTO staff VALUES (1, 'CLASSIFIED')")
	r.sync()
	r.sync("DELETE FROM people WHERE id = 500; ALTER TABLE staff DROP pin")
	_, err := Maintain(t.Context(), MaintainConfig{Config: r.cfg, Purge: true})
	wantErrorCode(t, err, "config_invalid")
	r.wantErased()

	// With nothing to erase it reads no file of a mirror, so it does not mind that they are unreadable.
	files, _ := filepath.Glob(filepath.Join(r.cfg.Data, "public", "*", "*"))
	contents := map[string][]byte{}
	for _, file := range files {
		contents[file] = readAll(t, file)
		mustWrite(t, file, nil)
	}
	if report := r.purge(0, 0); len(files) != 2 || len(report.Tables) > 0 || !report.Purge.Erased {
		t.Errorf("with the files %q, an idle purge reports %+v", files, report)
	}
	for file, content := range contents {
		mustWrite(t, file, content)
	}
	r.sync("INSERT INTO people VALUES (0, 'A')")
	r.want("SELECT id FROM @people WHERE name IN ('A', 'name 999')", "0 999")
	mustVerifyEqual(t, r.cfg)
}

func mustWrite(t *testing.T, path string, content []byte) {
	t.Helper()
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
}

// age moves all of a SQLite catalog's times back.
func (r *rig) age(by time.Duration) {
	r.Helper()
	back := "::TIMESTAMPTZ - INTERVAL '" + strings.TrimSuffix(by.String(), "0s") + "')::VARCHAR"
	asStockWriter(r.T, r.cfg, r.report, "UPDATE __ducklake_metadata_lake.ducklake_snapshot SET snapshot_time = (snapshot_time"+back+
		"; UPDATE __ducklake_metadata_lake.ducklake_files_scheduled_for_deletion SET schedule_start = (schedule_start"+back)
}

func TestOldFilesGoWhenThePurgeHasSaid(t *testing.T) {
	r := newRig(t, makeThousand)
	r.sync()
	before := r.report.Lake.Snapshot
	r.sync("UPDATE people SET name = 'anonymous' WHERE id = 500")
	wantDue := func(in time.Duration) {
		t.Helper()
		if purge := r.purge(10*time.Minute, time.Hour).Purge; purge.Erased || time.Until(purge.Due).Round(5*time.Minute) != in {
			t.Fatalf("the purge reports %+v, want it due in %s", purge, in)
		}
	}
	wantDue(70 * time.Minute)
	r.want(fmt.Sprintf("SELECT name FROM @people AT (VERSION => %d) WHERE id = 500", before), secret)
	// The purge that expires the snapshot must not start the grace anew.
	r.age(40 * time.Minute)
	wantDue(20 * time.Minute)
	r.age(30 * time.Minute)
	if purge := r.purge(10*time.Minute, time.Hour).Purge; !purge.Erased || len(r.findInLake(secret)) > 0 {
		t.Errorf("the purge reports %+v, and leaves %v", purge, r.findInLake(secret))
	}
}

func TestAPurgeTakesUncommittedFilesAndOverrulesIceberg(t *testing.T) {
	r := newRig(t, makeThousand+"ALTER TABLE people ADD born date")
	r.cfg.Iceberg = new(true)
	r.sync()
	files, _ := filepath.Glob(filepath.Join(r.location("people"), "*.parquet"))
	manifests, _ := filepath.Glob(filepath.Join(r.location("people"), "metadata", "*manifest.avro"))
	// These are what a killed sync, compaction and publication leave.
	const id = "-00000000-0000-0000-0000-000000000000.parquet"
	for _, owner := range []string{strings.Split(filepath.Base(files[0]), "-")[1], "0"} {
		mustWrite(t, filepath.Join(r.location("people"), "lakeferry-"+owner+id), readAll(t, files[0]))
	}
	mustWrite(t, filepath.Join(r.location("people"), "metadata", "lakeferry-999-ab-manifest.avro"), readAll(t, manifests[0]))
	r.exec("DELETE FROM people WHERE id = 500")
	r.sync()
	r.wantErased()

	// A table that Iceberg cannot hold keeps its last snapshot, but not through a purge.
	r.sync("INSERT INTO people VALUES (500, 'CLASSIFIED')")
	r.exec("DELETE FROM people WHERE id = 500; UPDATE people SET born = 'infinity' WHERE id = 1")
	r.note(wantFailure(t, r.cfg, 3, "iceberg_unfit"))
	atOnce := keepNothing(r.cfg)
	atOnce.Purge = true
	atOnce.Orphans = false
	report, err := Maintain(t.Context(), atOnce)
	wantErrorCode(t, err, "iceberg_unfit")
	if found := r.findInLake(secret); len(found) > 0 || report.Purge == nil || !report.Purge.Erased {
		t.Errorf("the purge reports %+v, and leaves %v", report.Purge, found)
	}

	// Files of a pipeline that the catalog does not know may be another lake's, and then so may those without an owner.
	theirs := []string{filepath.Join(r.location("people"), "lakeferry-other"+id), filepath.Join(r.location("people"), "ducklake"+id)}
	for _, file := range theirs {
		mustWrite(t, file, nil)
	}
	r.sync("UPDATE people SET born = NULL WHERE id = 1")
	report, err = Maintain(t.Context(), atOnce)
	if err != nil || report.Orphans.Files != 0 || report.Purge.Erased || len(report.Warnings) != 1 {
		t.Errorf("beside another lake, the purge reports %+v and %v", report, err)
	}
}

func TestAPurgeFailsForATableThatItCannotRewrite(t *testing.T) {
	r := newRig(t, makeThousand)
	r.sync()
	r.sync("DELETE FROM people WHERE id = 500")
	asStockWriter(t, r.cfg, r.report, "ALTER TABLE lake.public.people SET PARTITIONED BY (name)")
	report, err := Maintain(t.Context(), MaintainConfig{Config: r.cfg, Keep: new(time.Hour), Purge: true})
	if wantErrorCode(t, err, "lake_unsupported"); report.Purge != nil {
		t.Errorf("the purge reports %+v", report.Purge)
	}
}

func TestForgetTakesOnlyWhatTheSourceLacks(t *testing.T) {
	r := newRig(t, `CREATE TABLE people (id int PRIMARY KEY, "user" text, rowid int);
		INSERT INTO people VALUES (1, 'CLASSIFIED'), (2, 'CLASSIFIED'), (3, 'deleted');
		CREATE TABLE log (id int, line text); INSERT INTO log VALUES (1, 'CLASSIFIED'), (1, 'CLASSIFIED'), (2, 'archived'), (3, 'live')`,
		TableSettings{Match: []string{"people"}, SoftDelete: new(true), SyncedAt: new(true)})
	r.cfg.History = new(true)
	r.cfg.Append = []string{"log"}
	r.sync()
	r.sync(`DELETE FROM people WHERE id IN (1, 3); UPDATE people SET "user" = 'live' WHERE id = 2; DELETE FROM log WHERE id < 3`)
	for _, where := range []string{
		"id = 1) OR (true", "id = 1; DROP TABLE people", "id", "idd = 1", "_deleted_at IS NULL", "id = 'one'", "id IN (SELECT 1)", "#1 = 1", "id = ?",
		"id = 1 /*", "count(*) > 0",
	} {
		_, err := Forget(t.Context(), ForgetConfig{Config: r.cfg, Table: "people", Where: where})
		wantErrorCode(t, err, "query_failed")
	}
	r.wantForgotten("people", `"user" = 'CLASSIFIED' OR ID = 2 -- a comment`, "people 1, people__history 2, originals 0, at source 1")
	r.wantForgotten("log", "id = 1;", "log 2, log__history 2, originals 0, at source 0")
	r.wantErased()
	r.sync(`UPDATE people SET rowid = 7; INSERT INTO log VALUES (4, 'new')`)
	r.want(`SELECT id, "user" FROM @people`, "2,live 3,deleted")
	r.want(`SELECT id, "user" FROM @people__history`, "2,live 2,live 3,deleted")
	r.want("SELECT line FROM @log", "archived live new")
	mustVerifyEqual(t, r.cfg)
}

func TestForgetReachesTablesThatNoLongerFollow(t *testing.T) {
	r := newRig(t, `CREATE TABLE people (id int PRIMARY KEY, mail text); INSERT INTO people VALUES (1, 'CLASSIFIED'), (2, 'CLASSIFIED'), (3, 'c');
		CREATE TABLE packed AS SELECT 1 AS id, 'CLASSIFIED' AS mail UNION SELECT 2, 'b'`,
		TableSettings{Match: []string{"people"}, SoftDelete: new(true), History: new(true)}, TableSettings{Match: []string{"packed"}, Format: "vortex"})
	r.sync()
	r.wantForgotten("packed", "id = 1", "packed 0, originals 0, at source 1")
	r.sync("DELETE FROM people WHERE id = 1; DROP TABLE packed")
	r.cfg.TableSettings = r.cfg.TableSettings[1:]
	r.sync()
	r.sync("DELETE FROM people WHERE id = 2; ALTER TABLE people RENAME id TO nr; ALTER TABLE people ALTER nr TYPE text, ADD age int")
	r.wantForgotten("people", "nr IN ('1', '2') OR age = 9", "people 0, people__kept 2, people__history 2, originals 0, at source 0")
	r.wantWarning("public.people__kept has no column age")
	r.wantForgotten("packed", "id = 1", "packed 1, originals 0, at source 0")
	r.wantErased()
	if got := runInLake(t, r.cfg, "SELECT list(mail) FROM packed"); got != "[b]" {
		t.Errorf("the Vortex table has %s", got)
	}
	r.drop("packed", "public.packed")
}

func TestForgetFindsTheOriginalsOfUnfitValues(t *testing.T) {
	r := newRig(t, `CREATE TABLE notes (id int PRIMARY KEY, mail text, tags text[]);
		INSERT INTO notes VALUES (1, 'a', '{{CLASSIFIED}}'), (2, 'b', '{{live}}'), (3, 'c', '{{CLASSIFIED}}'), (4, 'd', '{{CLASSIFIED}}');
		CREATE TABLE odd (name text, at timestamptz, tag bytea, mail text, tags text[], PRIMARY KEY (name, at, tag));
		INSERT INTO odd VALUES ('a, b', '2020-01-01', '\x01', 'x', '{{CLASSIFIED}}'), ('a, b', '2021-01-01', '\x01', 'y', '{{archived}}'),
			('c', '2020-01-01', '\x02', 'x', '{{CLASSIFIED}}');
		CREATE TABLE loose (id int, tags text[]); INSERT INTO loose VALUES (1, '{{keyless}}')`)
	r.cfg.Unfit = UnfitNull
	r.cfg.Append = []string{"odd", "loose"}
	r.sync()
	r.sync("DELETE FROM notes WHERE id IN (1, 4); UPDATE notes SET tags = NULL WHERE id = 3; DELETE FROM odd")
	r.wantForgotten("notes", "id <= 3", "notes 0, originals 2, at source 2")
	r.sync("ALTER TABLE notes RENAME TO memos")
	// Nothing tells whose the row was that the lake no longer has.
	r.wantForgotten("memos", "mail = 'd'", "memos 0, originals 1, at source 0")
	r.wantForgotten("odd", "mail = 'x'", "odd 2, originals 2, at source 0")
	r.wantForgotten("loose", "id = 1", "loose 1, originals 0, at source 0")
	r.wantWarning("public.loose stay, 1 in all")
	r.wantErased()
	r.want("SELECT source_table, value FROM lake._lakeferry.unfit_default", "loose,{{keyless}} memos,{{live}} odd,{{archived}}")
}

func TestErasingBesideASync(t *testing.T) {
	t.Parallel()
	r := rigAt(t, backend{catalog: "postgres"})
	r.cfg.TableSettings = []TableSettings{{Match: []string{"people"}, SoftDelete: new(true)}}
	r.exec(makeThousand)
	r.sync()
	r.sync("DELETE FROM people WHERE id = 500")
	r.cfg.RetryFor = -1
	f := startFollower(t, r.cfg)
	f.caughtUp()

	watched := r.cfg
	proxy, through := testenv.ProxyURL(t, r.cfg.Lake)
	watched.Lake = through
	var sent atomic.Bool
	proxy.Intercept(func(m testenv.Message) testenv.Verdict {
		if m.ToServer && bytes.Contains(m.Data, []byte("CLASSIFIED")) {
			sent.Store(true)
		}
		return testenv.Pass
	})
	_, err := Forget(t.Context(), ForgetConfig{Config: watched, Table: "people", Where: "name = 'CLASSIFIED'", Confirm: func(ForgetReport) error {
		r.exec("DELETE FROM people WHERE id = 7")
		f.caughtUp()
		return nil
	}})
	if err != nil || sent.Load() {
		t.Fatalf("forget gives %v, and the catalog has seen its condition: %t", err, sent.Load())
	}
	r.wantErased()
	r.exec("INSERT INTO people VALUES (0, 'new')")
	f.caughtUp()
	f.stop()
	if len(f.failures) > 0 {
		t.Errorf("the follower has reported %q", f.failures)
	}
	r.want("SELECT count(*), count(_deleted_at) FROM @people", "1000,1")
}

// The copy has written the table's kept rows anew when forget commits.
func TestACopyDoesNotBringForgottenRowsBack(t *testing.T) {
	r := newRig(t, makeThousand, TableSettings{Match: []string{"people"}, SoftDelete: new(true)})
	r.sync()
	r.sync("DELETE FROM people WHERE id = 500")
	r.exec("ALTER TABLE people ALTER id TYPE bigint")
	l := laketest.Open(t, r.cfg.lakeOptions(nil))
	s := state.New("default")
	laketest.Must(t, s.Read(t.Context(), l))
	record := slices.Collect(maps.Values(s.Records))[0]
	condition, err := forget.Parse(t.Context(), l, "id = 500", record)
	laketest.Must(t, err)
	var finish func()
	laketest.Must(t, s.Intervene(t.Context(), l, "forget rows of", func(tx *lake.Tx, now *state.State) (state.Amendment, error) {
		finish = r.syncUpToLock()
		found, err := forget.Find(t.Context(), tx.Workspace(), now, record, condition)
		if err != nil {
			return state.Amendment{}, err
		}
		return found.Remove(t.Context(), tx)
	}))
	finish()
	r.want("SELECT count(*), any_value(typeof(id)) FROM @people", "999,BIGINT")
}

func TestForgetSaysWhereTheConditionCannotLook(t *testing.T) {
	r := newRig(t, `CREATE TABLE people (id int PRIMARY KEY, name text, mail text, tags text[]);
		INSERT INTO people VALUES (42, 'CLASSIFIED', 'a', NULL), (7, 'stays', 'b', '{{CLASSIFIED}}'); CREATE TABLE taken (id int PRIMARY KEY)`,
		TableSettings{Match: []string{"people"}, Masks: map[string]string{"mail": "hmac"}})
	r.cfg.History = new(true)
	r.cfg.Unfit = UnfitNull
	r.sync()
	r.sync("ALTER TABLE people DROP tags")
	r.wantForgotten("people", "id = 7", "people 0, people__history 0, originals 1, at source 1")
	r.sync("ALTER TABLE people ALTER id TYPE uuid USING md5(id::text)::uuid")
	r.sync("DELETE FROM people WHERE name <> 'stays'")
	r.wantForgotten("people", "mail = 'a'", "people 0, people__history 0, originals 0, at source 0")
	r.wantWarning("column mail is masked")
	r.wantForgotten("people", "id = md5('42')::UUID", "people 0, people__history 1, originals 0, at source 0")
	r.wantWarning("older rows of public.people__history, 2 in all, have NULL where the condition looks; it can also name their earlier columns: id__1")
	r.wantForgotten("people", "id__1 = 42", "people 0, people__history 1, originals 0, at source 0")
	r.wantErased()

	runInLake(t, r.cfg, "ALTER TABLE taken__history RENAME TO mine; CREATE TABLE taken__history AS FROM mine")
	r.wantForgotten("taken", "true", "taken 0, originals 0, at source 0")
	r.wantWarning("public.taken__history was not searched")
	if report, err := Maintain(t.Context(), MaintainConfig{Config: r.cfg, Keep: new(time.Hour), Purge: true}); err != nil || len(report.Warnings) != 1 {
		t.Errorf("the purge gives %v, and warns of %q", err, report.Warnings)
	}
}
