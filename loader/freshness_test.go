package loader

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/internal/rig/oracle"
)

const freshness = "lake._lakeferry.freshness"

// now returns the source's time as DuckDB's SQL.
func (r *rig) now() string {
	r.Helper()
	return duck.Literal(scalar[string](r.T, r.cfg.Source, "SELECT clock_timestamp()::text")) + "::TIMESTAMPTZ"
}

// wantFreshness compares each table's name, mode, state, and how many of some moments its as_of has passed.
func (r *rig) wantFreshness(want string, moments ...string) {
	r.Helper()
	r.want(fmt.Sprintf("SELECT source_table, mode, state, list_sum([(as_of > m)::INT FOR m IN [%s]]) FROM %s",
		strings.Join(moments, ", "), freshness), want)
}

func TestFreshnessStaysWhereATableWasLeft(t *testing.T) {
	t.Parallel()
	r := rigAt(t, backend{catalog: "sqlite"})
	cfg, exec := newOwner(t, r.cfg)
	r.cfg = cfg
	r.cfg.Append = []string{"events"}
	exec(`SET ROLE @role; CREATE TABLE events (n int); CREATE TABLE loose (n int); CREATE TABLE old (n int);
		CREATE TABLE taken (id int PRIMARY KEY); CREATE TABLE remade (id int PRIMARY KEY);
		CREATE TABLE parted (id int PRIMARY KEY) PARTITION BY LIST (id); CREATE TABLE parted_1 PARTITION OF parted FOR VALUES IN (1)`)
	moments := []string{r.now()}
	r.sync()
	moments = append(moments, r.now())
	r.sync()
	r.want("SELECT count(DISTINCT snapshot_id), max(snapshot_id) < (SELECT snapshot_id FROM lake._lakeferry.state_default) "+
		"FROM lake._lakeferry.tables_default WHERE snapshot_id = (SELECT max(snapshot_id) FROM lake._lakeferry.tables_default)", "1,true")

	exec(`DROP TABLE old, remade; CREATE TABLE remade (id int PRIMARY KEY); CREATE TABLE alien (id int PRIMARY KEY);
		ALTER TABLE taken OWNER TO CURRENT_USER; ALTER TABLE taken ADD n serial;
		CREATE TABLE parted_2 PARTITION OF parted FOR VALUES IN (2)`)
	for passed := 3; passed <= 4; passed++ {
		moments = append(moments, r.now())
		syncFailing(t, r.cfg, "tables_set_aside", 3)
		r.wantFreshness(fmt.Sprintf("alien,stream,set_aside,- events,append,current,%[1]d loose,refresh,current,%[1]d "+
			"old,refresh,retired,2 parted,stream,behind,2 remade,stream,set_aside,2 taken,stream,set_aside,2", passed), moments...)
	}
	_, err := Drop(t.Context(), DropConfig{Config: r.cfg, Table: "alien"})
	wantErrorCode(t, err, "table_not_retired")

	exec("ALTER TABLE taken OWNER TO @role; ALTER TABLE parted_2 OWNER TO @role; DROP TABLE remade")
	moments = append(moments, r.now())
	syncFailing(t, r.cfg, "tables_set_aside", 3)
	r.want("SELECT source_table FROM "+freshness+" WHERE state = 'current' AND as_of > "+moments[4], "events loose parted taken")
	moments = append(moments, r.now())
	if _, err := Destroy(t.Context(), DestroyConfig{Config: r.cfg}); err != nil {
		t.Fatal(err)
	}
	r.wantFreshness("events,append,retired,5 loose,refresh,retired,5 old,refresh,retired,2 parted,stream,retired,5 "+
		"remade,stream,retired,2 taken,stream,retired,5", moments...)
}

func TestFreshnessDuringALongCopy(t *testing.T) {
	r := newRig(t, "CREATE TABLE small (id int PRIMARY KEY)")
	r.sync()
	r.exec("CREATE TABLE items (id int PRIMARY KEY, n int, pad text, body text);" + fmt.Sprintf(fillShuffled, "items"))
	began := r.now()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	cfg := r.cfg
	cfg.Workers = 1
	inParts(&cfg, 64<<10, stop)
	if _, err := Sync(ctx, cfg); err == nil {
		t.Fatal("the copy has ended under one snapshot")
	}
	r.wantFreshness("items,stream,behind,- small,stream,current,1", began)
	r.sync()
	r.wantFreshness("items,stream,current,1 small,stream,current,1", began)
}

func TestFreshnessListsThePipelinesThatComeAndGo(t *testing.T) {
	t.Parallel()
	for _, catalog := range []string{"sqlite", "duckdb", "postgres"} {
		t.Run(catalog, func(t *testing.T) {
			t.Parallel()
			r := rigAt(t, backend{catalog: catalog})
			r.exec(`CREATE TABLE "{DATA_PATH}'""é" (id int PRIMARY KEY)`)
			r.sync()
			named := func(name, schema string) Config {
				cfg := r.cfg
				cfg.Name = name
				cfg.TargetSchemas = []string{schema}
				return cfg
			}
			destroy := func(cfg Config, dropData bool) {
				if _, err := Destroy(t.Context(), DestroyConfig{Config: cfg, DropData: dropData}); err != nil {
					t.Fatal(err)
				}
			}
			const query = "SELECT pipeline, state FROM " + freshness + ` WHERE source_table = '{DATA_PATH}''"é' AND as_of IS NOT NULL`
			destroy(r.cfg, false)
			mustSync(t, named("lake", "public"))
			r.want(query, "lake,current")

			reader := oracle.Open(t, r.reader)
			mustExec(t, reader, "DETACH lake; ATTACH "+duck.Literal(r.reader.Attach)+` AS "an alias" (READ_ONLY)`)
			rows, err := oracle.Rows(reader, `SELECT typeof(as_of) FROM "an alias"._lakeferry.freshness`)
			if err != nil || len(rows) != 1 || rows[0][0].String != "TIMESTAMP WITH TIME ZONE" {
				t.Errorf("under another alias the view gives %v, %v", rows, err)
			}
			_ = reader.Close() // It has only read.

			destroy(named("lake", "public"), true)
			r.want("FROM "+freshness, "")
			if catalog == "duckdb" { // its file admits one writer
				return
			}
			var starting sync.WaitGroup
			for _, name := range []string{"a", "b"} {
				starting.Go(func() {
					if _, err := Sync(t.Context(), named(name, name)); err != nil {
						t.Error(err)
					}
				})
			}
			starting.Wait()
			r.want(query, "a,current b,current")
		})
	}
}

func TestFreshnessTakesInTheFirstReleaseAndSkipsAStrangeState(t *testing.T) {
	r := newRig(t, "CREATE TABLE keyed (id int PRIMARY KEY); CREATE TABLE loose (n int)")
	began := r.now()
	asReleased := func(settings string) {
		if output, err := r.syncAsReleased("70d0651", settings); err != nil {
			t.Fatalf("the released command: %v\n%s", err, output)
		}
	}
	asReleased("name: default")
	r.sync()
	r.wantFreshness("keyed,stream,current,1 loose,refresh,current,1", began)

	asReleased("name: elder\ntarget_schema: [elder]")
	asStockWriter(t, r.cfg, r.report, `CREATE TABLE lake._lakeferry.state_later AS SELECT 9 AS format;
		CREATE TABLE lake._lakeferry.tables_later (id BIGINT); INSERT INTO lake._lakeferry.tables_elder VALUES (7, '\xFF'::BLOB)`)
	r.sync()
	r.want("SELECT pipeline, source_table, as_of > "+began+" FROM "+freshness,
		"default,keyed,true default,loose,true elder,keyed,true elder,loose,-")
}

func TestAnIdleFollowerAdvancesFreshness(t *testing.T) {
	r := newRig(t, "CREATE TABLE keyed (id int PRIMARY KEY); CREATE TABLE loose (n int)")
	r.cfg.limits.heartbeat = time.Nanosecond
	moments := []string{r.now()}
	f := startFollower(t, r.cfg)
	r.note(f.caughtUp())
	moments = append(moments, r.now())
	f.caughtUp()
	r.wantFreshness("keyed,stream,current,2 loose,refresh,current,1", moments...)

	// The round for a new table leaves the other one in refresh mode alone.
	r.exec("CREATE TABLE later (n int)")
	f.caughtUp()
	f.stop()
	r.wantFreshness("keyed,stream,current,2 later,refresh,current,2 loose,refresh,current,1", moments...)
}
