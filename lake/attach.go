package lake

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/lakeferry/lakeferry/lake/internal/meta"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/duck"
)

const (
	// Alias is the name under which the lake is attached.
	Alias = "lake"
	// metadata, followed by a dot and a name, is one of the catalog's own tables.
	metadata = meta.Schema
	// metadataFile is the name of a DuckDB catalog whose tables are not in its default schema. See showMetadata.
	metadataFile = metadata + "_file"
)

// attach makes the lake first if it may and must. exists is only a guess, since another process can be making it too.
func (l *Lake) attach(ctx context.Context, exists bool) (err error) {
	if l.server != nil {
		if l.relay, err = l.server.StartRelay(ctx, l.catalogFailed, l.turns.Step); err != nil {
			return err
		}
	}
	if l.opts.Create && (!exists || l.server == nil) {
		unlock, err := l.prepareCatalog(ctx)
		if err != nil {
			return err
		}
		defer unlock()
	}
	err = l.attachWith(ctx, "CREATE_IF_NOT_EXISTS false")
	if dissect(err).opens("Invalid Input", "Existing DuckLake at metadata catalog") {
		if !l.opts.Create {
			return l.missing()
		}
		// The data path is there for good, so a wrong bucket must be found out first.
		if err := l.openStore(ctx, l.loc.data); err != nil {
			return err
		}
		err = l.attachWith(ctx, "DATA_PATH "+duck.Literal(l.loc.data))
	}
	if err != nil {
		return l.nameHolder(ctx, unusable(l.loc, err))
	}
	return l.showMetadata(ctx)
}

// prepareCatalog makes the place for a catalog, and locks it: two processes must not both set up its tables.
func (l *Lake) prepareCatalog(ctx context.Context) (unlock func(), err error) {
	if l.server == nil {
		if err := os.MkdirAll(filepath.Dir(l.loc.file), 0o777); err != nil {
			return nil, unusable(l.loc, err)
		}
		return l.lockCatalog(ctx)
	}
	if l.database == nil {
		if err := l.server.CreateDatabase(ctx); err != nil {
			return nil, err
		}
		if _, _, err := l.look(ctx); err != nil {
			return nil, err
		}
	}
	if unlock, err = l.lockCatalog(ctx); err != nil {
		return nil, err
	}
	if err := l.server.CreateSchema(ctx); err != nil {
		unlock()
		return nil, err
	}
	return unlock, nil
}

var needsExtension = regexp.MustCompile(`^Data path \S+ requires (?:the )?extension (httpfs|azure)\b`)

func (l *Lake) attachWith(ctx context.Context, option string) error {
	// Inlined rows have open bugs that double or lose deletes.
	options, target := append(l.attachOptions(l.opts.ReadOnly), option, "DATA_INLINING_ROW_LIMIT 0"), l.loc.attach()
	switch {
	case l.loc.kind == postgresCatalog:
		// The schema becomes the default one, and DuckDB reads the definitions of no other.
		options, target = append(options, "META_SCHEMA "+duck.Literal(l.server.Schema())), "ducklake:postgres:"+l.relay.Conninfo()
	case l.loc.kind == sqliteCatalog && !l.opts.ReadOnly:
		// In WAL mode readers and the writer do not block each other.
		options = append(options, "META_JOURNAL_MODE 'WAL'")
	case l.loc.kind == duckdbCatalog && l.opts.MetadataSchema != "":
		options = append(options, "METADATA_CATALOG '"+metadataFile+"'")
	}
	if l.opts.ReadOnly && l.opts.Snapshot != nil {
		options = append(options, fmt.Sprintf("SNAPSHOT_VERSION %d", *l.opts.Snapshot))
	}
	err := l.Exec(ctx, attachStatement(target, options))
	if err == nil {
		return nil
	}
	// Only DuckDB can read where a catalog file keeps its data, and loading an extension on a guess is slow.
	match := needsExtension.FindStringSubmatch(dissect(err).core)
	if match == nil {
		return err
	}
	if err := l.load(ctx, match[1:]); err != nil {
		return err
	}
	return l.Exec(ctx, attachStatement(target, options))
}

// attachOptions returns the options that every DuckDB needs for this lake.
func (l *Lake) attachOptions(readOnly bool) []string {
	var options []string
	if l.opts.MetadataSchema != "" {
		options = append(options, "METADATA_SCHEMA "+duck.Literal(l.opts.MetadataSchema))
	}
	if l.loc.kind == sqliteCatalog {
		options = append(options, "META_BUSY_TIMEOUT 10000")
	}
	if readOnly {
		options = append(options, "READ_ONLY")
	}
	return options
}

func attachStatement(target string, options []string) string {
	return fmt.Sprintf("ATTACH %s AS %s (%s)", duck.Literal(target), Alias, strings.Join(options, ", "))
}

// showMetadata makes metadata a schema of views for a DuckDB file, whose default schema cannot be chosen.
func (l *Lake) showMetadata(ctx context.Context) error {
	if l.loc.kind != duckdbCatalog || l.opts.MetadataSchema == "" {
		return nil
	}
	statements := []string{"CREATE SCHEMA memory." + metadata}
	for _, table := range strings.Fields(`metadata snapshot snapshot_changes schema table view column data_file delete_file
		files_scheduled_for_deletion table_stats table_column_stats file_column_stats inlined_data_tables partition_info
		partition_column file_partition_value column_mapping name_mapping tag column_tag schema_versions sort_info`) {
		statements = append(statements, fmt.Sprintf("CREATE VIEW memory.%s.ducklake_%s AS FROM %s", metadata, table, l.metadataTable("ducklake_"+table)))
	}
	return l.Exec(ctx, statements...)
}

// metadataTable names one of the catalog's own tables for a statement that writes to it.
func (l *Lake) metadataTable(name string) string {
	if l.loc.kind == duckdbCatalog && l.opts.MetadataSchema != "" {
		return duck.Ident(metadataFile, l.opts.MetadataSchema, name)
	}
	return metadata + "." + name
}

// otherVersion matches the errors that speak of a version before they quote anything.
var otherVersion = regexp.MustCompile(`^[^"']*\bversions?\b`)

func unusable(loc location, err error) error {
	if _, ok := errors.AsType[*fault.Error](err); ok || errors.Is(err, context.Canceled) {
		return err
	}
	failure := fault.New(fault.Act, fault.LakeUnusable, "open the lake %q: %w", loc, err)
	switch f := dissect(err); {
	case f.opens("IO", "Could not set lock"), f.reason() == "database is locked":
		failure.Exit, failure.Code = fault.Retry, fault.LakeLocked
		return failure.WithHint("another process holds the catalog; run again when it has finished")
	case f.opens("Invalid Input", "No snapshot found"):
		failure.Exit, failure.Code = fault.Usage, fault.SnapshotMissing
		return failure.WithHint("`lakeferry snapshots` lists those that the lake still has")
	case otherVersion.MatchString(f.core):
		return failure.WithHint("another DuckDB release made or migrated this catalog; use a lakeferry built for that release")
	}
	return failure.WithHint("check that it is a lake, or a place where this user can make one")
}
