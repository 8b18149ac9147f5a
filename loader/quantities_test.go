package loader

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/lakeferry/lakeferry/arrowconv"
	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

const describeT = "SELECT column_name || ':' || column_type FROM (DESCRIBE lake.public.t)"

func TestResyncChoosesTypesAnew(t *testing.T) {
	t.Parallel()
	cfg := newConfig(t)
	cfg.OnSchemaChange = SchemaChangeStop // a lake's own choice of type is no DDL
	testenv.Exec(t, cfg.Source, `
		CREATE TABLE t (k numeric PRIMARY KEY, n numeric, grid numeric[]); INSERT INTO t VALUES (1e50, 1, '{{1}}'), (2, 'NaN', NULL)`)
	check := func(report Report, action Action, columns string, named bool) {
		t.Helper()
		wantActions(t, report, action)
		checkMirror(t, cfg, report)
		if got := lakeText(t, cfg, report, describeT); got != "k:VARCHAR "+columns {
			t.Fatalf("the columns are %s, want %s after the key", got, columns)
		}
		if got := slices.ContainsFunc(report.Warnings, func(w string) bool { return strings.Contains(w, "as text: n; Resync") }); got != named {
			t.Fatalf("the warnings are %q", report.Warnings)
		}
	}
	resync := func() Report {
		t.Helper()
		report, err := Resync(t.Context(), ResyncConfig{Config: cfg})
		if err != nil {
			t.Fatal(err)
		}
		return report
	}
	const text, wide = "n:VARCHAR grid:VARCHAR", "n:DOUBLE grid:VARCHAR n__text:VARCHAR"
	cfg.Unfit = UnfitText
	check(mustSync(t, cfg), Copied, text, false)
	cfg.Unfit = ""
	testenv.Exec(t, cfg.Source, "INSERT INTO t VALUES (3, 3)")
	check(mustSync(t, cfg), Merged, text, true)
	check(resync(), Copied, wide, false)
	testenv.Exec(t, cfg.Source, "DELETE FROM t WHERE k = 2")
	check(mustSync(t, cfg), Merged, wide, false)
	check(resync(), Copied, "n:DECIMAL(38,9) grid:VARCHAR", false)
	testenv.Exec(t, cfg.Source, "UPDATE t SET n = n / 7")
	check(mustSync(t, cfg), Copied, wide, false)
}

func TestMaskedQuantitiesHashTheirTextAndHaveNoCompanion(t *testing.T) {
	t.Parallel()
	cfg := newConfig(t)
	cfg.MaskKey = testMaskKey
	hide := func(c *Config) {
		c.TableSettings = []TableSettings{{Match: []string{"t"}, Omit: []string{"o"}, Masks: map[string]string{"i": "hmac", "m": "hmac", "n": "hmac", "z": "null"}}}
	}
	hashes := fmt.Sprint(arrowconv.HMAC(testMaskKey, "1 mon -00:00:01.5"), arrowconv.HMAC(testMaskKey, "$1,200.00"), arrowconv.HMAC(testMaskKey, "NaN"))
	const insert = "INSERT INTO t VALUES (%d, '1 mon -1.5 s', 1200, 'NaN', '1 day', '1 day');"
	testenv.Exec(t, cfg.Source, "CREATE TABLE t (id int PRIMARY KEY, i interval, m money, n numeric, z interval, o interval);"+fmt.Sprintf(insert, 1))
	mustSync(t, cfg)
	cfg, report := playSteps(t, cfg, "t", "SELECT concat(i, m, n, z) FROM lake.public.t",
		step{"SELECT", hide, Copied, hashes},
		step{fmt.Sprintf(insert, 2), nil, Merged, hashes + " " + hashes},
	)
	if got := lakeText(t, cfg, report, describeT); got != "id:INTEGER i:VARCHAR m:VARCHAR n:VARCHAR z:DECIMAL(22,6)" {
		t.Errorf("the columns are %s", got)
	}
}

func TestQuantitiesInFiltersAndLayouts(t *testing.T) {
	t.Parallel()
	for _, amount := range []string{"money", "numeric"} { // changes come as text, and in binary
		cfg := newConfig(t)
		cfg.TableSettings = []TableSettings{{
			Match: []string{"t"}, Filter: new("i >= '1 month' AND n > 0.1 AND m::numeric < 2000"), PartitionBy: []string{"i"}, SortBy: []string{"n DESC"},
		}}
		testenv.Exec(t, cfg.Source, "CREATE TABLE t (id int PRIMARY KEY, i interval, n numeric, m "+amount+")")
		playSteps(t, cfg, "t", "SELECT concat_ws(',', id, i::INT, i__text, n) FROM lake.public.t ORDER BY id",
			step{"INSERT INTO t VALUES (1, '720 hours', 1e40, 1000), (2, '29 days', 1, 1)", nil, Copied, "1,2592000,720:00:00,1e+40"},
			// Only the exact value tells the last two rows apart.
			step{
				"INSERT INTO t VALUES (3, '1 year', 1, 2000), (4, '1 mon', 0.1, 1), (5, '1 mon', 0.1 + 1e-30, 1)", nil, Merged,
				"1,2592000,720:00:00,1e+40 5,2592000,1 mon,0.1",
			},
			step{"UPDATE t SET i = '31 days' - i WHERE id = 1;; UPDATE t SET i = '30 days' WHERE id = 2", nil, Merged, "2,2592000,30 days,1.0 5,2592000,1 mon,0.1"},
		)
	}
}

func TestQuantitiesInVortexTables(t *testing.T) {
	t.Parallel()
	cfg := newConfig(t)
	cfg.TableSettings = []TableSettings{{Match: []string{"t"}, Format: "vortex"}}
	cfg.Refresh = []string{"t"}
	testenv.Exec(t, cfg.Source, `
		CREATE TABLE t (i interval, m money, n numeric, list interval[]); INSERT INTO t VALUES ('-1 year 1 s', -5, 1, '{1 day}')`)
	mustSync(t, cfg)
	testenv.Exec(t, cfg.Source, "INSERT INTO t VALUES (NULL, 7, 'NaN', NULL), ('1 day', NULL, 2 / 3.0, '{NULL}')")
	wantVerdicts(t, VerifyConfig{Config: cfg}, 0, "t equal 3")
}

func TestAFollowerWidensAColumnThatLaterChangesItsType(t *testing.T) {
	t.Parallel()
	cfg := newConfig(t)
	testenv.Exec(t, cfg.Source, "CREATE TABLE t (id int PRIMARY KEY, n numeric)")
	f := startFollower(t, cfg)
	f.caughtUp()
	for _, sql := range []string{"INSERT INTO t VALUES (1, 1 / 3.0)", "UPDATE t SET n = n * 2", "ALTER TABLE t ALTER n TYPE text USING 'x' || n"} {
		testenv.Exec(t, cfg.Source, sql)
		checkMirror(t, cfg, f.caughtUp())
	}
	f.stop()
}
