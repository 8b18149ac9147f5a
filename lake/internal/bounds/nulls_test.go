package bounds

import (
	"fmt"
	"strings"
	"testing"
)

// nullsLike has one row of NULLs in the columns of the query.
func nullsLike(query string) string {
	return "SELECT q.* FROM (SELECT 1) LEFT JOIN (" + query + ") AS q ON false"
}

func TestFirstFileOfNulls(t *testing.T) {
	for name, first := range map[string]route{"insert": byInsert, "file": byRawFile, "mended": byMendedFile, "cured": byMendedFile} {
		s := newLake(t)
		s.exec("CREATE TABLE lake.t (x INTEGER); BEGIN")
		s.exec(first(s, "t", nil, rows("INTEGER", "NULL")))
		s.exec(byMendedFile(s, "t", nil, rows("INTEGER", "5")))
		if name == "cured" {
			s.commit()
		} else {
			s.exec("COMMIT")
		}
		s.exec(byMendedFile(s, "t", nil, rows("INTEGER", "20")))
		want := "0"
		if name == "cured" {
			want = "1"
		}
		if got := s.reader().answer("SELECT count(*) FROM lake.t WHERE x = 5"); got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
}

func TestFilesOfNullsInEveryType(t *testing.T) {
	s := newLake(t)
	s.exec("CREATE TEMP TABLE edges AS " + everyEdge())
	nulls := nullsLike("FROM edges")
	// Each history is a table's commits, and each commit its files.
	histories := [][][]string{
		{{nulls}},
		{{nulls, nulls}, {"FROM edges LIMIT 1"}},
		{{nulls, "FROM edges LIMIT 1 OFFSET 1"}, {nulls}, {"FROM edges LIMIT 1 OFFSET 2"}},
		{{nulls, "FROM edges"}, {"FROM edges LIMIT 1 OFFSET 2"}},
	}
	for h, commits := range histories {
		table := fmt.Sprint("t", h)
		s.exec("CREATE TABLE lake." + table + " AS FROM edges LIMIT 0; CREATE OR REPLACE TEMP TABLE model AS FROM edges LIMIT 0")
		for _, files := range commits {
			var adds []string
			for _, query := range files {
				s.exec("INSERT INTO model " + query)
				adds = append(adds, byMendedFile(s, table, nil, query))
			}
			s.exec("BEGIN; " + strings.Join(adds, "; "))
			s.commit()
		}
		reader := s.reader()
		for i, edge := range edges {
			for _, form := range []string{
				"SELECT (a, b) FROM (SELECT min(c%[1]d) AS a, max(c%[1]d) AS b FROM %[2]s)",
				"SELECT count(*) FROM %[2]s WHERE c%[1]d IS NULL OR c%[1]d >= '%[3]s'",
				"SELECT count(*) FROM (SELECT c%[1]d, l%[1]d[1] FROM %[2]s GROUP BY ALL ORDER BY ALL)",
			} {
				want := s.answer(fmt.Sprintf(form, i, "model", edge.values[1]))
				query := fmt.Sprintf(form, i, "lake."+table, edge.values[1])
				if got := reader.answer(query); got != want || strings.HasPrefix(want, "error: ") {
					t.Errorf("%s: %s\n got %.200s\nwant %.200s", edge.typ, query, got, want)
				}
			}
		}
	}
}
