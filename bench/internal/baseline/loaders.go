package baseline

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"math/big"
	"strings"
	"time"

	"github.com/duckdb/duckdb-go/v2"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/lakeferry/lakeferry/bench/internal/engine"
	"github.com/lakeferry/lakeferry/bench/internal/scratch"
	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/internal/pgoutput"
)

// copyTables copies every table of a schema in one lake transaction. copyTable returns the number of rows.
func copyTables(ctx context.Context, schema string, conn *pgx.Conn, db *engine.Engine,
	copyTable func(scratch.Table) (int64, error),
) (Outcome, error) {
	tables, err := scratch.Describe(ctx, conn, schema)
	if err != nil {
		return Outcome{}, err
	}
	if err := db.Exec(ctx, "BEGIN", "CREATE SCHEMA "+duck.Ident("lake", schema)); err != nil {
		return Outcome{}, err
	}
	var outcome Outcome
	for _, table := range tables {
		rows, err := copyTable(table)
		if err != nil {
			return Outcome{}, err
		}
		outcome.Rows += rows
	}
	return outcome, db.Exec(ctx, "COMMIT")
}

// createTableAs copies with DuckDB's postgres extension.
func createTableAs(ctx context.Context, job Job, conn *pgx.Conn, db *engine.Engine) (Outcome, error) {
	if err := db.AttachSource(ctx, job.source); err != nil {
		return Outcome{}, err
	}
	return copyTables(ctx, job.Schema, conn, db, func(table scratch.Table) (rows int64, err error) {
		var values []string
		for _, column := range table.Columns {
			value := duck.Ident(column.Name)
			if column.Textual || column.Vector {
				value += "::" + column.Type + " AS " + value
			}
			values = append(values, value)
		}
		name := duck.Ident(job.Schema, table.Name)
		query := fmt.Sprintf("CREATE TABLE lake.%s AS SELECT %s FROM source.%[1]s", name, strings.Join(values, ", "))
		err = db.QueryRowContext(ctx, query).Scan(&rows)
		return rows, err
	})
}

// appendRows copies the usual way for a Go program: pgx scans each row, and DuckDB's appender takes it.
func appendRows(ctx context.Context, job Job, conn *pgx.Conn, db *engine.Engine) (Outcome, error) {
	// Documents stay text, which spares this baseline parsing and printing them.
	conn.TypeMap().RegisterType(&pgtype.Type{Name: "jsonb", OID: pgtype.JSONBOID, Codec: &pgtype.TextFormatOnlyCodec{Codec: pgtype.TextCodec{}}})
	return copyTables(ctx, job.Schema, conn, db, func(table scratch.Table) (rows int64, err error) {
		if err := createLike(ctx, db, job.Schema, table); err != nil {
			return 0, err
		}
		err = db.Raw(func(session any) error {
			appender, err := duckdb.NewAppender(session.(driver.Conn), "lake", job.Schema, table.Name)
			if err != nil {
				return err
			}
			rows, err = appendTable(ctx, conn, pg.Ident(job.Schema, table.Name), appender)
			return errors.Join(err, appender.Close())
		})
		return rows, err
	})
}

func createLike(ctx context.Context, db *engine.Engine, schema string, table scratch.Table) error {
	var columns []string
	for _, column := range table.Columns {
		columns = append(columns, duck.Ident(column.Name)+" "+strings.ReplaceAll(column.Type, "jsonb", "text"))
	}
	return db.Exec(ctx, fmt.Sprintf("CREATE TABLE %s (%s)", duck.Ident("lake", schema, table.Name), strings.Join(columns, ", ")))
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

// applyStatements runs one statement on the lake for each change up to job.Until, and commits as the source did.
func applyStatements(ctx context.Context, job Job, conn *pgx.Conn, db *engine.Engine) (Outcome, error) {
	rows, _ := conn.Query(ctx, `
		SELECT data FROM pg_logical_slot_peek_binary_changes($1::text::name, '0/0'::pg_lsn + $2::bigint, NULL,
			'proto_version', '1', 'publication_names', $3)`, job.Slot, job.Until, job.Publication)
	messages, err := pgx.CollectRows(rows, pgx.RowTo[[]byte])
	if err != nil {
		return Outcome{}, err
	}
	start := time.Now()
	changes, err := apply(ctx, db, messages)
	return Outcome{Rows: changes, Seconds: time.Since(start).Seconds()}, err
}

func apply(ctx context.Context, db *engine.Engine, messages [][]byte) (changes int64, err error) {
	relations := map[uint32]*pgoutput.Relation{}
	var m pgoutput.Message
	for _, data := range messages {
		if err := pgoutput.Parse(data, &m); err != nil {
			return 0, err
		}
		switch m.Kind {
		case pgoutput.KindRelation:
			relations[m.RelationID] = m.Relation
		case pgoutput.KindBegin:
			err = db.Exec(ctx, "BEGIN")
		case pgoutput.KindCommit:
			err = db.Exec(ctx, "COMMIT")
		case pgoutput.KindInsert, pgoutput.KindUpdate, pgoutput.KindDelete:
			err = db.Exec(ctx, statement(relations[m.RelationID], &m))
			changes++
		}
		if err != nil {
			return 0, err
		}
	}
	return changes, nil
}

// statement covers what the workloads do: they change no key, and leave no value unsent.
func statement(relation *pgoutput.Relation, m *pgoutput.Message) string {
	tuple := m.New
	if m.Kind == pgoutput.KindDelete {
		tuple = m.Old
	}
	var values, keys, others []string
	for _, column := range relation.Columns {
		var cell pgoutput.Cell
		cell, tuple = tuple.Next()
		value := "NULL"
		if cell.Tag() == pgoutput.TagText {
			value = duck.Literal(string(cell.Value()))
		}
		values = append(values, value)
		if pair := duck.Ident(column.Name) + " = " + value; column.Key {
			keys = append(keys, pair)
		} else {
			others = append(others, pair)
		}
	}
	table := duck.Ident("lake", relation.Schema, relation.Name)
	where := strings.Join(keys, " AND ")
	switch m.Kind {
	case pgoutput.KindInsert:
		return fmt.Sprintf("INSERT INTO %s VALUES (%s)", table, strings.Join(values, ", "))
	case pgoutput.KindUpdate:
		return fmt.Sprintf("UPDATE %s SET %s WHERE %s", table, strings.Join(others, ", "), where)
	}
	return fmt.Sprintf("DELETE FROM %s WHERE %s", table, where)
}
