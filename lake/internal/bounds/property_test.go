package bounds

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

// edges are the texts of awkward values, by type.
var edges = []struct {
	typ    string
	values []string
}{
	{"VARCHAR", []string{
		"", " ", "NULL", "it's", `ends in \`, "a", "B", "ba", "z", "é", "line\nbreak", "$$ ; -- ? $1 %s",
		"{SNAPSHOT_ID}", "b{AUTHOR}", "b{METADATA_CATALOG} c", "{DATA_PATH}", "z{METADATA_PATH}", "{not one}",
		strings.Repeat("a", 255) + "é", strings.Repeat("日", 86), strings.Repeat("\x7f", 300),
		strings.Repeat("\uD7FF", 90), strings.Repeat("\U0010FFFF", 80), strings.Repeat("\U0010FFFF", 80) + "a",
	}},
	{"JSON", []string{
		`{}`, `[]`, `null`, `1`, `{"a": 1}`, `{"a": "{DATA_PATH}"}`, `"{NEXT_FILE_ID}"`, `"it's"`,
		`"` + strings.Repeat("日", 90) + `"`,
	}},
	{"BLOB", []string{"", `\x00`, `\x00\xFF`, "5", "a", `\x27`, `\xFE`, "{DATA_PATH}", strings.Repeat(`\xFF`, 300)}},
	{"FLOAT", []string{
		"nan", "inf", "-inf", "0", "-0.0", "1e-45", "3.4028235e38", "-3.4028235e38", "1e20", "0.1", "0.99",
		"0.43276706", "0.028347477", "-0.44538718", "16777216",
	}},
	{"DOUBLE", []string{
		"nan", "inf", "-inf", "0", "-0.0", "5e-324", "1.7976931348623157e308", "-1.7976931348623157e308", "0.99",
		"0.9900000000000001", "0.9831877173096739", "-0.23217612806301458", "9007199254740992",
	}},
	{"DATE", []string{
		"-infinity", "4714-11-24 (BC)", "0044-03-15 (BC)", "0001-12-31 (BC)", "0001-01-01", "1969-12-31", "2024-02-29",
		"9999-12-31", "10000-01-01", "5874897-12-31", "infinity",
	}},
	{"TIME", []string{"00:00:00", "00:00:00.000001", "09:05:00.5", "09:05:00", "23:59:59.999999", "24:00:00"}},
	{"TIMESTAMP", instants("")},
	{"TIMESTAMPTZ", instants("+00")},
	{"UUID", []string{
		"00000000-0000-0000-0000-000000000000", "00000000-0000-0000-8000-000000000000",
		"7fffffff-ffff-ffff-ffff-ffffffffffff", "80000000-0000-0000-0000-000000000000",
		"a0000000-0000-0000-0000-000000000001", "ffffffff-ffff-ffff-ffff-ffffffffffff",
	}},
	{"DECIMAL(4,4)", []string{"-0.9999", "-0.0001", "0", "0.5", "0.9999"}},
	{"DECIMAL(18,2)", []string{"-9999999999999999.99", "-1", "0", "9", "10", "9999999999999999.99"}},
	{"DECIMAL(38,0)", []string{"-" + strings.Repeat("9", 38), "-1", "0", "9", "10", strings.Repeat("9", 38)}},
	{"DECIMAL(38,9)", []string{
		"-" + strings.Repeat("9", 29) + ".999999999", "-0.000000001", "0", "9", "10", strings.Repeat("9", 29) + ".999999999",
	}},
	{"DECIMAL(38,38)", []string{"-0." + strings.Repeat("9", 38), "0", "0.5", "0." + strings.Repeat("9", 38)}},
	{"BOOLEAN", []string{"false", "true"}},
	{"SMALLINT", []string{"-32768", "-1", "0", "9", "10", "32767"}},
	{"INTEGER", []string{"-2147483648", "-1", "0", "9", "10", "2147483647"}},
	{"BIGINT", []string{"-9223372036854775808", "-1", "0", "9", "10", "9223372036854775807"}},
	{"UINTEGER", []string{"0", "9", "10", "2147483647", "2147483648", "4294967295"}},
}

func instants(zone string) []string {
	values := []string{"-infinity", "infinity"}
	for _, value := range []string{
		"4714-11-24 (BC) 00:00:00", "0001-12-31 (BC) 23:59:59.999999", "0001-01-01 00:00:00", "1582-10-10 00:00:00",
		"1969-12-31 23:59:59.999999", "2024-02-29 12:00:00", "2024-02-29 12:00:00.5", "9999-12-31 23:59:59.999999",
		"10000-01-01 00:00:00", "294247-01-09 00:00:00",
	} {
		values = append(values, value+zone)
	}
	return values
}

// testSeed picks the random histories.
func testSeed(t *testing.T) uint64 {
	seed, err := strconv.ParseUint(cmp.Or(os.Getenv("LAKEFERRY_TEST_SEED"), "1"), 10, 64)
	if err != nil {
		t.Fatal(err)
	}
	return seed
}

// isSampled tells the types that TestReadersFindEveryValue takes from those that `make test-traps` adds.
func isSampled(typ string) bool { return typ == "DOUBLE" || typ == "DATE" }

// checkHistories runs one random history for each type that is wanted.
func checkHistories(t *testing.T, wanted func(typ string) bool) {
	for i, edge := range edges {
		if wanted(edge.typ) {
			t.Run("sqlite/"+edge.typ, func(t *testing.T) {
				t.Parallel()
				newHistory(edge.typ, edge.values, rand.NewPCG(testSeed(t), uint64(i))).check(newLake(t))
			})
		}
	}
}

func TestReadersFindEveryValue(t *testing.T) {
	checkHistories(t, isSampled)
	// Postgres runs the commit's SQL itself, with a collation and string literals of its own.
	edge := edges[0]
	t.Run("postgres/"+edge.typ, func(t *testing.T) {
		lake := attach(t, "postgres:"+testenv.Database(t), t.TempDir())
		newHistory(edge.typ, edge.values, rand.NewPCG(^testSeed(t), 0)).check(lake)
	})
}

// A history fills lake.t(x T, xs T[]) and a plain table, the model, with the same rows.
type history struct {
	*rand.Rand
	typ    string
	values []string
	stored map[string]bool
}

func newHistory(typ string, values []string, source rand.Source) *history {
	return &history{Rand: rand.New(source), typ: typ, values: values, stored: map[string]bool{}}
}

func (h *history) literal(value string) string { return duck.Literal(value) + "::" + h.typ }

func (h *history) pick() string {
	if h.IntN(5) == 0 {
		return "NULL::" + h.typ
	}
	value := h.values[h.IntN(len(h.values))]
	h.stored[value] = true
	return h.literal(value)
}

// batch is a query of up to three runs of one or two values. A run fills a row group, or is a single row each.
func (h *history) batch() string {
	length := []int{2, smallGroup}[h.IntN(2)]
	runs := make([]string, 1+h.IntN(3))
	for i := range runs {
		a := h.pick()
		b := a
		if h.IntN(2) == 0 {
			b = h.pick()
		}
		list := []string{"NULL", "[]", "[x]", "[x]", "[x, " + b + "]"}[h.IntN(5)]
		runs[i] = fmt.Sprintf("SELECT if(i = 0, %s, %s) AS x, %s::%s[] AS xs FROM range(%d) AS r(i)", a, b, list, h.typ, length)
	}
	return strings.Join(runs, " UNION ALL ")
}

func (h *history) check(writer *session) {
	columns := []Column{{"x", h.typ}, {"xs", h.typ + "[]"}}
	model := []string{fmt.Sprintf("CREATE TEMP TABLE model (x %[1]s, xs %[1]s[])", h.typ)}
	writer.exec(fmt.Sprintf("CREATE TABLE lake.t (x %[1]s, xs %[1]s[])", h.typ))
	for commit := range 2 + h.IntN(3) {
		writer.exec("BEGIN")
		if h.IntN(6) == 0 {
			// Through the list, so that the constant does not reach the catalog.
			condition := " WHERE [x] = [" + h.pick() + "]"
			writer.exec("DELETE FROM lake.t" + condition)
			model = append(model, "DELETE FROM model"+condition)
		}
		for write := range 1 + h.IntN(2) {
			query, by := h.batch(), []route{byGuardedInsert, byMendedFile}[h.IntN(2)]
			if commit == 0 && write == 0 {
				by = byMendedFile
			}
			writer.exec(by(writer, "t", columns, query))
			model = append(model, "INSERT INTO model "+query)
		}
		writer.commit()
	}

	reader := writer.reader()
	reader.exec(strings.Join(model, ";"))
	reader.exec("SET TimeZone = 'Asia/Kathmandu'")
	for _, query := range h.queries() {
		got := reader.answer(strings.ReplaceAll(query, "$table", "lake.t"))
		want := reader.answer(strings.ReplaceAll(query, "$table", "model"))
		if got != want || strings.HasPrefix(want, "error: ") {
			reader.t.Errorf("%.200s\n got %.200s\nwant %.200s", query, got, want)
		}
	}
	if reader.t.Failed() {
		reader.t.Log(strings.Join(model, ";\n"))
	}
}

func (h *history) queries() []string {
	const count = "SELECT count(*) FROM $table "
	// Which of 0 and -0 comes first is open, and both are equal.
	show := "x"
	if h.typ == "FLOAT" || h.typ == "DOUBLE" {
		show = "x + 0.0"
	}
	queries := []string{
		count, count + "WHERE x IS NULL", count + "WHERE x IS NOT NULL", count + "WHERE xs IS NULL",
		count + "WHERE xs IS NOT NULL", count + "WHERE xs[1] IS NULL", "SELECT count(x) FROM $table",
		"SELECT " + show + " FROM (SELECT min(x) AS x FROM $table)",
		"SELECT " + show + " FROM (SELECT max(x) AS x FROM $table)",
	}
	for _, order := range []string{"ASC", "DESC", "DESC NULLS FIRST"} {
		for _, limit := range []int{2, smallGroup + 1} {
			queries = append(queries, fmt.Sprintf(
				"SELECT sum(hash(%s)) FROM (SELECT x FROM $table ORDER BY x %s LIMIT %d)", show, order, limit))
		}
	}
	for _, value := range h.values {
		if !h.stored[value] {
			continue
		}
		constant := h.literal(value)
		queries = append(queries, count+"WHERE xs = ["+constant+"]", count+"WHERE xs[1] = "+constant)
		// The package comment says what no writer can do for a constant with a placeholder.
		if strings.Contains(value, "_PATH}") {
			continue
		}
		queries = append(queries, count+"WHERE x = "+constant, count+"WHERE x IS NULL OR x > "+constant,
			count+"WHERE x > "+constant,
			count+"JOIN (SELECT unnest(["+constant+"])) AS k(key) ON x = key")
		if !duck.HasPlaceholder(value) {
			queries = append(queries, count+"WHERE x < "+constant, count+"WHERE x <> "+constant)
		}
	}
	return queries
}
