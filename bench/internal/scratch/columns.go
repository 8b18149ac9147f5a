package scratch

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/lakeferry/lakeferry/internal/pg"
)

// Table is one of a schema's tables.
type Table struct {
	OID     uint32
	Name    string
	Columns []Column
}

// Column is one of a table's columns.
type Column struct {
	Name string
	// Type is Postgres's name for it. DuckDB knows all those of the workloads, except jsonb.
	Type string
	// Textual is set if a lake has no such type. Type is then text.
	Textual bool
	// Vector is set for pgvector's type. Type is then real[].
	Vector   bool
	TypeOID  uint32
	Modifier int32
}

// Describe returns a schema's tables, in order.
func Describe(ctx context.Context, conn *pgx.Conn, schema string) ([]Table, error) {
	rows, _ := conn.Query(ctx, `
		SELECT c.oid, relname, json_agg(json_build_object('Name', attname, 'Textual', textual, 'TypeOID', t.oid::bigint, 'Modifier', atttypmod,
			'Vector', vector, 'Type', CASE WHEN textual THEN 'text' WHEN vector THEN 'real[]' ELSE format_type(atttypid, atttypmod) END) ORDER BY attnum)
		FROM pg_class c JOIN pg_attribute ON attrelid = c.oid AND attnum > 0 AND NOT attisdropped JOIN pg_type t ON t.oid = atttypid,
			LATERAL (SELECT typtype = 'e' OR typname = 'tsvector', typname = 'vector') kind (textual, vector)
		WHERE relkind = 'r' AND relnamespace = $1::text::regnamespace GROUP BY 1, 2 ORDER BY 2`, schema)
	tables, err := pgx.CollectRows(rows, pgx.RowToStructByPos[Table])
	return tables, pg.Explain(err, "list the scratch tables")
}
