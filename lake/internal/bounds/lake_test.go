package bounds

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"path/filepath"
	"testing"

	_ "github.com/duckdb/duckdb-go/v2"

	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

// smallGroup is the size of the row groups in the tests' files: the least that DuckDB writes.
const smallGroup = 2048

// session is a DuckDB instance that no other test is using, with a lake attached as "lake".
type session struct {
	t       *testing.T
	db      *sql.DB
	catalog string
	dir     string
	files   int
}

func newLake(t *testing.T) *session {
	t.Helper()
	dir := t.TempDir()
	return attach(t, "sqlite:"+filepath.Join(dir, "catalog.sqlite"), dir)
}

// idle holds engines with no lake attached. Loading their extensions takes longer than most tests.
var idle = make(chan *sql.DB, 16)

func closeIdle(t testenv.T) {
	t.Cleanup(func() {
		for len(idle) > 0 {
			if err := (<-idle).Close(); err != nil {
				t.Errorf("%v", err)
			}
		}
	})
}

func attach(t *testing.T, catalog, dir string) *session {
	t.Helper()
	s := &session{t: t, catalog: catalog, dir: dir}
	select {
	case s.db = <-idle:
	default:
		var err error
		if s.db, err = sql.Open("duckdb", ""); err != nil {
			t.Fatal(err)
		}
		s.db.SetMaxOpenConns(1)
		s.exec("SET autoinstall_known_extensions = false; SET threads = 1; SET extension_directory = " +
			duck.Literal(testenv.ExtensionDir(t)) + "; LOAD ducklake")
	}
	t.Cleanup(s.release)
	s.exec(fmt.Sprintf("ATTACH %s AS lake (DATA_PATH %s, DATA_INLINING_ROW_LIMIT 0)",
		duck.Literal("ducklake:"+catalog), duck.Literal(filepath.Join(dir, "data"))))
	return s
}

// release ends the connection, and with it its temporary tables and settings.
func (s *session) release() {
	s.db.SetMaxIdleConns(0)
	s.db.SetMaxIdleConns(1)
	if _, err := s.db.ExecContext(context.Background(), "DETACH lake"); err == nil && len(idle) < cap(idle)/2 {
		idle <- s.db
	} else if err := errors.Join(err, s.db.Close()); err != nil {
		s.t.Error(err)
	}
}

// reader attaches the lake in another instance, which knows only what the catalog says.
func (s *session) reader() *session { return attach(s.t, s.catalog, s.dir) }

func (s *session) try(statement string) error {
	_, err := s.db.ExecContext(s.t.Context(), statement)
	return err
}

func (s *session) exec(statement string) {
	s.t.Helper()
	if err := s.try(statement); err != nil {
		s.t.Fatalf("%.300s: %v", statement, err)
	}
}

// commit ends a transaction as package lake does.
func (s *session) commit() {
	s.t.Helper()
	s.exec("COMMIT")
	s.exec("DELETE FROM __ducklake_metadata_lake.ducklake_table_column_stats WHERE " + Unbounded)
}

// answer returns the query's single value as text, or its error.
func (s *session) answer(query string) string {
	var value sql.NullString
	if err := s.db.QueryRowContext(s.t.Context(), "SELECT ("+query+")::VARCHAR").Scan(&value); err != nil {
		return "error: " + err.Error()
	}
	if !value.Valid {
		return "NULL"
	}
	return value.String
}

func (s *session) writeFile(query string) string {
	s.t.Helper()
	s.files++
	path := filepath.Join(s.dir, fmt.Sprintf("%d.parquet", s.files))
	s.exec(fmt.Sprintf("COPY (%s) TO %s (ROW_GROUP_SIZE %d)", query, duck.Literal(path), smallGroup))
	return path
}

func (s *session) mend(path string) {
	s.t.Helper()
	if err := Mend(s.t.Context(), s, path); err != nil {
		s.t.Fatal(err)
	}
}

func addFile(table, path string) string {
	return fmt.Sprintf("CALL ducklake_add_data_files('lake', %s, %s, hive_partitioning => false)",
		duck.Literal(table), duck.Glob(path))
}

// A route returns the statement that brings the query's rows into a table of the lake.
type route func(s *session, table string, columns []Column, query string) string

func byInsert(s *session, table string, _ []Column, query string) string {
	s.exec("CREATE OR REPLACE TEMP TABLE staged AS " + query)
	return "INSERT INTO " + duck.Ident("lake", table) + " FROM staged"
}

func byRawFile(s *session, table string, _ []Column, query string) string {
	return addFile(table, s.writeFile(query))
}

func byMendedFile(s *session, table string, _ []Column, query string) string {
	path := s.writeFile(query)
	s.mend(path)
	return addFile(table, path)
}

// byGuardedInsert does what a committer must: it inserts what is safe, and sends the rest through a file.
func byGuardedInsert(s *session, table string, columns []Column, query string) string {
	insert := byInsert(s, table, columns, query)
	unsafe := fmt.Sprintf("count(*) > %d", MaxInsertRows)
	if risky := Risky(columns); risky != "" {
		unsafe += " OR bool_or(" + risky + ")"
	}
	switch verdict := s.answer("SELECT " + unsafe + " FROM staged"); verdict {
	case "true":
		return byMendedFile(s, table, columns, "FROM staged")
	case "false":
	default:
		s.t.Fatalf("%s gives %s", unsafe, verdict)
	}
	return insert
}

// Each implements Querier for the queries of Mend, which have one row.
func (s *session) Each(ctx context.Context, query string, dest []any, _ func()) error {
	return s.db.QueryRowContext(ctx, query).Scan(dest...)
}
