package baseline

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/lakeferry/lakeferry/bench/internal/engine"
	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/internal/pgoutput"
)

// applyStatements runs one statement on the lake for each change up to job.Until, and commits as the source did.
func applyStatements(ctx context.Context, job Job) (outcome Outcome, err error) {
	err = job.fill(ctx, func(conn *pgx.Conn, db *engine.Engine) error {
		rows, _ := conn.Query(ctx, `
			SELECT data FROM pg_logical_slot_peek_binary_changes($1::text::name, '0/0'::pg_lsn + $2::bigint, NULL,
				'proto_version', '1', 'publication_names', $1)`, job.Bookmark, job.Until)
		messages, err := pgx.CollectRows(rows, pgx.RowTo[[]byte])
		if err != nil {
			return err
		}
		start := time.Now()
		outcome.Rows, err = apply(ctx, db, messages)
		outcome.Seconds = time.Since(start).Seconds()
		return err
	})
	return outcome, err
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
