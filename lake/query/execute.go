package query

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"strconv"

	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/lake/internal/engine"
)

// Execute runs statements in one lake transaction, with the defaults that Run has. The result is that of the last
// statement if it is a SELECT, held in memory, and otherwise the number of rows that they changed.
func Execute(ctx context.Context, l *lake.Lake, statements string) (rows *Rows, err error) {
	err = l.Store().WithVortex(ctx, func() error {
		rows, err = executeOnce(ctx, l, statements)
		return err
	})
	return rows, err
}

func executeOnce(ctx context.Context, l *lake.Lake, statements string) (*Rows, error) {
	var rows *Rows
	var failed error
	_, err := l.Transact(ctx, "", func(tx *lake.Tx) error {
		tx.Touch(l.DataPath())
		tx.UseAllThreads()
		if rows, failed = executeAll(ctx, tx, statements); failed != nil {
			// The failure's own text is the user's, and may look like a lost race.
			return errors.New("a statement failed")
		}
		return nil
	})
	if failed != nil {
		return nil, explainFile(l, explain(ctx, failed))
	}
	if err != nil {
		return nil, err
	}
	return rows, nil
}

func executeAll(ctx context.Context, tx *lake.Tx, text string) (*Rows, error) {
	conn, done := tx.Conn()
	defer done()
	handle, err := engine.Handle(conn)
	if err != nil {
		return nil, err
	}
	statements, err := parseAll(handle, text)
	for _, s := range statements {
		defer s.close()
	}
	if err != nil {
		return nil, err
	}
	if err := setDefaults(ctx, tx); err != nil {
		return nil, err
	}
	var changed int64
	for i, s := range statements {
		isResult, rows, err := s.run(ctx, i == len(statements)-1)
		if err != nil {
			return nil, err
		}
		if isResult {
			return collect(ctx, conn, s.text)
		}
		changed += rows
	}
	count := sql.NullString{String: strconv.FormatInt(changed, 10), Valid: true}
	return heldRows([]Column{{"rows_changed", "BIGINT"}}, [][]sql.NullString{{count}}), nil
}

// setDefaults comes before the user's statements, which may set others.
func setDefaults(ctx context.Context, tx *lake.Tx) error {
	// A SET that fails would end the transaction, so the schema is looked for first.
	catalog, err := tx.Lake().Catalog(ctx)
	if err != nil {
		return err
	}
	path := lake.Alias + ".main"
	if catalog.HasSchema("public") {
		path = lake.Alias + ".public," + path
	}
	return tx.Exec(ctx, "SET search_path = '"+path+"'", "CALL ducklake_set_commit_message('"+lake.Alias+"', 'lakeferry', 'query')")
}

// collect reads a whole result, so that a slow reader does not hold the catalog's lock.
func collect(ctx context.Context, conn *sql.Conn, query string) (*Rows, error) {
	rows, err := startQuery(ctx, conn, query)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var held [][]sql.NullString
	for rows.Next() {
		held = append(held, slices.Clone(rows.Values()))
	}
	return heldRows(rows.columns, held), rows.Err()
}
