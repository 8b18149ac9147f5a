package verify

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/lakeferry/lakeferry/internal/rig/laketest"
	"github.com/lakeferry/lakeferry/internal/rig/testenv"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/history"
	"github.com/lakeferry/lakeferry/loader/internal/journal"
	"github.com/lakeferry/lakeferry/loader/internal/plan"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// example is a source table, and a lake table that DuckDB has filled by itself, so that no decoder takes part.
type example struct {
	name string
	// ddl makes the source's table, and rows is the query for the lake table's rows.
	ddl, rows string
	// versions is the query for the rows of a history, if there is to be one.
	versions   string
	softDelete bool
	nulled     bool
	want       Result
}

// fixture is a database under a snapshot, and a lake.
type fixture struct {
	opts    Options
	records map[string]state.Record
}

// setUp makes both tables of each example.
func setUp(t *testing.T, l *lake.Lake, url string, examples ...example) fixture {
	ctx := t.Context()
	for _, e := range examples {
		testenv.Exec(t, url, e.ddl)
	}
	database, err := source.New(url, time.Minute)
	laketest.Must(t, err)
	control, err := database.Connect(ctx)
	laketest.Must(t, err)
	t.Cleanup(func() { source.Close(ctx, control.PgConn()) })
	server, err := source.Describe(ctx, control)
	laketest.Must(t, err)
	encoding := database.Encoding(server)
	t.Cleanup(func() { encoding.Close(ctx) })

	snapshot := &source.Snapshot{Inspector: source.Inspector{Version: server.Version}, Encoding: encoding.Name(), Control: control}
	exporter, err := testenv.Connect(t, url).Begin(ctx)
	laketest.Must(t, err)
	laketest.Must(t, exporter.QueryRow(ctx, "SELECT pg_export_snapshot()").Scan(&snapshot.Name))
	tables, err := snapshot.Inspector.Tables(ctx, control, snapshot.Name, func(all []source.Listed) ([]source.Listed, error) { return all, nil })
	laketest.Must(t, err)
	selector, err := plan.NewSelector(state.Selection{Refresh: []string{"*.*"}}, state.Selection{})
	laketest.Must(t, err)
	p, err := plan.Make(plan.Input{Tables: tables, Version: server.Version, Selector: selector})
	laketest.Must(t, err)

	s := fixture{records: map[string]state.Record{}}
	s.opts = Options{Database: database, Snapshot: snapshot, Encoding: encoding, Lake: l, Workers: 2, RangeBytes: 64 << 10}
	for _, table := range p.Tables {
		e := examples[slices.IndexFunc(examples, func(e example) bool { return e.name == table.Source.Name })]
		s.records[e.name] = e.fillLake(t, l, table.Record)
	}
	return s
}

func (e example) fillLake(t *testing.T, l *lake.Lake, record state.Record) state.Record {
	record.LakeSchema = "main"
	record.SoftDelete = e.softDelete
	mirror := laketest.Describe(l, e.name, "")
	mirror.Columns = record.LakeColumns()
	laketest.Create(t, l, mirror, e.rows)
	if e.versions != "" {
		record.History = &state.History{SideTable: state.SideTable{LakeSchema: "main", LakeTable: e.name + "_history"}}
		versions := laketest.Describe(l, record.History.LakeTable, "")
		versions.Columns = append(history.VersionColumns(), mirror.Columns...)
		laketest.Create(t, l, versions, e.versions)
	}
	return record
}

// compare also checks that a comparison that ends well has reported all of its progress.
func (s fixture) compare(t *testing.T, e example) (Result, error) {
	var last journal.Progress
	opts := s.opts
	opts.Nulled = e.nulled
	opts.Journal = journal.New(nil, func(p journal.Progress) { last = p })
	results, err := Compare(t.Context(), opts, []state.Record{s.records[e.name]})
	if err != nil {
		return Result{}, err
	}
	if last.Finished != (results[0].Spoilt == nil) || results[0].Damage == "" && last.Rows != results[0].Rows {
		t.Errorf("the progress has counted %d of %d rows, and finished is %t", last.Rows, results[0].Rows, last.Finished)
	}
	return results[0], nil
}

func runExamples(t *testing.T, l *lake.Lake, url string, examples []example) {
	s := setUp(t, l, url, examples...)
	for _, e := range examples {
		t.Run(e.name, func(t *testing.T) {
			if got, err := s.compare(t, e); err != nil || !reflect.DeepEqual(got, e.want) {
				t.Errorf("got %+v, %v\nwant %+v", got, err, e.want)
			}
		})
	}
}

// keyed makes a table (id, a, b) with some rows.
func keyed(name, rows string) string {
	return fmt.Sprintf("CREATE TABLE %[1]s (id int PRIMARY KEY, a text, b text); INSERT INTO %[1]s %[2]s", name, rows)
}

func changed(id int, columns ...string) Difference {
	return Difference{Kind: Changed, Key: fmt.Sprintf("(id)=(%d)", id), Columns: columns}
}

var inUTF8 = []example{
	{
		name: "equal_values_of_many_types",
		ddl: `CREATE TABLE equal_values_of_many_types AS SELECT true, '-0'::float8 AS f, 'NaN'::real AS r, 1.50::numeric(5, 2) AS n,
			DATE 'infinity' AS d, TIMESTAMPTZ '2020-01-01 01:00+01' AS at, '\x00ff'::bytea AS bytes, ARRAY['é', NULL, '"'] AS list`,
		rows: `SELECT true, 0, 'NaN', 1.5, 'infinity', '2020-01-01 00:00:00+00', '\x00\xFF'::BLOB, ['é', NULL, '"']`,
		want: Result{Rows: 1},
	},
	{
		name: "each_kind_among_many_rows",
		ddl:  keyed("each_kind_among_many_rows", "SELECT i, 'a', 'b' FROM generate_series(1, 5000) i"),
		rows: "SELECT i, 'a', if(i IN (9, 10), 'other', 'b') FROM range(2, 5002) r(i)",
		want: Result{Rows: 5000, Missing: 1, Extra: 1, Changed: 2, Sample: []Difference{
			changed(9, "b"), changed(10, "b"), {Kind: Extra, Key: "(id)=(5001)"}, {Kind: Missing, Key: "(id)=(1)"},
		}},
	},
	{
		name: "texts_that_join_alike",
		ddl:  keyed("texts_that_join_alike", `VALUES (1, NULL, ''), (2, 'x","y', 'z')`),
		rows: `VALUES (1, '', NULL), (2, 'x', 'y","z')`,
		want: Result{Rows: 2, Changed: 2, Sample: []Difference{changed(1, "a", "b"), changed(2, "a", "b")}},
	},
	{
		name: "values_that_change_places",
		ddl: `CREATE TABLE values_that_change_places (id int PRIMARY KEY, a bigint, b bigint);
			INSERT INTO values_that_change_places VALUES (1, 5, 6), (2, 7, 0), (3, 8, 0)`,
		rows: "VALUES (1, 6, 5), (2, 8, 0), (3, 7, 0)",
		want: Result{Rows: 3, Changed: 3, Sample: []Difference{changed(1, "a", "b"), changed(2, "a"), changed(3, "a")}},
	},
	{
		// Postgres's own hashes of a bigint, a timestamp and a numeric are blind to these.
		name: "halves_and_signs",
		ddl: `CREATE TABLE halves_and_signs (id int PRIMARY KEY, n bigint, at timestamp, d numeric(5, 2));
			INSERT INTO halves_and_signs VALUES (1, 1, '2000-01-01 00:00:00.000001', 1.5)`,
		rows: "SELECT 1, 1::BIGINT << 32, TIMESTAMP '2000-01-01' + to_microseconds(1::BIGINT << 32), -1.5",
		want: Result{Rows: 1, Changed: 1, Sample: []Difference{changed(1, "n", "at", "d")}},
	},
	{
		// A decoder that moved the epoch of an infinity would write these.
		name: "infinities_taken_for_numbers",
		ddl: `CREATE TABLE infinities_taken_for_numbers (id int PRIMARY KEY, d date, at timestamp);
			INSERT INTO infinities_taken_for_numbers VALUES (1, '-infinity', '-infinity')`,
		rows: "SELECT 1, DATE '1970-01-01' - 2147472691, make_timestamp(-9222425352054775808)",
		want: Result{Rows: 1, Changed: 1, Sample: []Difference{changed(1, "d", "at")}},
	},
	{
		name: "equal_rows_are_counted",
		ddl:  "CREATE TABLE equal_rows_are_counted AS SELECT 7 AS n",
		rows: "VALUES (7), (7), (7)",
		want: Result{Rows: 1, Extra: 2, Sample: []Difference{{Kind: Extra, Key: "(n)=(7)"}}},
	},
	{
		name: "null_for_an_unfit_value", nulled: true,
		ddl:  "CREATE TABLE null_for_an_unfit_value AS SELECT 'NaN'::numeric(5, 2) AS n",
		rows: "SELECT NULL",
		want: Result{Rows: 1},
	},
	{
		name: "null_that_nobody_asked_for",
		ddl:  "CREATE TABLE null_that_nobody_asked_for (id int PRIMARY KEY, n numeric(5, 2)); INSERT INTO null_that_nobody_asked_for VALUES (1, 'NaN')",
		rows: "SELECT 1, NULL",
		want: Result{Rows: 1, Changed: 1, Sample: []Difference{changed(1, "n")}},
	},
	{
		name: "marked_rows_do_not_count", softDelete: true,
		ddl:  keyed("marked_rows_do_not_count", "VALUES (1, 'a', 'b')"),
		rows: "VALUES (1, 'a', 'b', NULL), (2, 'a', 'b', now())",
		want: Result{Rows: 1},
	},
	{
		name:     "open_versions",
		ddl:      keyed("open_versions", "VALUES (1, 'a', 'b')"),
		rows:     "VALUES (1, 'a', 'b')",
		versions: "VALUES ('copy', now(), 1, 'update', now(), 2, 1, 'a', 'b'), ('update', now(), 2, NULL, NULL, NULL, 1, 'other', 'b')",
		want:     Result{Rows: 1, Changed: 1, Sample: []Difference{changed(1, "a")}, InHistory: true},
	},
}

// The byte 0x81 is no character of WIN1252, so Postgres cannot hash its row.
var inWIN1252 = []example{
	{name: "converted", ddl: keyed("converted", `VALUES (1, E'\x80', NULL)`), rows: "VALUES (1, '€', NULL)", want: Result{Rows: 1}},
	{
		name: "hashed_here", nulled: true,
		ddl:  keyed("hashed_here", `VALUES (1, E'\x80', E'\x81'), (2, E'\x80', NULL)`),
		rows: "VALUES (1, '€', NULL), (2, '$', NULL)",
		want: Result{Rows: 2, Changed: 1, Sample: []Difference{changed(2, "a")}},
	},
	{
		name: "many_types_hashed_here", nulled: true,
		ddl: `CREATE TABLE many_types_hashed_here AS SELECT i, E'\x81' AS unfit, '' AS empty, '-0'::real AS f, 1.5::numeric(5, 2) AS n,
			md5(i::text)::uuid AS u, '{-0,NULL,NaN}'::real[] AS fs, ARRAY[E'\x80', '', NULL] AS texts, '{}'::text[] AS none,
			ARRAY[TIME '12:00'] AS times, ARRAY[1::smallint] AS shorts FROM generate_series(1, 1000) i`,
		rows: "SELECT i, NULL, '', 0, 1.5, md5(i::VARCHAR), [0, NULL, 'nan'::FLOAT], ['€', '', NULL], [], ['12:00'], [1] FROM range(1, 1000) r(i)",
		want: Result{Rows: 1000, Missing: 1, Sample: []Difference{
			{Kind: Missing, Key: `(i, unfit, empty, f, n, u, fs, texts)=(1000, \x81, , -0, 1.50, a9b7ba70-783b-617e-9998-dc4dd82eb3c5, {-0,NULL,NaN}, {€,"",NULL})`},
		}},
	},
}

func TestCompare(t *testing.T) {
	l := laketest.Fresh(t)
	t.Run("UTF8", func(t *testing.T) { runExamples(t, l, testenv.Database(t), inUTF8) })
	t.Run("WIN1252", func(t *testing.T) {
		runExamples(t, l, testenv.DatabaseWith(t, "ENCODING 'WIN1252' LOCALE 'C' TEMPLATE template0"), inWIN1252)
	})
	t.Run("trouble", func(t *testing.T) { testTrouble(t, l) })
}

func testTrouble(t *testing.T, l *lake.Lake) {
	url := testenv.Database(t)
	later := example{name: "later", ddl: keyed("later", "VALUES (1, 'a', 'b')"), rows: "VALUES (1, 'a', 'b')"}
	lost := example{name: "lost", ddl: keyed("lost", "VALUES (1, 'a', 'b')"), rows: "VALUES (1, 'a', 'b')"}
	many := example{name: "many", ddl: keyed("many", "SELECT i, 'a', 'b' FROM generate_series(1, 100) i")}
	s := setUp(t, l, url, later, lost, many)

	if got, err := s.compare(t, many); err != nil || got.Missing != 100 || len(got.Sample) != sampleSize {
		t.Errorf("an empty lake table gave %+v, %v", got, err)
	}

	testenv.Exec(t, url, "UPDATE later SET a = 'other'")
	if got, err := s.compare(t, later); err != nil || !got.Equal() {
		t.Errorf("a change after the snapshot gave %+v, %v", got, err)
	}
	testenv.Exec(t, url, "TRUNCATE later")
	if got, err := s.compare(t, later); err != nil || !errors.Is(got.Spoilt, source.ErrChanged) || got.Equal() {
		t.Errorf("a TRUNCATE after the snapshot gave %+v, %v", got, err)
	}

	laketest.Must(t, os.RemoveAll(filepath.Join(l.DataPath(), "main", "lost")))
	if got, err := s.compare(t, lost); err != nil || got.Damage == "" || got.Equal() {
		t.Errorf("a lost file gave %+v, %v", got, err)
	}
}
