package engine

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/lakeferry/lakeferry/bench/internal/scratch"
	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/internal/extension"
	"github.com/lakeferry/lakeferry/internal/store"
)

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
		if err := e.load(ctx, extension.Vortex); err != nil {
			return err
		}
	}
	return e.attachFolder(ctx, p.Folder, "READ_ONLY")
}

func (e *Engine) attachFolder(ctx context.Context, folder, options string) error {
	if err := e.load(ctx, "ducklake", "sqlite_scanner"); err != nil {
		return err
	}
	return e.Exec(ctx, "ATTACH "+duck.Literal("ducklake:sqlite:"+filepath.Join(folder, "catalog.sqlite"))+" AS lake ("+options+")")
}

func (e *Engine) attachShared(ctx context.Context, p Place, options string) error {
	if err := e.load(ctx, "ducklake", "postgres_scanner", store.Extension(p.Data)); err != nil {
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
