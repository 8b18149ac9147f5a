package lake

import (
	"context"
	"database/sql"
	"errors"
	"regexp"
	"slices"
	"strconv"

	"github.com/lakeferry/lakeferry/lake/internal/engine"

	bindings "github.com/duckdb/duckdb-go-bindings"

	"github.com/lakeferry/lakeferry/fault"
)

// Execute runs statements in one lake transaction, with the defaults that Query has. The result is that of the last
// statement if it is a SELECT, held in memory, and otherwise the number of rows that they changed.
func (l *Lake) Execute(ctx context.Context, statements string) (rows *Rows, err error) {
	err = l.withViews(ctx, func() error {
		rows, err = l.executeOnce(ctx, statements)
		return err
	})
	return rows, err
}

func (l *Lake) executeOnce(ctx context.Context, statements string) (*Rows, error) {
	var rows *Rows
	var failed error
	_, err := l.Transact(ctx, "", func(tx *Tx) error {
		tx.Touch(l.DataPath())
		tx.UseAllThreads()
		if rows, failed = tx.execute(ctx, statements); failed != nil {
			return errors.New("a statement failed") // its own text is the user's, and may look like a lost race
		}
		return nil
	})
	if failed != nil {
		return nil, l.blameUsersFile(queryError(ctx, failed))
	}
	if err != nil {
		return nil, err
	}
	return rows, nil
}

// checkpoint matches the statement that runs DuckLake's own maintenance on every table.
var checkpoint = regexp.MustCompile(`(?is)^(\s|--[^\n]*\n|/\*.*?\*/)*(force\s+)?checkpoint\b`)

func (tx *Tx) execute(ctx context.Context, text string) (*Rows, error) {
	// The user's statements can wait for anything, such as a pipe, so only the use of the CPU or the disk is progress.
	conn, done := tx.Conn()
	defer done()
	handle, err := engine.Handle(conn)
	if err != nil {
		return nil, err
	}
	statements, err := splitStatements(handle, text)
	if err != nil {
		return nil, err
	}
	// A SET that fails would end the transaction, so the schema is looked for first.
	path := Alias + ".main"
	if catalog, err := tx.lake.Catalog(ctx); err != nil {
		return nil, err
	} else if catalog.HasSchema("public") {
		path = Alias + ".public," + path
	}
	err = tx.Exec(ctx, "SET search_path = '"+path+"'", "CALL ducklake_set_commit_message('"+Alias+"', 'lakeferry', 'query')")
	if err != nil {
		return nil, err
	}
	var changed int64
	for i, statement := range statements {
		kind, err := statementType(handle, statement)
		switch {
		case err != nil:
			return nil, err
		case kind == bindings.StatementTypeTransaction:
			return nil, fault.New(fault.Usage, fault.QueryFailed, "the statements are one transaction already").
				WithHint("leave out BEGIN, COMMIT and ROLLBACK")
		case checkpoint.MatchString(statement):
			return nil, fault.New(fault.Usage, fault.QueryFailed, "CHECKPOINT would rewrite the mirrored tables with statistics that hide rows").
				WithHint("use `lakeferry maintain`")
		case kind == bindings.StatementTypeSelect && i == len(statements)-1:
			return collect(ctx, conn, statement)
		}
		result, err := conn.ExecContext(ctx, statement)
		if err != nil {
			return nil, engine.Explain(err)
		}
		n, _ := result.RowsAffected() // the driver's cannot fail
		changed += n
	}
	return heldRows([]ResultColumn{{"rows_changed", "BIGINT"}}, [][]sql.NullString{{{String: strconv.FormatInt(changed, 10), Valid: true}}}), nil
}

// splitStatements cuts at the semicolons that end a statement. DuckDB's parser tells them from those in strings and
// comments: another statement can follow them.
func splitStatements(handle bindings.Connection, text string) ([]string, error) {
	if _, err := countStatements(handle, text); err != nil {
		return nil, err
	}
	var statements []string
	text += "\n;"
	start := 0
	for end := range len(text) {
		if text[end] != ';' {
			continue
		}
		n, err := countStatements(handle, text[start:end])
		if followed, _ := countStatements(handle, text[start:end]+";SELECT 1"); err != nil || followed != n+1 {
			continue
		}
		if n > 0 {
			statements = append(statements, text[start:end])
		}
		start = end + 1
	}
	return statements, nil
}

func countStatements(handle bindings.Connection, text string) (int, error) {
	var extracted bindings.ExtractedStatements
	n := bindings.ExtractStatements(handle, text, &extracted)
	defer bindings.DestroyExtracted(&extracted)
	if message := bindings.ExtractStatementsError(extracted); message != "" {
		return 0, engine.Explain(engine.NewError(message))
	}
	return int(n), nil
}

// statementType is Invalid for a statement that DuckDB turns into several, as it does PIVOT.
func statementType(handle bindings.Connection, statement string) (bindings.StatementType, error) {
	if n, err := countStatements(handle, statement); n != 1 {
		return bindings.StatementTypeInvalid, err
	}
	var prepared bindings.PreparedStatement
	defer bindings.DestroyPrepare(&prepared)
	if bindings.Prepare(handle, statement, &prepared) == bindings.StateError {
		return bindings.StatementTypeInvalid, engine.Explain(engine.NewError(bindings.PrepareError(prepared)))
	}
	return bindings.PreparedStatementType(prepared), nil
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

func heldRows(columns []ResultColumn, held [][]sql.NullString) *Rows {
	return &Rows{columns: columns, values: make([]sql.NullString, len(columns)), next: func(values []sql.NullString) (bool, error) {
		if len(held) == 0 {
			return false, nil
		}
		copy(values, held[0])
		held = held[1:]
		return true, nil
	}}
}
