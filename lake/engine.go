package lake

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"runtime"
	"strings"

	"github.com/duckdb/duckdb-go/v2"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/internal/extension"
)

// session is what *sql.DB and *sql.Conn have in common.
type session interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

// startEngine starts an in-memory DuckDB that loads no extension by itself.
func startEngine() (*sql.DB, error) {
	settings := fmt.Sprintf("?autoinstall_known_extensions=false&autoload_known_extensions=false&threads=%d", runtime.GOMAXPROCS(0))
	connector, err := duckdb.NewConnector(settings, nil)
	if err != nil {
		return nil, fmt.Errorf("start DuckDB: %w", err)
	}
	return sql.OpenDB(connector), nil
}

func (l *Lake) start(ctx context.Context, extensions []string) (err error) {
	if l.db, err = startEngine(); err != nil {
		return err
	}
	// DuckDB makes the folder when it first spills. Its default is the working directory.
	if err := l.Exec(ctx, "SET temp_directory = "+duck.Literal(l.spill)); err != nil {
		return err
	}
	if err := l.load(ctx, extensions); err != nil {
		return err
	}
	if l.opts.ReadOnly && l.opts.Memory == 0 {
		return nil
	}
	if err := l.Exec(ctx, fmt.Sprintf("SET memory_limit = '%dB'", l.memory)); err != nil || l.opts.ReadOnly {
		return err
	}
	return l.Exec(ctx,
		// Row groups can be limited by bytes only if order need not be kept.
		"SET GLOBAL preserve_insertion_order = false",
		// Filters derived from a join are checked against file statistics, which lose some floats and texts.
		"SET GLOBAL disabled_optimizers = 'join_filter_pushdown'",
		// DuckLake's own retry backdates deletes into the other writer's snapshot. Commit replays instead.
		"SET GLOBAL ducklake_max_retry_count = 0",
		// Cached file contents would fill the memory limit with data that is read once.
		"SET GLOBAL enable_external_file_cache = false",
	)
}

func (l *Lake) load(ctx context.Context, extensions []string) error {
	for _, name := range extensions {
		path, err := extension.Find(ctx, name, l.opts.ExtensionDir)
		if err != nil {
			return err
		}
		if err := loadFile(ctx, l.db, path); err != nil {
			return err
		}
	}
	return nil
}

func loadFile(ctx context.Context, db *sql.DB, path string) error {
	if err := exec(ctx, db, "LOAD "+duck.Literal(path)); err != nil {
		return fault.New(fault.Act, fault.ExtensionInvalid, "load extension %q: %w", path, err).
			WithHint("remove the file and run `lakeferry extensions install`")
	}
	return nil
}

// CheckExtension loads an extension file into a DuckDB of its own, which checks its version and signature.
func CheckExtension(ctx context.Context, path string) error {
	db, err := startEngine()
	if err != nil {
		return err
	}
	// An extension that gets as far as asking for another has passed both checks.
	err = loadFile(ctx, db, path)
	if strings.Contains(strings.ReplaceAll(dissect(err).core, path, ""), "install the required extension") {
		err = nil
	}
	return errors.Join(err, db.Close())
}

func exec(ctx context.Context, s session, statements ...string) error {
	for _, statement := range statements {
		if _, err := s.ExecContext(ctx, statement); err != nil {
			return explain(err)
		}
	}
	return nil
}

// count runs a statement whose result is one number, as those of DELETE, INSERT and COPY are.
func count(ctx context.Context, s session, statement string) (int64, error) {
	var n int64
	if err := s.QueryRowContext(ctx, statement).Scan(&n); err != nil {
		return 0, explain(err)
	}
	return n, nil
}

// each runs a query and calls row after it has scanned each result row into dest.
func each(ctx context.Context, s session, query string, dest []any, row func()) error {
	rows, err := s.QueryContext(ctx, query)
	if err != nil {
		return explain(err)
	}
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(dest...); err != nil {
			return err
		}
		row()
	}
	return explain(rows.Err())
}
