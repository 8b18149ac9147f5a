package bounds

import (
	"fmt"
	"strings"
	"testing"
)

// rows is a query of one row for each expression.
func rows(typ string, values ...string) string { return repeated(typ, 1, values) }

// groups is a query of one row group for each expression.
func groups(typ string, values ...string) string { return repeated(typ, smallGroup, values) }

func repeated(typ string, times int, values []string) string {
	parts := make([]string, len(values))
	for i, value := range values {
		parts[i] = fmt.Sprintf("SELECT (%s)::%s AS x FROM range(%d)", value, typ, times)
	}
	return strings.Join(parts, " UNION ALL ")
}

// A trap is a history of commits to a table t(x) after which a query goes wrong.
type trap struct {
	name    string
	typ     string
	commits []string
	query   string
	want    string
	// harmless is "insert" or "file" if that route gives the right answer with no defence.
	harmless string
}

var traps = []trap{
	{
		name: "a row group of NULLs", typ: "INTEGER",
		commits: []string{
			fmt.Sprintf("SELECT CASE WHEN i = 0 THEN 5 END AS x FROM range(%d) AS r(i)", MaxInsertRows+1),
			rows("INTEGER", "20"),
		},
		query: "SELECT count(*) FROM t WHERE x = 5", want: "1",
	},
	{
		name: "NULLs in the greatest batch that may be inserted", typ: "INTEGER",
		commits: []string{
			fmt.Sprintf("SELECT CASE WHEN i = 0 THEN 5 END AS x FROM range(%d) AS r(i)", MaxInsertRows),
			rows("INTEGER", "20"),
		},
		query: "SELECT min(x) FROM t", want: "5", harmless: "insert",
	},
	{
		name: "a row group of empty lists", typ: "INTEGER[]",
		commits: []string{groups("INTEGER[]", "[]", "[5]"), rows("INTEGER[]", "[20]")},
		query:   "SELECT count(*) FROM t WHERE x[1] = 5", want: "2048", harmless: "insert",
	},
	{
		name: "long text without ASCII", typ: "VARCHAR",
		commits: []string{rows("VARCHAR", "'a'", "repeat('日', 86)"), rows("VARCHAR", "'m'")},
		query:   "SELECT count(*) FROM t WHERE x = 'a' OR x = repeat('日', 86)", want: "2",
	},
	{
		name: "a run of the last code point", typ: "VARCHAR",
		commits: []string{rows("VARCHAR", "repeat(chr(1114111), 80)"), rows("VARCHAR", "'m'")},
		query:   "SELECT count(*) FROM t WHERE x = repeat(chr(1114111), 80)", want: "1",
	},
	{
		name: "long text in a list", typ: "VARCHAR[]",
		commits: []string{rows("VARCHAR[]", "['a', NULL, repeat('日', 86)]"), rows("VARCHAR[]", "['m']")},
		query:   "SELECT contains(stats(x), 'Min: m') FROM t LIMIT 1", want: "false",
	},
	{
		name: "a NUL", typ: "VARCHAR",
		commits: []string{rows("VARCHAR", "'a' || chr(0)", "'b'", "'c' || chr(0)"), rows("VARCHAR", "'m'")},
		query:   "SELECT count(*) FROM t WHERE x = 'b'", want: "1",
	},
	{
		name: "a placeholder that breaks the commit", typ: "VARCHAR",
		commits: []string{rows("VARCHAR", "'{DATA_PATH}'")},
		query:   "SELECT x FROM t", want: "{DATA_PATH}",
	},
	{
		name: "a placeholder in JSON", typ: "JSON",
		commits: []string{rows("JSON", `'{"a": "{METADATA_PATH}"}'`)},
		query:   "SELECT x FROM t", want: `{"a": "{METADATA_PATH}"}`,
	},
	{
		name: "a placeholder in a list", typ: "VARCHAR[]",
		commits: []string{rows("VARCHAR[]", "['{DATA_PATH}']")},
		query:   "SELECT x[1] FROM t", want: "{DATA_PATH}",
	},
	{
		name: "a placeholder in a blob", typ: "BLOB",
		commits: []string{rows("BLOB", "'{DATA_PATH}'")},
		query:   "SELECT x FROM t", want: "{DATA_PATH}", harmless: "insert",
	},
	{
		name: "a placeholder that shortening completes", typ: "VARCHAR",
		commits: []string{rows("VARCHAR", "'{DATA_PATH|' || repeat('日', 86)")},
		query:   "SELECT count(*) FROM t", want: "1",
	},
	{
		name: "a placeholder that lowers the upper bound", typ: "VARCHAR",
		commits: []string{rows("VARCHAR", "'a'", "'m'", "'{SNAPSHOT_ID}'")},
		query:   "SELECT count(*) FROM t WHERE x = 'm'", want: "1",
	},
	{
		name: "a placeholder between the bounds", typ: "VARCHAR",
		commits: []string{rows("VARCHAR", "'ba'", "'b{SNAPSHOT_ID}'", "'z'")},
		query:   "SELECT count(*) FROM t WHERE x = 'b{SNAPSHOT_ID}'", want: "1",
	},
	{
		name: "dates before Christ", typ: "DATE",
		commits: []string{groups("DATE", "'0044-03-15 (BC)'", "'0100-01-01 (BC)'", "'0010-01-01'", "'2020-01-01'")},
		query:   "SELECT min(x) FROM t", want: "0100-01-01 (BC)", harmless: "insert",
	},
	{
		name: "a year of five digits", typ: "TIMESTAMPTZ",
		commits: []string{groups("TIMESTAMPTZ", "'2020-01-01 00:00:00+00'", "'10000-01-01 00:00:00+00'")},
		query:   "SELECT count(*) FROM t WHERE x = '10000-01-01 00:00:00+00'", want: "2048", harmless: "insert",
	},
	{
		name: "a float at a bound", typ: "FLOAT",
		commits: []string{rows("FLOAT", "'0.43276706'"), rows("FLOAT", "5")},
		query:   "SELECT count(*) FROM t WHERE x = '0.43276706'", want: "1",
	},
	{
		name: "a double at a bound", typ: "DOUBLE",
		commits: []string{rows("DOUBLE", "'0.9831877173096739'"), rows("DOUBLE", "5")},
		query:   "SELECT count(*) FROM t WHERE x = '0.9831877173096739'", want: "1",
	},
	{
		name: "a constant next to a round bound", typ: "DOUBLE",
		commits: []string{rows("DOUBLE", "'0.99'", "5")},
		query:   "SELECT count(*) FROM t WHERE x < '0.9900000000000001'", want: "1",
	},
	{
		name: "a NaN beside one other value", typ: "DOUBLE",
		commits: []string{rows("DOUBLE", "1", "'nan'")},
		query:   "SELECT count(*) FROM t WHERE x <> 1", want: "1", harmless: "file",
	},
	{
		name: "a blob in a Bloom filter", typ: "BLOB",
		commits: []string{repeated("BLOB", 100, []string{`'\xFE'`, "'a'"})},
		query:   `SELECT count(*) FROM t WHERE x = '\xFE'`, want: "100",
	},
	{
		name: "negative zero in a Bloom filter", typ: "DOUBLE",
		commits: []string{repeated("DOUBLE", 100, []string{"'-0.0'", "5"})},
		query:   "SELECT count(*) FROM t WHERE x = 0", want: "100",
	},
	{
		name: "another NaN in a Bloom filter", typ: "FLOAT",
		commits: []string{repeated("FLOAT", 100, []string{"'-nan'", "5"})},
		query:   "SELECT count(*) FROM t WHERE x = 'nan'", want: "100",
	},
}

func TestTraps(t *testing.T) {
	checkTraps(t, "guarded", byGuardedInsert, true)
	checkTraps(t, "mended", byMendedFile, true)
}

// checkTraps commits every trap by one route. The answers must be right if the route is defended, and otherwise wrong.
func checkTraps(t *testing.T, name string, by route, defended bool) {
	t.Run(name, func(t *testing.T) {
		writer := newLake(t)
		failures := make([]error, len(traps))
		for i, trap := range traps {
			failures[i] = trap.commit(writer, fmt.Sprint("t", i), by)
		}
		reader := writer.reader()
		for i, trap := range traps {
			reader.exec(fmt.Sprintf("CREATE OR REPLACE TEMP VIEW t AS FROM lake.t%d", i))
			got := reader.answer(trap.query)
			right := failures[i] == nil && got == trap.want
			switch safe := defended || trap.harmless == name; {
			case safe && !right:
				t.Errorf("%s: got %s, want %s (commit: %v)", trap.name, got, trap.want, failures[i])
			case !safe && right:
				t.Errorf("%s: the answer is right without a defence", trap.name)
			case !safe && failures[i] == nil && strings.HasPrefix(got, "error: "):
				t.Errorf("%s: want a wrong answer, got %s", trap.name, got)
			}
		}
	})
}

func (p trap) commit(s *session, table string, by route) error {
	s.exec(fmt.Sprintf("CREATE TABLE lake.%s (x %s)", table, p.typ))
	for _, query := range p.commits {
		if err := s.try(by(s, table, []Column{{"x", p.typ}}, query)); err != nil {
			return err
		}
	}
	return nil
}
