package pgcatalog

import "slices"

var (
	tableStatistics  = scan{"table_stats", "table_id record_count file_size_bytes next_row_id", ofTable}
	columnStatistics = scan{"table_column_stats", "table_id column_id contains_null contains_nan min_value max_value extra_stats", ofTable}

	schemaPaths = scan{"schema", "schema_id path path_is_relative", ""}
	tablePath   = scan{"table", "schema_id table_id path path_is_relative", ofTable}

	dataFiles = scan{"data_file", "data_file_id table_id begin_snapshot end_snapshot path path_is_relative file_size_bytes footer_size " +
		"row_id_start partial_max mapping_id", ofTableBy}
	deleteFiles = scan{"delete_file", "table_id begin_snapshot end_snapshot data_file_id path path_is_relative format file_size_bytes " +
		"footer_size", ofTableBy}

	partitionings    = scan{"partition_info", "partition_id table_id end_snapshot", ""}
	partitionColumns = scan{"partition_column", "partition_id table_id", ""}
)

// series lists the scans that come together, in an order that depends on the sizes of their tables. They are exactly what
// the pinned DuckDB makes of DuckLake's queries and of lakeferry's. One that is out of date costs only time.
var series = [][]scan{
	// DuckLake reads all definitions, for each version of them that it needs.
	{
		{"schema", "begin_snapshot end_snapshot schema_id schema_uuid schema_name path path_is_relative", bySnapshot},
		{"table", "table_id begin_snapshot end_snapshot schema_id table_uuid table_name path path_is_relative", bySnapshot},
		{"column", "table_id begin_snapshot end_snapshot column_id column_name column_type initial_default default_value nulls_allowed " +
			"parent_column default_value_type column_order", ""},
		{"tag", "object_id begin_snapshot end_snapshot key value", bySnapshot},
		{"inlined_data_tables", "table_id table_name schema_version", ""},
		{"column_tag", "table_id column_id begin_snapshot end_snapshot key value", bySnapshot},
		{"view", "begin_snapshot end_snapshot view_id view_uuid schema_id view_name dialect sql column_aliases", bySnapshot},
		{"macro", "begin_snapshot end_snapshot schema_id macro_id macro_name", bySnapshot},
		{"macro_impl", "macro_id dialect sql type impl_id", ""},
		{"macro_parameters", "macro_id impl_id parameter_name parameter_type default_value default_value_type", ""},
		{"partition_info", "partition_id begin_snapshot end_snapshot table_id", bySnapshot},
		{"partition_column", "partition_id partition_key_index column_id transform", ""},
		{"sort_info", "sort_id begin_snapshot end_snapshot table_id", bySnapshot},
		{"sort_expression", "sort_id sort_key_index expression dialect sort_direction null_order", ""},
	},
	// DuckLake plans with a table, or commits files to it.
	{tableStatistics, columnStatistics, schemaPaths, tablePath},
	// DuckLake reads a table.
	{dataFiles, deleteFiles},
	// DuckLake deletes from a table.
	{
		{"delete_file", "table_id begin_snapshot end_snapshot delete_file_id data_file_id path path_is_relative format file_size_bytes " +
			"footer_size", ofTableBy},
		{"data_file", "data_file_id table_id begin_snapshot end_snapshot record_count path path_is_relative file_size_bytes footer_size " +
			"row_id_start mapping_id", ofTableBy},
		dataFiles, deleteFiles, tableStatistics, columnStatistics, schemaPaths, tablePath,
	},
	// DuckLake finds the columns in files that were added.
	{
		{"column_mapping", "mapping_id table_id type", ""},
		{"name_mapping", "mapping_id column_id source_name target_field_id parent_column is_partition", ""},
	},
	// Package lake reads the settings.
	{
		{"metadata", "key value scope scope_id", ""},
		{"schema", "end_snapshot schema_id schema_name", ""},
		{"table", "table_id end_snapshot schema_id table_name", ""},
	},
	// Package meta reads the definitions.
	{
		{"column", "column_id end_snapshot table_id column_name column_type initial_default parent_column", ""},
		{"snapshot", "snapshot_id", ""},
		{"table", "schema_id table_id end_snapshot table_name begin_snapshot", ""},
		{"schema", "end_snapshot schema_name schema_id", ""},
	},
	// Lake.Shield looks for what is to be done.
	{
		{"table", "schema_id end_snapshot table_id table_name begin_snapshot", ""},
		{"metadata", "scope key value scope_id", `"scope" = 'table' COLLATE "C"`},
		{"table_column_stats", "min_value max_value table_id", ""},
		{"schema", "schema_id end_snapshot schema_name", ""},
	},
	// Lake.Catalog lists the tables.
	{
		{"table", "schema_id table_id end_snapshot table_name path_is_relative path begin_snapshot", ""},
		{"data_file", "end_snapshot table_id record_count file_size_bytes", ""},
		{"column", "table_id column_id column_name column_type begin_snapshot end_snapshot", ""},
		{"view", "schema_id end_snapshot view_name begin_snapshot", ""},
		{"schema", "end_snapshot schema_id schema_name path_is_relative path", ""},
		partitionings, partitionColumns,
	},
	// Lake.Prefetch lists the small files.
	{
		{"data_file", "end_snapshot file_size_bytes table_id path path_is_relative", `"file_size_bytes" <= '262144'`},
		{"delete_file", "end_snapshot file_size_bytes table_id path path_is_relative", `"file_size_bytes" <= '262144'`},
		{"table", "table_id schema_id end_snapshot table_name path_is_relative path", ""},
		{"schema", "schema_id end_snapshot schema_name path_is_relative path", ""},
	},
	// Package iceberg lists the files.
	{
		{"delete_file", "end_snapshot data_file_id path path_is_relative", ""},
		{"data_file", "table_id data_file_id end_snapshot path_is_relative path file_size_bytes mapping_id", ""},
		{"table", "table_id schema_id end_snapshot path_is_relative path", ""},
		{"schema", "schema_id end_snapshot path_is_relative path", ""},
	},
	// Package maintain lists the files.
	{
		{"delete_file", "end_snapshot begin_snapshot data_file_id path path_is_relative delete_count partial_max", ""},
		{"data_file", "table_id data_file_id end_snapshot path begin_snapshot row_id_start record_count file_size_bytes", ""},
		{"schema", "schema_id schema_name end_snapshot path_is_relative path", ""},
		{"table", "schema_id table_name table_id end_snapshot path_is_relative path", ""},
		partitionings, partitionColumns,
	},
}

// seriesOf returns nil for a scan that is in no series, or that several queries may begin with.
func seriesOf(s scan) []scan {
	if s == partitionings || s == partitionColumns {
		return nil
	}
	for _, scans := range series {
		if slices.Contains(scans, s) {
			return scans
		}
	}
	return nil
}
