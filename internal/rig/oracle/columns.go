package oracle

import (
	"context"
	"database/sql"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/internal/pg"
)

// column is a source column and its mirror.
type column struct {
	name, sourceType string
	// value is what Postgres must have in the lake's column, of type sourceType.
	value string
	// base is the type of the column's values or elements, under any domains.
	base string
	// delimiter stands between the elements of an array.
	delimiter string
	lakeColumn
}

type lakeColumn struct{ lakeName, lakeType string }

// alwaysFit holds the types that have no unfit value, so that another lake type is a fault.
var alwaysFit = map[string]string{
	"boolean": "BOOLEAN", "smallint": "SMALLINT", "integer": "INTEGER", "bigint": "BIGINT", "real": "FLOAT", "oid": "UINTEGER",
	"double precision": "DOUBLE", "date": "DATE", "time without time zone": "TIME", "uuid": "UUID", "bytea": "BLOB", "text": "VARCHAR",
}

// fitForIceberg holds those that a published table has otherwise.
var fitForIceberg = map[string]string{"oid": "BIGINT", "time without time zone": "VARCHAR"}

func (t Table) fitType(sourceType string) (string, bool) {
	if name, ok := fitForIceberg[sourceType]; ok && t.Published {
		return name, true
	}
	name, ok := alwaysFit[sourceType]
	return name, ok
}

var plainWord = regexp.MustCompile(`^[\pL\pN][\pL\pN_]*$`)

// pairColumns pairs columns by position, leaving out the unchecked ones, and returns the FROM item that reads the source.
func pairColumns(source *pgx.Conn, db *sql.DB, table Table) (columns []column, from string, err error) {
	from = pg.Ident(table.SourceSchema, table.SourceTable)
	rows, _ := source.Query(context.Background(), `
		SELECT a.attname::text, format_type(a.atttypid, -1), t.typdelim::text, c.relkind = 'p', (
			WITH RECURSIVE under (oid, depth) AS (
				SELECT t.oid, 0 UNION ALL
				SELECT greatest(typbasetype, typelem), depth + 1 FROM under JOIN pg_type USING (oid) WHERE typbasetype <> 0 OR typelem <> 0)
			SELECT format_type(oid, NULL) FROM under ORDER BY depth DESC LIMIT 1)
		FROM pg_class c JOIN pg_attribute a ON a.attrelid = c.oid JOIN pg_type t ON t.oid = a.atttypid
		WHERE c.oid = $1::text::regclass AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum`, from)
	var c column
	var partitioned bool
	_, err = pgx.ForEachRow(rows, []any{&c.name, &c.sourceType, &c.delimiter, &partitioned, &c.base}, func() error {
		c.value = pg.Ident(c.name)
		if !slices.Contains(table.Omitted, c.name) {
			columns = append(columns, c)
		}
		return nil
	})
	if err != nil {
		return nil, "", err
	}
	if !partitioned {
		from = "ONLY " + from
	}
	mirrored, err := lakeColumns(db, table)
	if err != nil {
		return nil, "", err
	}
	if len(mirrored) < len(columns) {
		return nil, "", fmt.Errorf("the source has %d columns, and the lake has %.300s", len(columns), fmt.Sprint(mirrored))
	}
	spellings := map[string]int{}
	for _, c := range columns {
		spellings[strings.ToLower(c.name)]++
	}
	for i := range columns {
		c := &columns[i]
		c.lakeColumn = mirrored[i]
		if want, ok := table.fitType(c.sourceType); ok && c.lakeType != want {
			return nil, "", fmt.Errorf("column %q is %s at the source and %s in the lake", c.name, c.sourceType, c.lakeType)
		}
		// A twin keeps its suffix when the other twin has gone.
		suffixed := strings.HasPrefix(c.lakeName, c.name+"_")
		if c.lakeName != c.name && !suffixed && plainWord.MatchString(c.name) && spellings[strings.ToLower(c.name)] == 1 {
			return nil, "", fmt.Errorf("column %q is called %q in the lake", c.name, c.lakeName)
		}
	}
	columns, err = pairQuantities(columns, mirrored[len(columns):], table.Unchecked)
	if err != nil {
		return nil, "", err
	}
	return slices.DeleteFunc(columns, func(c column) bool { return slices.Contains(table.Unchecked, c.name) }), from, nil
}

func (t Table) mirror() string { return duck.Ident("lake", t.LakeSchema, t.LakeTable) }

func lakeColumns(db *sql.DB, table Table) ([]lakeColumn, error) {
	rows, err := Rows(db, "SELECT column_name, column_type FROM (DESCRIBE "+table.mirror()+")")
	columns := make([]lakeColumn, len(rows))
	for i, row := range rows {
		columns[i] = lakeColumn{lakeName: row[0].String, lakeType: row[1].String}
	}
	return columns, err
}
