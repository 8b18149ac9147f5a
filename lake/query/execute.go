package query

import (
	"context"
	"database/sql"
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"

	bindings "github.com/duckdb/duckdb-go-bindings"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/term"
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

func executeOnce(ctx context.Context, l *lake.Lake, statements string) (rows *Rows, err error) {
	var failed error
	_, err = l.Transact(ctx, "", func(tx *lake.Tx) error {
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

// statement is one of the user's statements as DuckDB has parsed it.
//
// DuckDB does not give a statement's text back, and that is needed twice: a SELECT is wrapped so that DuckDB prints its
// values, and a parsed CHECKPOINT looks like any other CALL. So the text is cut up before it is parsed.
type statement struct {
	conn bindings.Connection
	text string
	// steps holds count statements of DuckDB's. A PIVOT has several, and a comment has none.
	steps bindings.ExtractedStatements
	count bindings.IdxT
}

// parseAll returns the statements that it has parsed, also with an error. They must be closed.
func parseAll(conn bindings.Connection, text string) (statements []*statement, err error) {
	for _, part := range cutAtSemicolons(text) {
		s := &statement{conn: conn, text: part}
		s.count = bindings.ExtractStatements(conn, part, &s.steps)
		if message := bindings.ExtractStatementsError(s.steps); message != "" {
			return append(statements, s), engine.Explain(engine.NewError(message))
		}
		if s.count == 0 {
			s.close()
			continue
		}
		statements = append(statements, s)
	}
	return statements, nil
}

func (s *statement) close() { bindings.DestroyExtracted(&s.steps) }

// checkpoint matches the statement that runs DuckLake's own maintenance on every table.
var checkpoint = regexp.MustCompile(`(?is)^(\s|--[^\n]*\n|/\*.*?\*/)*(force\s+)?checkpoint\b`)

// run returns the number of rows that the statement has changed. If it is the last one and a plain SELECT, run leaves it
// to the caller, whose result it is.
func (s *statement) run(ctx context.Context, last bool) (isResult bool, changed int64, err error) {
	if checkpoint.MatchString(s.text) {
		return false, 0, fault.New(fault.Usage, fault.QueryFailed, "CHECKPOINT would rewrite the mirrored tables with statistics that hide rows").
			WithHint("use %s", term.Maintain)
	}
	defer engine.InterruptOnCancel(ctx, s.conn)()
	for step := range s.count {
		if err := ctx.Err(); err != nil {
			return false, 0, err
		}
		if isResult, changed, err = s.runStep(step, last && s.count == 1); err != nil {
			return false, 0, engine.Explain(err)
		}
	}
	return isResult, changed, nil
}

func (s *statement) runStep(step bindings.IdxT, mayBeResult bool) (isResult bool, changed int64, err error) {
	var prepared bindings.PreparedStatement
	defer bindings.DestroyPrepare(&prepared)
	if bindings.PrepareExtractedStatement(s.conn, s.steps, step, &prepared) == bindings.StateError {
		return false, 0, engine.NewError(bindings.PrepareError(prepared))
	}
	switch kind := bindings.PreparedStatementType(prepared); {
	case kind == bindings.StatementTypeTransaction:
		return false, 0, fault.New(fault.Usage, fault.QueryFailed, "the statements are one transaction already").
			WithHint("leave out BEGIN, COMMIT and ROLLBACK")
	case kind == bindings.StatementTypeSelect && mayBeResult:
		return true, 0, nil
	}
	var result bindings.Result
	defer bindings.DestroyResult(&result)
	if bindings.ExecutePrepared(prepared, &result) == bindings.StateError {
		return false, 0, engine.NewError(bindings.ResultError(&result))
	}
	return false, int64(bindings.RowsChanged(&result)), nil
}

// token matches a semicolon, and all that can hide one or start to.
var token = regexp.MustCompile(`(?s)` + strings.Join([]string{
	`;`, `--[^\n\r]*`, `/\*`, `'[^']*'`, `"[^"]*"`,
	`[eE]'(?:[^'\\]|\\.|''|'[ \t\f]*[\n\r]\s*')*'`, // A string with escapes can go on in the next line.
	`\$(?:[A-Za-z_[:^ascii:]][\w[:^ascii:]]*)?\$`,  // A string between dollars starts with its tag.
	`[A-Za-z_[:^ascii:]][\w$[:^ascii:]]*`,          // An E or a dollar within a name starts no string.
}, "|"))

// cutAtSemicolons cuts SQL after the semicolons that are in no string, name or comment.
func cutAtSemicolons(text string) (parts []string) {
	start := 0
	for at := 0; ; {
		match := token.FindStringIndex(text[at:])
		if match == nil {
			return append(parts, text[start:])
		}
		found := text[at+match[0] : at+match[1]]
		at += match[1]
		switch {
		case found == ";":
			parts = append(parts, text[start:at])
			start = at
		case found[0] == '$':
			_, rest, _ := strings.Cut(text[at:], found)
			at = len(text) - len(rest)
		case found == "/*":
			at = len(text) - len(afterComment(text[at:]))
		}
	}
}

// afterComment returns what follows a block comment that has begun. Such comments nest.
func afterComment(text string) string {
	for depth := 1; depth > 0 && text != ""; {
		switch {
		case strings.HasPrefix(text, "/*"):
			depth++
			text = text[2:]
		case strings.HasPrefix(text, "*/"):
			depth--
			text = text[2:]
		default:
			text = text[1:]
		}
	}
	return text
}
