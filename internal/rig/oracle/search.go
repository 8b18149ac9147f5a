package oracle

import (
	"database/sql"
	"fmt"
	"path"
	"strings"

	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/internal/extension"
	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

// fileReaders holds DuckDB's function for each kind of file with rows or bounds, and the extension that has it.
var fileReaders = map[string]struct{ function, extension string }{
	".parquet": {"read_parquet", ""}, ".vortex": {"read_vortex", extension.Vortex}, ".avro": {"read_avro", "avro"},
}

// Search returns a file for each match of a pattern, in the bytes or the decoded rows of any file under a folder.
func Search(t testenv.T, lake Lake, folder, pattern string) map[string]string {
	t.Helper()
	db := Open(t, lake)
	defer db.Close()
	rowsOf := func(query string) [][]sql.NullString {
		rows, err := Rows(db, query)
		if err != nil {
			t.Fatalf("search the files: %v", err)
		}
		return rows
	}
	found := map[string]string{}
	search := func(query string) {
		for _, row := range rowsOf("SELECT DISTINCT unnest(regexp_extract_all(text, " + duck.Literal(pattern) + ")), file FROM (" + query + ") s(text, file)") {
			found[row[0].String] = row[1].String
		}
	}
	all := duck.Literal(strings.TrimSuffix(folder, "/") + "/**")
	search("SELECT content::VARCHAR, filename FROM read_blob(" + all + ")")
	loaded := map[string]bool{"": true}
	for _, row := range rowsOf("FROM glob(" + all + ")") {
		reader, known := fileReaders[path.Ext(row[0].String)]
		if !known {
			continue
		}
		if !loaded[reader.extension] {
			loaded[reader.extension] = true
			rowsOf("LOAD " + duck.Literal(extension.Path(lake.ExtensionDir, reader.extension)))
		}
		search(fmt.Sprintf("SELECT t::VARCHAR, %[1]s FROM %[2]s(%[1]s) t", duck.Literal(row[0].String), reader.function))
	}
	return found
}
