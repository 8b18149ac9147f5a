package loader

// modelType is a column type with values to draw from.
type modelType struct {
	sql    string
	values []string
	// unfit is a value that makes the column text, or "".
	unfit string
	// key makes a value of the number that replaces #, and different ones of different numbers. It is "" for a type that
	// serves as no key.
	key string
	// outOfLine says that the column's storage is EXTERNAL, so that a value above 2 kB is not sent unless it changes.
	outOfLine bool
}

const (
	longText  = "repeat(md5('a'), 70)"
	otherLong = "repeat(md5('b'), 90)"
)

var modelTypes = []modelType{
	{sql: "int", values: []string{"0", "1", "-2147483648"}, key: "#"},
	{sql: "bigint", values: []string{"7", "9223372036854775807"}, key: "# * 1000000000000"},
	{sql: "bool", values: []string{"true", "false"}},
	{sql: "real", values: []string{"0.1", "'NaN'", "'-0'", "0"}},
	{sql: "float8", values: []string{"0.3", "'-Infinity'", "'NaN'", "'-0'", "0", "1e-320"}, key: "# / 7.0::float8"},
	{sql: "numeric", values: []string{"1.0", "1.00", "-1e20", "0.000000001"}, unfit: "1e-10", key: "# / 4.0"},
	{sql: "numeric(6, 2)", values: []string{"1", "-9999.99"}, unfit: "'NaN'"},
	{
		sql: "text", values: []string{"''", "'a'", "'A '", "'it''s'", "repeat('語', 90)", "'{SNAPSHOT_ID}'", "'{DATA_PATH}'"},
		key: "'{AUTHOR}' || #",
	},
	{sql: "text", values: []string{"'short'", longText, otherLong}, key: "repeat(md5(#::text), 66)", outOfLine: true},
	{sql: "text", values: []string{longText, otherLong}, key: "repeat('k', # % 2 * 2100) || #", outOfLine: true},
	{sql: "varchar(10)", values: []string{"'v'", "'é'"}, key: "#::text"},
	{sql: "char(3)", values: []string{"'c'", "''"}, key: "#::text"},
	{sql: "bytea", values: []string{`'\x'`, `'\x00ff'`, longText + "::bytea"}, key: "int4send(# * 92)", outOfLine: true},
	{sql: "uuid", values: []string{"md5('a')::uuid", "md5('c')::uuid"}, key: "md5(#::text)::uuid"},
	{sql: "date", values: []string{"'2024-02-29'", "'infinity'", "'12345-01-01'", "'0044-03-15 BC'"}, key: "date '0001-01-05' - #"},
	{sql: "time", values: []string{"'24:00'", "'00:00:00.000001'"}},
	{sql: "timestamp", values: []string{"'1969-12-31 23:59:59.999999'", "'-infinity'"}, unfit: "'294276-01-01'"},
	{sql: "timestamptz", values: []string{"'2024-03-31 02:30+02'", "'0001-01-01 00:00+01'"}, key: "to_timestamp(# / 1000.0)"},
	{sql: "interval", values: []string{"'1 day'", "'24 hours'", "'-1 mon 1 us'"}, key: "# * interval '1 hour'"},
	{sql: "json", values: []string{"'{ }'", "'null'", `'"\ud800"'`}},
	{sql: "jsonb", values: []string{"'1.0'", "'1.00'", "'null'", "to_jsonb(" + longText + ")"}, key: "jsonb_build_array(#)", outOfLine: true},
	{
		sql: "int[]", values: []string{"'{}'", "'{NULL}'", "'{1,2}'", "array_fill(5, '{600}')"}, unfit: "'{{1},{2}}'",
		key: "array[#, null]", outOfLine: true,
	},
	{sql: "text[]", values: []string{`'{"",NULL,"NULL"}'`, "array['{SNAPSHOT_ID}']", "'{a}'"}, unfit: "'[0:0]={a}'"},
	{sql: "float8[]", values: []string{"'{NaN}'", "'{0.1,-0}'"}},
	{sql: "point", values: []string{"'(0,1)'", "'(-0,1)'"}},
	{sql: "mood", values: []string{"enum_first(null::mood)", "enum_last(null::mood)"}},
}

// types returns a new list of those that the history may use.
func (h *historyWriter) types() (types []modelType) {
	for _, t := range modelTypes {
		if h.shape.binary {
			t.unfit = ""
		}
		if !h.shape.binary || t.sql != "point" {
			types = append(types, t)
		}
	}
	return types
}
