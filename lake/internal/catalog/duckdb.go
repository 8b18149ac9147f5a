package catalog

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/internal/store"
	"github.com/lakeferry/lakeferry/lake/internal/engine"
	"github.com/lakeferry/lakeferry/lake/internal/meta"
)

// duckDB is a catalog in a DuckDB file. Its default schema cannot be chosen, so one whose tables are in another schema is
// attached as metadataFile, and meta.Schema is a schema of views over it.
type duckDB struct{ file }

const metadataFile = meta.Schema + "_file"

func newDuckDB(b base) (Catalog, error) { return &duckDB{newFile(b, "ducklake:")}, nil }

func (d *duckDB) Attach(ctx context.Context, e *engine.Engine, _ bool, creating func() error) error {
	d.engine = e
	if d.opts.Schema == "" {
		return d.attachFile(ctx, creating)
	}
	if err := d.attachFile(ctx, creating, "METADATA_CATALOG '"+metadataFile+"'"); err != nil {
		return err
	}
	statements := []string{"CREATE SCHEMA memory." + meta.Schema}
	for _, table := range strings.Fields(`metadata snapshot snapshot_changes schema table view column data_file delete_file
		files_scheduled_for_deletion table_stats table_column_stats file_column_stats inlined_data_tables partition_info
		partition_column file_partition_value column_mapping name_mapping tag column_tag schema_versions sort_info`) {
		statements = append(statements, fmt.Sprintf("CREATE VIEW memory.%s.ducklake_%s AS FROM %s", meta.Schema, table, d.Table("ducklake_"+table)))
	}
	return e.Exec(ctx, statements...)
}

func (d *duckDB) Table(name string) string {
	if d.opts.Schema != "" {
		return duck.Ident(metadataFile, d.opts.Schema, name)
	}
	return d.file.Table(name)
}

func (d *duckDB) Vacuum(ctx context.Context) error {
	return d.underLock(ctx, func() error { return d.rewrite(ctx) })
}

// rewrite replaces the catalog with a copy, since DuckDB never overwrites what it frees. The original is open for
// reading until then, which keeps writers out and leaves the name of its log to whoever opens the copy.
func (d *duckDB) rewrite(ctx context.Context) error {
	file := resolved(d.loc.file)
	draft := file + ".new"
	removeDraft := func() error {
		return errors.Join(store.IgnoreMissing(os.Remove(draft)), store.IgnoreMissing(os.Remove(draft+".wal")))
	}
	if err := removeDraft(); err != nil {
		return engine.Explain(err)
	}
	defer func() { _ = removeDraft() }() // the next call tries again
	err := d.engine.Exec(ctx, "DETACH "+meta.Alias, "ATTACH "+duck.Literal(file)+" AS original (TYPE duckdb, READ_ONLY)")
	if err != nil {
		return d.unusable(err)
	}
	if _, err := os.Stat(d.loc.file + ".wal"); err == nil {
		return fault.New(fault.Retry, fault.LakeLocked, "another process has written to the catalog meanwhile").WithHint("run again")
	}
	if err := d.engine.Exec(ctx, "ATTACH "+duck.Literal(draft)+" AS draft (TYPE duckdb)"); err != nil {
		return err
	}
	if err := copyRights(file, draft); err != nil {
		return engine.Explain(err)
	}
	if err := d.engine.Exec(ctx, "COPY FROM DATABASE original TO draft", "CHECKPOINT draft", "DETACH draft"); err != nil {
		return err
	}
	if err := os.Rename(draft, file); err != nil {
		return engine.Explain(err)
	}
	return engine.Explain(store.Sync(filepath.Dir(file)))
}

func copyRights(from, to string) error {
	info, err := os.Stat(from)
	if err != nil {
		return err
	}
	if owner, ok := info.Sys().(*syscall.Stat_t); ok {
		err = os.Chown(to, int(owner.Uid), int(owner.Gid))
	}
	return errors.Join(err, os.Chmod(to, info.Mode().Perm()))
}
