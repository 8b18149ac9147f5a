package lake

import (
	"fmt"
	"regexp"
	"testing"
)

// laidOut makes a table, and fills it from the scratch table of the same name.
func laidOut(t *testing.T, l *Lake, table Table, query string) {
	t.Helper()
	name := table.Name.Table
	inLake(t, l, "CREATE OR REPLACE TABLE memory."+name+" AS "+query, "CREATE TABLE IF NOT EXISTS lake."+name+" AS FROM memory."+name+" LIMIT 0")
	table.Folder = l.DataPath() + "main/" + name + "/"
	err := l.transact(t.Context(), func(tx *Tx) error {
		files, err := tx.WriteQuery(t.Context(), table, "FROM memory."+name)
		if err != nil {
			return err
		}
		return tx.AddFiles(t.Context(), table, files)
	})
	if err != nil {
		t.Fatal(err)
	}
}

func by(name, kind, unit string) []Term {
	return []Term{{Column: Column{name, kind}, ID: 1, Unit: unit}}
}

func TestAnyValueCanBeAPartition(t *testing.T) {
	l := freshLake(t)
	inLake(t, l, "SET GLOBAL TimeZone = 'Asia/Tokyo'")
	const days = "NULL, 'infinity', '-infinity', '0044-03-15 (BC)', '0044-03-15', '12024-01-01', '2023-01-31', '2024-01-31', '2024-01-01'"
	for i, c := range []struct{ kind, unit, values, files string }{
		{"VARCHAR", "", `NULL, '', 'NULL', '../..', 'v=1', '%2F', '{DATA_PATH}', '__HIVE_DEFAULT_PARTITION__', repeat('語', 100), 'a', 'a'`, "10"},
		{"DOUBLE", "", "NULL, 'nan', '-inf', '0', '0.99'", "5"},
		{"DATE", "year", days + ", '5000000-01-01'", "9"},
		{"TIMESTAMP", "day", days + ", '2024-01-01 23:59:59'", "9"},
		{"TIMESTAMPTZ", "month", "NULL, 'infinity', '-infinity', '0044-03-15 (BC)', '2023-01-05', '2024-01-01 00:00:00+00', '2024-01-31 23:00:00+00'", "6"},
	} {
		name := fmt.Sprint("t", i)
		laidOut(t, l, Table{Name: Name{"main", name}, Layout: Layout{Partition: by("v", c.kind, c.unit)}}, "SELECT unnest(["+c.values+"])::"+c.kind+" AS v")
		wantAnswer(t, l, liveFiles(name), c.files)
		wantAnswer(t, l, contents("lake."+name), answer(t, l, contents("memory."+name)))
		wantAnswer(t, l, "SELECT DISTINCT parse_dirpath(filename) FROM lake."+name, l.DataPath()+"main/"+name)
	}
	for _, filter := range []string{
		"t0 WHERE v IS NULL", "t0 WHERE v = ''", "t0 WHERE v >= '{'", "t0 WHERE v = repeat('語', 100)", "t0 WHERE v = '%2F'", "t1 WHERE v = 0.99", "t1 WHERE v > 1",
		"t2 WHERE v < '0001-01-01'", "t2 WHERE v > '2024-01-15'", "t3 WHERE v = 'infinity'", "t3 WHERE v < '2023-01-01'", "t4 WHERE v >= '2024-01-31 23:00:00+00'",
	} {
		wantAnswer(t, l, "SELECT count(*) FROM lake."+filter, answer(t, l, "SELECT count(*) FROM memory."+filter))
	}
	var key, plan string
	err := l.Each(t.Context(), "EXPLAIN ANALYZE FROM lake.t4 WHERE v >= '2024-01-01 00:00:00+00' AND v < '2024-02-01 00:00:00+00'", []any{&key, &plan}, func() {})
	if read := regexp.MustCompile(`Total Files Read: (\d+)`).FindStringSubmatch(plan); err != nil || read == nil || read[1] != "1" {
		t.Errorf("a month was not read from one file: %v\n%s", err, plan)
	}
}

func TestASeriesOfFilesIsAddedAtOnceOnlyIfItIsWhole(t *testing.T) {
	l := freshLake(t)
	inLake(t, l, "CREATE TABLE lake.t (v BIGINT)")
	table := Table{Name: Name{"main", "t"}, Folder: l.DataPath() + "main/t/", Layout: Layout{Partition: by("v", "BIGINT", "")}}
	files, err := l.WriteQuery(t.Context(), table, "SELECT range AS v FROM range(10)")
	if err != nil {
		t.Fatal(err)
	}
	if patterns := l.patterns(table.Folder, Paths(files)); len(patterns) != 1 {
		t.Errorf("ten files take the patterns %q", patterns)
	}
	add := func(files []File) error {
		return l.transact(t.Context(), func(tx *Tx) error { return tx.AddFiles(t.Context(), table, files) })
	}
	if err := add(files[:9]); err != nil {
		t.Fatal(err)
	}
	wantAnswer(t, l, "SELECT sum(v) FROM lake.t", "36")
	l.Discard(files[9:])
	if err := add(files); err == nil {
		t.Error("a missing file went unnoticed")
	}
}

func TestManyPartitionsShareFiles(t *testing.T) {
	l := freshLake(t)
	table := Table{Name: Name{"main", "t"}, Layout: Layout{Partition: by("v", "BIGINT", "")}}
	laidOut(t, l, table, "SELECT if(range < 5000, 20000, range) AS v FROM range(50000)")
	wantAnswer(t, l, "SELECT list(r ORDER BY r) FROM (SELECT [min(v), max(v), count(*)] r FROM lake.t GROUP BY filename)",
		"[[5000, 19999, 15000], [20000, 20000, 5001], [20001, 49999, 29999]]")
}
