// Package engine opens a stock DuckDB. Baselines and checks use it instead of package lake, so that they share
// neither its tuning nor its mistakes.
package engine

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/duckdb/duckdb-go/v2"

	"github.com/lakeferry/lakeferry/bench/internal/scratch"
	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/internal/extension"
	"github.com/lakeferry/lakeferry/internal/store"
)

// Engine is one session of an in-memory DuckDB with its default settings.
type Engine struct {
	*sql.Conn
	db           *sql.DB
	extensionDir string
	loaded       []string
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

// Load loads those extensions that are not loaded yet.
func (e *Engine) Load(ctx context.Context, names ...string) error {
	for _, name := range names {
		if slices.Contains(e.loaded, name) {
			continue
		}
		path, err := extension.Find(ctx, name, e.extensionDir)
		if err != nil {
			return err
		}
		if err := e.Exec(ctx, "LOAD "+duck.Literal(path)); err != nil {
			return err
		}
		e.loaded = append(e.loaded, name)
	}
	return nil
}

// AttachSource attaches a Postgres database as source.
func (e *Engine) AttachSource(ctx context.Context, url string) error {
	if err := e.Load(ctx, "postgres_scanner"); err != nil {
		return err
	}
	if err := e.Exec(ctx, "ATTACH "+duck.Literal(url)+" AS source (TYPE postgres, READ_ONLY)"); err != nil {
		return errors.New(scratch.Redact(err.Error(), url))
	}
	return nil
}

// WithSource has the source attached while read runs.
func (e *Engine) WithSource(ctx context.Context, url string, read func() error) error {
	if err := e.AttachSource(ctx, url); err != nil {
		return err
	}
	return e.readAndDetach(ctx, "source", read)
}

// WithLake has a lake attached while read runs.
func (e *Engine) WithLake(ctx context.Context, p Place, read func() error) error {
	if err := e.ReadLake(ctx, p); err != nil {
		return fmt.Errorf("the lake cannot be opened: %w", err)
	}
	return e.readAndDetach(ctx, "lake", read)
}

// readAndDetach reads in one transaction, which looks the snapshot up once, however many tables there are.
func (e *Engine) readAndDetach(ctx context.Context, name string, read func() error) error {
	if err := e.Exec(ctx, "BEGIN"); err != nil {
		return err
	}
	err := read()
	return cmp.Or(err, e.Exec(ctx, "ROLLBACK", "DETACH "+name))
}

// Place says where a lake is: in Folder, or else in a Schema of a Postgres Catalog, with its files in a store at Data.
type Place struct {
	Folder string
	// Catalog may hold a password, and the statements of Access hold the store's keys.
	Catalog, Schema, Data string
	Access                []string
}

// WriteLake attaches a lake as lake. If there is none, it makes one that is laid out like lakeferry's.
func (e *Engine) WriteLake(ctx context.Context, p Place) error {
	if p.Folder == "" {
		return e.attachShared(ctx, p, "DATA_PATH "+duck.Literal(p.Data))
	}
	if err := os.MkdirAll(p.Folder, 0o777); err != nil {
		return err
	}
	return e.attachFolder(ctx, p.Folder, "META_JOURNAL_MODE 'WAL', DATA_PATH "+duck.Literal(filepath.Join(p.Folder, "data")+"/"))
}

// ReadLake attaches a lake as lake, read-only.
func (e *Engine) ReadLake(ctx context.Context, p Place) error {
	if p.Folder == "" {
		return e.attachShared(ctx, p, "READ_ONLY")
	}
	if vortex, _ := filepath.Glob(filepath.Join(p.Folder, "data", "*", "*", "*.vortex")); len(vortex) > 0 {
		if err := e.Load(ctx, extension.Vortex); err != nil {
			return err
		}
	}
	return e.attachFolder(ctx, p.Folder, "READ_ONLY")
}

func (e *Engine) attachFolder(ctx context.Context, folder, options string) error {
	if err := e.Load(ctx, "ducklake", "sqlite_scanner"); err != nil {
		return err
	}
	return e.Exec(ctx, "ATTACH "+duck.Literal("ducklake:sqlite:"+filepath.Join(folder, "catalog.sqlite"))+" AS lake ("+options+")")
}

func (e *Engine) attachShared(ctx context.Context, p Place, options string) error {
	if err := e.Load(ctx, "ducklake", "postgres_scanner", store.Extension(p.Data)); err != nil {
		return err
	}
	if e.Exec(ctx, p.Access...) != nil {
		return errors.New("DuckDB refused the store's settings") // Its own error may quote the keys.
	}
	err := e.Exec(ctx, "ATTACH "+duck.Literal("ducklake:postgres:"+p.Catalog)+" AS lake (METADATA_SCHEMA "+duck.Literal(p.Schema)+", "+options+")")
	if err != nil {
		return errors.New(scratch.Redact(err.Error(), p.Catalog))
	}
	return nil
}
