// Package engine opens a stock DuckDB. Baselines and checks use it instead of package lake, so that they share
// neither its tuning nor its mistakes.
package engine

import (
	"context"
	"database/sql"
	"errors"
	"path/filepath"

	"github.com/duckdb/duckdb-go/v2"

	"github.com/lakeferry/lakeferry/bench/internal/scratch"
	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/internal/extension"
)

// Engine is one session of an in-memory DuckDB with its default settings.
type Engine struct {
	*sql.Conn
	db           *sql.DB
	extensionDir string
}

// Open starts a DuckDB that spills beneath tempDir.
func Open(ctx context.Context, extensionDir, tempDir string) (*Engine, error) {
	connector, err := duckdb.NewConnector("?autoinstall_known_extensions=false&autoload_known_extensions=false", nil)
	if err != nil {
		return nil, err
	}
	e := &Engine{db: sql.OpenDB(connector), extensionDir: extensionDir}
	if e.Conn, err = e.db.Conn(ctx); err != nil {
		return nil, errors.Join(err, e.db.Close())
	}
	if err := e.Exec(ctx, "SET temp_directory = "+duck.Literal(filepath.Join(tempDir, "spill"))); err != nil {
		return nil, errors.Join(err, e.Close())
	}
	return e, nil
}

// Close ends the DuckDB.
func (e *Engine) Close() error { return errors.Join(e.Conn.Close(), e.db.Close()) }

// Exec runs statements one by one.
func (e *Engine) Exec(ctx context.Context, statements ...string) error {
	for _, statement := range statements {
		if _, err := e.ExecContext(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}

func (e *Engine) load(ctx context.Context, names ...string) error {
	for _, name := range names {
		path, err := extension.Find(ctx, name, e.extensionDir)
		if err != nil {
			return err
		}
		if err := e.Exec(ctx, "LOAD "+duck.Literal(path)); err != nil {
			return err
		}
	}
	return nil
}

// AttachSource attaches a Postgres database as source.
func (e *Engine) AttachSource(ctx context.Context, url string) error {
	if err := e.load(ctx, "postgres_scanner"); err != nil {
		return err
	}
	if err := e.Exec(ctx, "ATTACH "+duck.Literal(url)+" AS source (TYPE postgres, READ_ONLY)"); err != nil {
		return errors.New(scratch.Redact(err.Error(), url))
	}
	return nil
}
