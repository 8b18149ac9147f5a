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
	"github.com/lakeferry/lakeferry/internal/store"
	"github.com/lakeferry/lakeferry/internal/term"
	"github.com/lakeferry/lakeferry/lake/internal/catalog"
	"github.com/lakeferry/lakeferry/lake/internal/engine"
	"github.com/lakeferry/lakeferry/lake/internal/meta"
)

// settings holds DuckLake's options as they were when the lake was opened, by folded name: those of the lake under the
// zero Name, and those of a schema under a Name without a table.
type settings map[Name]map[string]string

func readSettings(ctx context.Context, session engine.Session) (settings, error) {
	var scope Name
	var key, value string
	s := settings{}
	err := session.Each(ctx, fmt.Sprintf(`
		WITH options AS MATERIALIZED (FROM %[1]s.ducklake_metadata),
			schemas AS MATERIALIZED (FROM %[1]s.ducklake_schema WHERE end_snapshot IS NULL)
		SELECT '', '', key, value FROM options WHERE scope IS NULL
		UNION ALL
		SELECT schema_name, '', key, value FROM options JOIN schemas ON scope = 'schema' AND scope_id = schema_id
		UNION ALL
		SELECT schema_name, table_name, key, value
		FROM options JOIN %[1]s.ducklake_table t ON scope = 'table' AND scope_id = table_id AND t.end_snapshot IS NULL
		JOIN schemas USING (schema_id)`, meta.Schema),
		[]any{&scope.Schema, &scope.Table, &key, &value}, func() {
			scope = scope.Folded()
			if s[scope] == nil {
				s[scope] = map[string]string{}
			}
			s[scope][key] = value
		})
	return s, err
}

func (s settings) dataPath() string { return s[Name{}]["data_path"] }

// checkWritable refuses a lake whose settings a writer cannot honour.
func (s settings) checkWritable(c catalog.Catalog) error {
	data := s.dataPath()
	wanted, given := c.NewData()
	remote := store.IsURL(data)
	switch {
	case s.get(Name{}, "encrypted") == "true":
		return fault.New(fault.Usage, fault.LakeUnsupported, "the lake is encrypted, and DuckLake cannot add files to such a lake").
			WithHint("sync into a lake without encryption")
	case cmp.Or(s.get(Name{}, "data_inlining_row_limit"), "0") != "0":
		return fault.New(fault.Act, fault.LakeUnsupported, "the lake has data inlining turned on, which can lose deletes").
			WithHint("run in DuckDB: CALL lake.set_option('data_inlining_row_limit', 0)")
	case remote && store.Check(data) != nil:
		return store.Check(data)
	case !remote && !filepath.IsAbs(data):
		return fault.New(fault.Usage, fault.LakeUnsupported, "the lake's data path %q is relative, so each program looks for the files elsewhere", data).
			WithHint("set data_path to the full path in the catalog's table ducklake_metadata")
	case given && data != wanted:
		return fault.New(fault.Usage, fault.LakeInvalid, "the lake keeps its files in %q, not in %q", data, wanted).
			WithHint("leave %s out: it applies only to a new lake", term.Data)
	}
	if given || remote || data == wanted {
		return nil
	}
	return checkNotMoved(data, wanted)
}

// get returns the value of an option for a table: the table's own, else its schema's, else the lake's.
func (s settings) get(table Name, key string) string {
	table = table.Folded()
	return cmp.Or(s[table][key], s[Name{Schema: table.Schema}][key], s[Name{}][key])
}

// parquet returns, as options of COPY, what the lake's owner has chosen for a table's files.
func (s settings) parquet(table Name) map[string]string {
	options := map[string]string{}
	for key, option := range map[string]string{
		"parquet_compression": "COMPRESSION", "parquet_compression_level": "COMPRESSION_LEVEL", "parquet_version": "PARQUET_VERSION",
		"parquet_row_group_size": "ROW_GROUP_SIZE", "parquet_row_group_size_bytes": "ROW_GROUP_SIZE_BYTES",
	} {
		value := s.get(table, key)
		if _, err := strconv.Atoi(value); err == nil {
			options[option] = value
		} else if value != "" {
			options[option] = duck.Literal(value)
		}
	}
	return options
}

// checkNotInlined refuses a table for which it, or its schema, has inlining turned on.
func (s settings) checkNotInlined(table Name) error {
	if cmp.Or(s.get(table, "data_inlining_row_limit"), "0") == "0" {
		return nil
	}
	return fault.New(fault.Act, fault.LakeUnsupported, "lake table %q.%q has data inlining turned on, which can lose deletes",
		table.Schema, table.Table).
		WithHint("run in DuckDB: CALL lake.set_option('data_inlining_row_limit', 0), with the schema or table_name for which it was set")
}

// checkNotMoved refuses a folder lake that was moved or copied: its catalog still names the files of the original.
func checkNotMoved(data, wanted string) error {
	beside, err := os.Stat(wanted)
	if err != nil {
		return nil //nolint:nilerr // without a data folder beside it, the catalog's own data path is the only one
	}
	if named, err := os.Stat(data); err == nil && os.SameFile(beside, named) {
		return nil
	}
	return fault.New(fault.Act, fault.LakeMoved, "the lake was moved or copied: its catalog names files in %q", data).
		WithHint("move it back, or set data_path to %q in the catalog's table ducklake_metadata", wanted)
}
