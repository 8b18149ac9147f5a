package lake

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/internal/objstore"
)

// readSettings learns the lake's data path, and refuses to write to a lake whose settings cannot be honoured.
func (l *Lake) readSettings(ctx context.Context, opts Options) error {
	var scope Name
	var key, value string
	l.settings = map[Name]map[string]string{}
	collect := func(query string) error {
		return l.Each(ctx, fmt.Sprintf(query, metadata), []any{&scope.Schema, &scope.Table, &key, &value}, func() {
			if scope = scope.folded(); l.settings[scope] == nil {
				l.settings[scope] = map[string]string{}
			}
			l.settings[scope][key] = value
		})
	}
	if err := collect("SELECT '', '', CASE WHEN scope IS NULL THEN key ELSE 'scoped' END, value FROM %s.ducklake_metadata"); err != nil {
		return err
	}
	settings := l.settings[Name{}]
	if _, scoped := settings["scoped"]; scoped {
		err := collect(`
			WITH schemas AS (FROM %[1]s.ducklake_schema WHERE end_snapshot IS NULL)
			SELECT schema_name, '', key, value FROM %[1]s.ducklake_metadata JOIN schemas ON scope = 'schema' AND scope_id = schema_id
			UNION ALL
			SELECT schema_name, table_name, key, value
			FROM %[1]s.ducklake_metadata JOIN %[1]s.ducklake_table t ON scope = 'table' AND scope_id = table_id AND t.end_snapshot IS NULL
			JOIN schemas USING (schema_id)`)
		if err != nil {
			return err
		}
	}
	l.data = settings["data_path"]
	switch {
	case opts.ReadOnly:
		return nil
	case settings["encrypted"] == "true":
		return fault.New(fault.Usage, fault.LakeUnsupported, "the lake is encrypted, and DuckLake cannot add files to such a lake").
			WithHint("sync into a lake without encryption")
	case cmp.Or(settings["data_inlining_row_limit"], "0") != "0":
		return fault.New(fault.Act, fault.LakeUnsupported, "the lake has data inlining turned on, which can lose deletes").
			WithHint("run in DuckDB: CALL lake.set_option('data_inlining_row_limit', 0)")
	case isURL(l.data) && objstore.Check(l.data) != nil:
		return objstore.Check(l.data)
	case !isURL(l.data) && !filepath.IsAbs(l.data):
		return fault.New(fault.Usage, fault.LakeUnsupported, "the lake's data path %q is relative, so each program looks for the files elsewhere", l.data).
			WithHint("set data_path to the full path in the catalog's table ducklake_metadata")
	case l.loc.dataGiven && l.data != l.loc.data:
		return fault.New(fault.Usage, fault.LakeInvalid, "the lake keeps its files in %q, not in %q", l.data, l.loc.data).
			WithHint("leave --data out: it applies only to a new lake")
	}
	return l.checkNotMoved()
}

// setting returns the value that one of DuckLake's options had for a table when the lake was opened: the table's own,
// else its schema's, else the lake's.
func (l *Lake) setting(table Name, key string) string {
	table = table.folded()
	return cmp.Or(l.settings[table][key], l.settings[Name{Schema: table.Schema}][key], l.settings[Name{}][key])
}

// parquetSettings returns, as options of COPY, what the lake's owner has chosen for a table's files.
func (l *Lake) parquetSettings(table Name) map[string]string {
	options := map[string]string{}
	for key, option := range map[string]string{
		"parquet_compression": "COMPRESSION", "parquet_compression_level": "COMPRESSION_LEVEL", "parquet_version": "PARQUET_VERSION",
		"parquet_row_group_size": "ROW_GROUP_SIZE", "parquet_row_group_size_bytes": "ROW_GROUP_SIZE_BYTES",
	} {
		value := l.setting(table, key)
		if _, err := strconv.Atoi(value); err == nil {
			options[option] = value
		} else if value != "" {
			options[option] = duck.Literal(value)
		}
	}
	return options
}

// checkNotInlined refuses a table for which it, or its schema, has inlining turned on.
func (l *Lake) checkNotInlined(table Name) error {
	if cmp.Or(l.setting(table, "data_inlining_row_limit"), "0") == "0" {
		return nil
	}
	return fault.New(fault.Act, fault.LakeUnsupported, "lake table %q.%q has data inlining turned on, which can lose deletes", table.Schema, table.Table).
		WithHint("run in DuckDB: CALL lake.set_option('data_inlining_row_limit', 0), with the schema or table_name for which it was set")
}

// checkNotMoved refuses a folder lake that was moved or copied: its catalog still names the files of the original.
func (l *Lake) checkNotMoved() error {
	beside, err := os.Stat(l.loc.data)
	if l.loc.dataGiven || l.data == l.loc.data || isURL(l.data) || err != nil {
		return nil //nolint:nilerr // without a data folder beside it, the catalog's own data path is the only one
	}
	if named, err := os.Stat(l.data); err == nil && os.SameFile(beside, named) {
		return nil
	}
	return fault.New(fault.Act, fault.LakeMoved, "the lake was moved or copied: its catalog names files in %q", l.data).
		WithHint("move it back, or set data_path to %q in the catalog's table ducklake_metadata", l.loc.data)
}
