package lake_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/lake/internal/laketest"
)

func TestTheVortexExtensionIsLoadedOnlyToReadAView(t *testing.T) {
	t.Parallel()
	laketest.NeedFormats(t)
	folder := t.TempDir()
	writer := laketest.Open(t, lake.Options{Location: folder, Create: true})
	if slices.Contains(writer.ReaderSQL(true), "LOAD vortex") {
		t.Error("readers are told to load the extension for a lake without Vortex tables")
	}
	table := laketest.NumberedTable(t, writer, "log")
	laketest.Publish(t, writer, table, laketest.VortexFile(t, writer, table, "SELECT 7, 'a'"))
	for name, read := range map[string]func(l *lake.Lake) (string, error){
		"query":   func(l *lake.Lake) (string, error) { return printed(l.Query(t.Context(), "SELECT id FROM log")) },
		"execute": func(l *lake.Lake) (string, error) { return printed(l.Execute(t.Context(), "SELECT id FROM log")) },
		"each": func(l *lake.Lake) (got string, err error) {
			err = l.Each(t.Context(), "SELECT id FROM "+table.Name.SQL(), []any{&got}, func() {})
			return got, err
		},
	} {
		l := laketest.Open(t, lake.Options{Location: folder})
		if !slices.Contains(l.ReaderSQL(true), "LOAD vortex") {
			t.Error("readers are not told to load the extension")
		}
		laketest.WantCount(t, l, "SELECT count(*) FROM duckdb_functions() WHERE function_name = 'read_vortex'", 0)
		if got, err := read(l); err != nil || got == "" || got[len(got)-1] != '7' {
			t.Errorf("%s: %q, %v", name, got, err)
		}
	}
}

// printed reads a result as words.
func printed(rows *lake.Rows, err error) (string, error) {
	if err != nil {
		return "", err
	}
	defer rows.Close()
	var words []string
	for rows.Next() {
		for _, value := range rows.Values() {
			words = append(words, map[bool]string{true: value.String, false: "NULL"}[value.Valid])
		}
	}
	return strings.Join(words, " "), rows.Err()
}
