package bounds

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/parquet/metadata"

	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/lake/internal/parquet"
)

func readFile(t *testing.T, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return content
}

// everyEdge is a query with a column and a list for each type. Values repeat, so that they get Bloom filters.
func everyEdge() string {
	var columns []string
	for i, edge := range edges {
		literals := make([]string, len(edge.values))
		for j, value := range edge.values {
			literals[j] = duck.Literal(value) + "::" + edge.typ
		}
		columns = append(columns, fmt.Sprintf("[%s][i %% %d + 1] AS c%d, [c%[3]d] AS l%[3]d",
			strings.Join(literals, ", "), len(literals), i))
	}
	return fmt.Sprintf("SELECT %s FROM range(%d) AS r(i)", strings.Join(columns, ", "), 2*smallGroup)
}

func TestFooterSurvivesARewriteByteForByte(t *testing.T) {
	s := newLake(t)
	path := filepath.Join(s.dir, "all.parquet")
	for _, version := range []string{"V1", "V2"} {
		s.exec(fmt.Sprintf("COPY (%s) TO %s (FIELD_IDS 'auto', KV_METADATA {a: 'b'}, PARQUET_VERSION %s)",
			everyEdge(), duck.Literal(path), version))
		before := readFile(t, path)
		if err := parquet.EditFooter(t.Context(), path, func(*metadata.FileMetaData) (bool, error) { return true, nil }); err != nil {
			t.Fatal(err)
		}
		if !bytes.Equal(before, readFile(t, path)) {
			t.Errorf("%s: the file changed", version)
		}
	}
}

func TestRemainingBloomFiltersHideNothing(t *testing.T) {
	s := newLake(t)
	path := s.writeFile(everyEdge())
	s.mend(path)
	file := duck.Literal(path)
	if got := s.answer("SELECT count(bloom_filter_offset) > 0 FROM parquet_metadata(" + file + ")"); got != "true" {
		t.Fatalf("a Bloom filter remains: %s", got)
	}
	s.exec("CREATE TEMP TABLE model AS " + everyEdge())
	for i, edge := range edges {
		for _, value := range edge.values {
			where := fmt.Sprintf(" WHERE c%d = %s::%s", i, duck.Literal(value), edge.typ)
			query := "(SELECT count(*) FROM " + file + where + ") = (SELECT count(*) FROM model" + where + ")"
			if got := s.answer(query); got != "true" {
				t.Errorf("%.100s finds all rows: %s", where, got)
			}
		}
	}
}

func TestOrdinaryFileNeedsNoQueryAndIsStillPruned(t *testing.T) {
	s := newLake(t)
	const query = `SELECT i, 'user_' || i AS name, i / 7 AS score, DATE '2000-01-01' + i::INTEGER AS day,
		if(i %% 10000 < 10, i, NULL) AS rare FROM range(%d, %d) AS r(i)`
	s.exec("CREATE TABLE lake.t AS " + fmt.Sprintf(query, 0, 0))
	var paths []string
	for _, start := range []int{10_000, 20_000, 30_000} {
		path := s.writeFile(fmt.Sprintf(query, start, start+3*smallGroup))
		if err := Mend(t.Context(), nil, path); err != nil {
			t.Fatal(err)
		}
		s.exec(addFile("t", path))
		paths = append(paths, path)
	}
	// A query that did not skip these would fail.
	if err := errors.Join(os.Remove(paths[0]), os.Remove(paths[2])); err != nil {
		t.Fatal(err)
	}
	reader := s.reader()
	for _, filter := range []string{
		"i = 20001", "name = 'user_20001'", "score = 20001 / 7", "day = DATE '2000-01-01' + 20001", "rare = 20001",
	} {
		if got := reader.answer("SELECT i FROM lake.t WHERE " + filter); got != "20001" {
			t.Errorf("%s: %s", filter, got)
		}
	}
}

func TestMendReadsOnlyTheNamedFile(t *testing.T) {
	s := newLake(t)
	const column = `"a.b ""c"""`
	write := func(path, value string) {
		t.Helper()
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		s.exec(fmt.Sprintf("COPY (SELECT repeat('%s', 100) AS %s, repeat('%[1]s', 100) AS k) TO %[3]s",
			value, column, duck.Literal(path)))
	}
	write(filepath.Join(s.dir, "k=1", "decoy.parquet"), "本")
	for _, name := range []string{"*.parquet", "deco?.parquet", "[d]ecoy.parquet", "it's {a,b}.parquet", `a\b.parquet`} {
		path := filepath.Join(s.dir, "k=1", name)
		write(path, "日")
		s.mend(path)
		plain := filepath.Join(s.dir, "mended.parquet")
		if err := os.Rename(path, plain); err != nil {
			t.Fatal(err)
		}
		got := s.answer("SELECT string_agg(stats_max_value[1]) FROM parquet_metadata(" + duck.Literal(plain) + ")")
		if got != "日,日" {
			t.Errorf("%s: the upper bounds start with %s", name, got)
		}
	}
}

func TestMendAcceptsAFileWithoutRows(t *testing.T) {
	s := newLake(t)
	path := s.writeFile(everyEdge() + " LIMIT 0")
	before := readFile(t, path)
	s.mend(path)
	if !bytes.Equal(before, readFile(t, path)) {
		t.Error("the file changed")
	}
}

func TestMendRefusesOtherFiles(t *testing.T) {
	for _, content := range []string{"", "PAR1", "no Parquet file at all", "PAR1\xff\xff\xff\xffPAR1", "PAR1junk\x04\x00\x00\x00PAR1"} {
		path := filepath.Join(t.TempDir(), "bad.parquet")
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		if err := Mend(t.Context(), nil, path); err == nil {
			t.Errorf("%q is accepted", content)
		}
		if string(readFile(t, path)) != content {
			t.Errorf("%q changed", content)
		}
	}
}
