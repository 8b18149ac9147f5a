// Package oracle tells tests whether a lake equals its source. It shares no decoder and no type mapping with the
// product: a stock DuckDB prints the lake's values, and Postgres reads them back and prints them beside its own.
package oracle

import (
	"context"
	"database/sql"
	"fmt"
	"strings"

	"github.com/duckdb/duckdb-go/v2"
	"github.com/jackc/pgx/v5"

	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/internal/extension"
	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

// Lake says how a reader opens a lake.
type Lake struct {
	// Attach is the argument of ATTACH.
	Attach       string
	ExtensionDir string
	// Setup holds statements to run before ATTACH, such as CREATE OR REPLACE SECRET.
	Setup []string
	// Options holds further options of ATTACH.
	Options []string
	// Writable is for tests that play another program's writer.
	Writable bool
}

// Table pairs a source table with its mirror.
type Table struct {
	SourceSchema, SourceTable string
	LakeSchema, LakeTable     string
	// Omitted lists the source's columns that the mirror must lack.
	Omitted []string
	// Unchecked lists the source's columns whose values are meant to differ.
	Unchecked []string
	// Published says that the table has the types of an Iceberg table.
	Published bool
}

func (t Table) String() string { return pg.Show(t.SourceSchema, t.SourceTable) }

// Check fails the test unless each mirror holds exactly the rows of its source table. It calls Borrow.
func Check(t testenv.T, sourceURL string, lake Lake, tables []Table) {
	t.Helper()
	if found := Differences(t, sourceURL, lake, tables); len(found) > 0 {
		t.Fatalf("the lake differs from the source:\n%s", strings.Join(found, "\n"))
	}
}

// Differences returns one line for each table that differs from its mirror.
func Differences(t testenv.T, sourceURL string, lake Lake, tables []Table) (found []string) {
	t.Helper()
	source := Connect(t, sourceURL)
	defer source.Close(context.Background())
	Borrow(t, lake, func(db *sql.DB) { found = Compare(t, source, db, tables) })
	return found
}

// Connect opens a session that prints values as Compare needs them. It is closed when the test ends.
func Connect(t testenv.T, sourceURL string) *pgx.Conn {
	t.Helper()
	conn := testenv.Connect(t, sourceURL)
	_, err := conn.Exec(context.Background(), `SET datestyle = 'ISO, MDY'; SET intervalstyle = postgres; SET timezone = 'UTC';
		SET bytea_output = hex; SET extra_float_digits = 3; SET search_path = pg_catalog; SET standard_conforming_strings = on;
		SET jit = off`)
	if err != nil {
		t.Fatalf("set up the oracle's session: %v", err)
	}
	return conn
}

// Open starts a stock DuckDB with one thread, which spares parallel tests its spinning, and attaches the lake as "lake". It is closed when the test
// ends, unless the caller has closed it.
func Open(t testenv.T, lake Lake) *sql.DB {
	t.Helper()
	db := start(t)
	t.Cleanup(func() { _ = db.Close() }) // It has only read, so an error loses nothing.
	if err := attach(db, lake); err != nil {
		t.Fatalf("attach %s: %v", lake.Attach, err)
	}
	return db
}

func start(t testenv.T) *sql.DB {
	t.Helper()
	const settings = "?autoinstall_known_extensions=false&autoload_known_extensions=false&threads=1"
	connector, err := duckdb.NewConnector(settings, nil)
	if err != nil {
		t.Fatalf("start DuckDB: %v", err)
	}
	return sql.OpenDB(connector)
}

func attach(db *sql.DB, lake Lake) error {
	names := []string{"ducklake"}
	if strings.HasPrefix(lake.Attach, "ducklake:sqlite:") {
		names = append(names, "sqlite_scanner")
	}
	if strings.HasPrefix(lake.Attach, "ducklake:postgres") {
		names = append(names, "postgres_scanner")
	}
	if len(lake.Setup) > 0 && strings.Contains(lake.Setup[0], "TYPE azure") {
		names = append(names, "azure")
	} else if len(lake.Setup) > 0 {
		names = append(names, "httpfs")
	}
	var statements []string
	for _, name := range names {
		statements = append(statements, "LOAD "+duck.Literal(extension.Path(lake.ExtensionDir, name)))
	}
	statements = append(statements, lake.Setup...)
	options := append([]string{"READ_ONLY"}, lake.Options...)
	if lake.Writable {
		options[0] = "READ_WRITE"
	}
	statements = append(statements, fmt.Sprintf("ATTACH %s AS lake (%s)", duck.Literal(lake.Attach), strings.Join(options, ", ")))
	for _, statement := range statements {
		if _, err := db.ExecContext(context.Background(), statement); err != nil {
			return err
		}
	}
	return nil
}

// Rows runs a query in DuckDB whose columns are all VARCHAR, and returns its result.
func Rows(db *sql.DB, query string) ([][]sql.NullString, error) {
	rows, err := db.QueryContext(context.Background(), query)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	names, err := rows.Columns()
	if err != nil {
		return nil, err
	}
	var result [][]sql.NullString
	dest := make([]any, len(names))
	for rows.Next() {
		row := make([]sql.NullString, len(names))
		for i := range row {
			dest[i] = &row[i]
		}
		if err := rows.Scan(dest...); err != nil {
			return nil, err
		}
		result = append(result, row)
	}
	return result, rows.Err()
}
