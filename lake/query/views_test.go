package query

import (
	"slices"
	"testing"

	"github.com/lakeferry/lakeferry/internal/rig/laketest"
	"github.com/lakeferry/lakeferry/lake"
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
		"query":   func(l *lake.Lake) (string, error) { return printed(Run(t.Context(), l, "SELECT id FROM log")) },
		"execute": func(l *lake.Lake) (string, error) { return printed(Execute(t.Context(), l, "SELECT id FROM log")) },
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
