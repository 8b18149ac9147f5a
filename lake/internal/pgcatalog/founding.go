package pgcatalog

import (
	"regexp"
	"slices"

	"github.com/jackc/pgx/v5/pgproto3"
)

// founding is a transaction in which DuckLake makes the catalog's tables, of which DuckDB first looks up each. The
// statements wait for the first query that needs them, which gets their error if one fails.
type founding struct {
	statements []string
	tables     []string
}

var (
	createdTable  = regexp.MustCompile(`^CREATE TABLE (?:\w+|"(?:[^"]|"")*")\."?(ducklake_\w+)"?\([^;]*\);$`)
	lookedUpTable = regexp.MustCompile(`AND relname='(ducklake_\w+)'`)

	noRows = encode(&pgproto3.RowDescription{}, &pgproto3.CommandComplete{CommandTag: []byte("SELECT 0")})
)

// answer returns nil for a query that needs the server.
func (f *founding) answer(query string) []byte {
	if match := createdTable.FindStringSubmatch(query); match != nil && (len(f.tables) > 0 || match[1] == "ducklake_metadata") {
		f.statements = append(f.statements, query)
		f.tables = append(f.tables, match[1])
		return completed("CREATE TABLE")
	}
	if len(f.tables) == 0 || !looksUp(query) {
		return nil
	}
	// If such a table exists after all, the statement that makes it fails.
	if match := lookedUpTable.FindStringSubmatch(query); match != nil && !slices.Contains(f.tables, match[1]) {
		return noRows
	}
	return nil
}
