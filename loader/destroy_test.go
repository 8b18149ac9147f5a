package loader

import (
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

// leftAtSource names the database's slots and publications.
func leftAtSource(t *testing.T, source string) (names []string) {
	t.Helper()
	err := testenv.Connect(t, source).QueryRow(t.Context(), `
		SELECT ARRAY(SELECT slot_name::text FROM pg_replication_slots WHERE database = current_database() AND NOT temporary
			UNION ALL SELECT pubname::text FROM pg_publication ORDER BY 1)`).Scan(&names)
	if err != nil {
		t.Fatal(err)
	}
	return names
}

func wantErrorCode(t *testing.T, err error, code string) {
	t.Helper()
	if failure, _ := errors.AsType[*Error](err); failure == nil || failure.Code != code {
		t.Errorf("got %#v, want an error with code %s", failure, code)
	}
}

// duringCopy calls do once, while the run that has this configuration holds the pipeline and has replaced nothing.
func duringCopy(t *testing.T, cfg Config, do func()) Config {
	t.Helper()
	var once sync.Once
	cfg.Progress = func(p Progress) {
		if p.Task == TaskCopy {
			once.Do(do)
		}
	}
	t.Cleanup(func() { once.Do(func() { t.Error("nothing was copied") }) })
	return cfg
}

func TestSyncAfterDestroyCopiesIntoItsOwnTables(t *testing.T) {
	t.Parallel()
	cfg := newConfig(t)
	testenv.Exec(t, cfg.Source, `
		CREATE TABLE plain (id int PRIMARY KEY); CREATE TABLE altered (id int PRIMARY KEY); CREATE TABLE taken (id int PRIMARY KEY);
		INSERT INTO plain VALUES (1); INSERT INTO altered VALUES (1)`)
	first := mustSync(t, cfg)
	spoilLake(t, cfg, "ALTER TABLE altered ADD extra int; DROP TABLE taken; CREATE TABLE taken AS SELECT 'mine' AS id")
	report, err := Destroy(t.Context(), DestroyConfig{Config: cfg})
	if want := []string{"public.altered", "public.plain"}; err != nil || !slices.Equal(report.KeptTables, want) {
		t.Fatalf("got %+v, %v; want it to keep %q", report, err, want)
	}
	if left := leftAtSource(t, cfg.Source); len(left) > 0 {
		t.Errorf("the source still has %q", left)
	}

	testenv.Exec(t, cfg.Source, "UPDATE plain SET id = 2; UPDATE altered SET id = 2")
	_, err = Sync(t.Context(), cfg)
	wantErrorCode(t, err, "table_foreign")
	cfg.Tables = []string{"plain,altered"}
	checkMirror(t, cfg, mustSync(t, cfg))
	testenv.Exec(t, cfg.Source, "INSERT INTO plain VALUES (3)")
	checkMirror(t, cfg, mustSync(t, cfg))
	if got := lakeText(t, cfg, first, "SELECT id FROM lake.public.taken"); got != "mine" {
		t.Errorf("somebody else's table holds %q", got)
	}
}

func TestDestroySparesWhatIsNotItsOwn(t *testing.T) {
	t.Parallel()
	doomed := newConfig(t)
	testenv.Exec(t, doomed.Source, `
		CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (id int PRIMARY KEY); CREATE TABLE c (id int PRIMARY KEY);
		CREATE PUBLICATION lakeferry_dba FOR TABLE a`)
	testenv.Exec(t, doomed.Source, "SELECT pg_create_logical_replication_slot('lakeferry_of_a_dba', 'pgoutput')")
	neighbour := doomed
	neighbour.Name = "default_2"
	neighbour.Tables = []string{"c"}
	doomed.Tables = []string{"a,b"}
	synced := mustSync(t, neighbour)
	others := leftAtSource(t, doomed.Source)
	mustSync(t, doomed)
	spoilLake(t, doomed, "DROP TABLE b; CREATE TABLE b (mine int)")

	_, err := Destroy(t.Context(), DestroyConfig{Config: doomed, Slot: "lakeferry_of_a_dba"})
	wantErrorCode(t, err, "slot_unknown")
	elsewhere := doomed
	elsewhere.Source = testenv.Database(t)
	_, err = Destroy(t.Context(), DestroyConfig{Config: elsewhere, DropData: true})
	wantErrorCode(t, err, "source_differs")
	_, err = Destroy(t.Context(), DestroyConfig{Config: elsewhere, Slot: others[1]})
	wantErrorCode(t, err, "slot_unknown")

	if _, err := Destroy(t.Context(), DestroyConfig{Config: doomed, DropData: true}); err != nil {
		t.Fatal(err)
	}
	if left := leftAtSource(t, doomed.Source); !slices.Equal(left, others) {
		t.Errorf("the source has %q, want %q", left, others)
	}
	tables := strings.Fields(lakeText(t, doomed, synced, "SELECT string_agg(table_name, ' ' ORDER BY table_name) FROM duckdb_tables() WHERE database_name = 'lake'"))
	if got := slices.DeleteFunc(tables, func(name string) bool { return strings.HasSuffix(name, "_default_2") }); !slices.Equal(got, []string{"b", "c"}) {
		t.Errorf("the lake has %q beside the neighbour's state, want b and c", got)
	}
	testenv.Exec(t, doomed.Source, "INSERT INTO c VALUES (1)")
	checkMirror(t, neighbour, mustSync(t, neighbour))

	if _, err := Destroy(t.Context(), DestroyConfig{Config: Config{Source: doomed.Source}, Slot: others[1]}); err != nil {
		t.Fatal(err)
	}
	if left := leftAtSource(t, doomed.Source); !slices.Equal(left, []string{"lakeferry_dba", "lakeferry_of_a_dba"}) {
		t.Errorf("the source has %q, want only the DBA's", left)
	}
}

func TestDestroyKeepsADBAsPublication(t *testing.T) {
	t.Parallel()
	cfg := newConfig(t)
	testenv.Exec(t, cfg.Source, "CREATE TABLE a (id int PRIMARY KEY)")
	cfg.Publication = "lakeferry"
	_, err := Check(t.Context(), cfg)
	wantErrorCode(t, err, "publication_missing")
	testenv.Exec(t, cfg.Source, "CREATE PUBLICATION lakeferry FOR TABLE a")
	mustSync(t, cfg)
	cfg.Publication = ""
	if _, err := Status(t.Context(), StatusConfig{Config: cfg}); err != nil {
		t.Error(err)
	}
	if _, err := Destroy(t.Context(), DestroyConfig{Config: cfg}); err != nil {
		t.Fatal(err)
	}
	if left := leftAtSource(t, cfg.Source); len(left) != 1 || left[0] != "lakeferry" {
		t.Errorf("the source has %q, want only the publication", left)
	}
	testenv.Exec(t, cfg.Source, "INSERT INTO a VALUES (1)")
	checkMirror(t, cfg, mustSync(t, cfg))
}
