package baseline

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"math/big"
	"strings"

	"github.com/duckdb/duckdb-go/v2"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/lakeferry/lakeferry/bench/internal/engine"
	"github.com/lakeferry/lakeferry/bench/internal/scratch"
	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/internal/pg"
)

// appendRows copies the usual way for a Go program: pgx scans each row, and DuckDB's appender takes it.
func appendRows(ctx context.Context, job Job) (outcome Outcome, err error) {
	err = job.fill(ctx, func(conn *pgx.Conn, db *engine.Engine) error {
		tables, err := scratch.Tables(ctx, conn, job.Schema)
		if err != nil {
			return err
		}
		// Documents stay text, which spares this baseline parsing and printing them.
		conn.TypeMap().RegisterType(&pgtype.Type{Name: "jsonb", OID: pgtype.JSONBOID, Codec: &pgtype.TextFormatOnlyCodec{Codec: pgtype.TextCodec{}}})
		if err := db.Exec(ctx, "BEGIN", "CREATE SCHEMA "+duck.Ident("lake", job.Schema)); err != nil {
			return err
		}
		for _, table := range tables {
			if err := createLike(ctx, conn, db, job.Schema, table); err != nil {
				return err
			}
			err := db.Raw(func(session any) error {
				appender, err := duckdb.NewAppender(session.(driver.Conn), "lake", job.Schema, table)
				if err != nil {
					return err
				}
				rows, err := appendTable(ctx, conn, pg.Ident(job.Schema, table), appender)
				outcome.Rows += rows
				return errors.Join(err, appender.Close())
			})
			if err != nil {
				return err
			}
		}
		return db.Exec(ctx, "COMMIT")
	})
	return outcome, err
}

// createLike relies on DuckDB knowing the workloads' types by their Postgres names, except jsonb.
func createLike(ctx context.Context, conn *pgx.Conn, db *engine.Engine, schema, table string) error {
	var columns []string
	var name, sqlType string
	rows, _ := conn.Query(ctx, `
		SELECT attname, replace(format_type(atttypid, atttypmod), 'jsonb', 'text') FROM pg_attribute
		WHERE attrelid = $1::text::regclass AND attnum > 0 ORDER BY attnum`, pg.Ident(schema, table))
	_, err := pgx.ForEachRow(rows, []any{&name, &sqlType}, func() error {
		columns = append(columns, duck.Ident(name)+" "+sqlType)
		return nil
	})
	if err != nil {
		return err
	}
	return db.Exec(ctx, fmt.Sprintf("CREATE TABLE %s (%s)", duck.Ident("lake", schema, table), strings.Join(columns, ", ")))
}

func appendTable(ctx context.Context, conn *pgx.Conn, table string, appender *duckdb.Appender) (int64, error) {
	rows, err := conn.Query(ctx, "TABLE "+table)
	if err != nil {
		return 0, err
	}
	defer rows.Close()
	fields := rows.FieldDescriptions()
	row := make([]driver.Value, len(fields))
	for rows.Next() {
		values, err := rows.Values()
		if err != nil {
			return 0, err
		}
		for i, value := range values {
			switch value := value.(type) {
			case pgtype.Numeric:
				row[i] = decimal(value, fields[i].TypeModifier)
			case [16]byte:
				row[i] = duckdb.UUID(value)
			default:
				row[i] = value
			}
		}
		if err := appender.AppendRow(row...); err != nil {
			return 0, err
		}
	}
	return rows.CommandTag().RowsAffected(), rows.Err()
}

// decimal brings a number to its column's scale, which the type modifier holds together with the precision.
func decimal(number pgtype.Numeric, modifier int32) duckdb.Decimal {
	precision := (modifier - 4) >> 16
	scale := (modifier - 4) & 0xffff
	for range number.Exp + scale {
		number.Int = new(big.Int).Mul(number.Int, big.NewInt(10))
	}
	return duckdb.Decimal{Width: uint8(precision), Scale: uint8(scale), Value: number.Int}
}
