// Package query runs a user's SQL on a lake, and lists the lake's snapshots. Run only reads, and Execute writes in one
// transaction. Both return values as the text that DuckDB prints.
package query

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/internal/term"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/lake/internal/engine"
)

// Run runs one SELECT, or a statement like it such as DESCRIBE, with the lake as the default catalog and public, if
// there is one, as the default schema. It changes nothing. Rows are produced as they are read.
func Run(ctx context.Context, l *lake.Lake, query string) (*Rows, error) {
	conn, err := l.Engine().Conn(ctx)
	if err != nil {
		return nil, err
	}
	var rows *Rows
	if err = useLake(ctx, conn); err == nil {
		err = l.Store().WithVortex(ctx, func() error { return checkReadsOnly(ctx, conn, query) })
	}
	if err == nil {
		rows, err = startQuery(ctx, conn, query)
	}
	if err != nil {
		engine.Discard(conn)
		return nil, explainFile(l, explain(ctx, err))
	}
	endQuery := rows.close
	rows.close = func() {
		endQuery()
		engine.Discard(conn)
	}
	return rows, nil
}

func useLake(ctx context.Context, conn *sql.Conn) error {
	if engine.On(conn).Exec(ctx, "SET search_path = '"+lake.Alias+".public,"+lake.Alias+".main'") == nil {
		return nil
	}
	return engine.On(conn).Exec(ctx, "USE "+lake.Alias)
}

// writingFunction finds, in a plan, the table functions that have effects or that run SQL which the plan does not show.
var writingFunction = regexp.MustCompile(`"name": "(DUCKLAKE_(?:CLEANUP|DELETE_ORPHANED|EXPIRE|ADD|SET_|COMMIT|FLUSH|COMPACT)\w*|` +
	`\w*CHECKPOINT|\w+_(?:EXECUTE|ATTACH|QUERY)\w*|ENABLE_\w+) ?"`)

// checkReadsOnly closes the gap in a read-only attachment: DuckLake's clean-up functions delete files all the same.
// The plan shows them through views and macros too.
func checkReadsOnly(ctx context.Context, conn *sql.Conn, query string) error {
	var kind, plan string
	if err := conn.QueryRowContext(ctx, "EXPLAIN (FORMAT json) FROM query("+duck.Literal(query)+")").Scan(&kind, &plan); err != nil {
		if engine.Dissect(err).Opens("Invalid Input", "Cannot append to a readonly database") {
			return refuseWriting("the query") // the search for orphans writes while it is planned
		}
		return engine.Explain(err)
	}
	if found := writingFunction.FindStringSubmatch(plan); found != nil {
		return refuseWriting(strings.ToLower(found[1]))
	}
	return nil
}

func refuseWriting(what string) error {
	return fault.New(fault.Usage, fault.QueryFailed, "%s can change the lake or write files", what).
		WithHint("add %s to run it, or use %s", term.Write, term.Maintain)
}

// startQuery passes the text to query() as a value, so a trailing semicolon or comment does no harm.
func startQuery(ctx context.Context, conn *sql.Conn, query string) (*Rows, error) {
	columns, err := describe(ctx, conn, query)
	if err != nil {
		return nil, err
	}
	printed := make([]string, len(columns))
	for i := range columns {
		printed[i] = fmt.Sprintf("#%d::VARCHAR", i+1)
	}
	texts := "SELECT " + strings.Join(printed, ", ") + " FROM query(?)"
	s, err := openStream(ctx, conn, texts, query)
	if err != nil {
		return nil, err
	}
	next := func(values []sql.NullString) (bool, error) {
		more, err := s.next(values)
		// When another thread fails, a stream may hear only that it was interrupted. Without streaming, DuckDB says why.
		if err != nil && ctx.Err() == nil && engine.Dissect(err).Kind == "INTERRUPT" {
			_, cause := conn.ExecContext(ctx, "SELECT max(length(COLUMNS(*))) FROM ("+texts+")", query)
			err = cmp.Or(engine.Explain(cause), err)
		}
		return more, explain(ctx, err)
	}
	return &Rows{columns: columns, values: make([]sql.NullString, len(columns)), next: next, close: s.close}, nil
}

func describe(ctx context.Context, conn *sql.Conn, query string) ([]Column, error) {
	rows, err := conn.QueryContext(ctx, "FROM query(?) LIMIT 0", query)
	if err != nil {
		return nil, engine.Explain(err)
	}
	defer rows.Close()
	types, err := rows.ColumnTypes()
	var columns []Column
	for _, t := range types {
		columns = append(columns, Column{Name: t.Name(), Type: t.DatabaseTypeName()})
	}
	return columns, errors.Join(err, rows.Err())
}

// outsideKinds are the types of the failures that are not the statement's fault.
var outsideKinds = []string{"IO", "HTTP", "Connection", "TransactionContext"}

// explain gives the failure of a user's statement a code and a remedy, unless it has them.
func explain(ctx context.Context, err error) error {
	f := engine.Dissect(err)
	switch {
	case err == nil || fault.CodeOf(err) != "":
		return err
	case ctx.Err() != nil:
		return ctx.Err()
	case slices.Contains(outsideKinds, f.Kind):
		return fault.New(fault.Retry, fault.QueryFailed, "%w", err).
			WithHint("check that the lake and the files that the query names can be reached")
	case f.Opens("Parser", "Expected a single SELECT"):
		return fault.New(fault.Usage, fault.QueryFailed, "the SQL is not one SELECT").
			WithHint("give one SELECT, or add %s to run other statements", term.Write)
	}
	return fault.New(fault.Usage, fault.QueryFailed, "%w", err).WithHint("write DuckDB's SQL; `SHOW ALL TABLES` lists the tables")
}

// explainFile keeps a file that the user's statement names, and may not use, from being taken for one of the lake's.
func explainFile(l *lake.Lake, err error) error {
	f := engine.Dissect(err)
	if fault.CodeOf(err) != fault.LakeUnwritable || f.Kind != "IO" || strings.Contains(f.Core, `"`+strings.TrimSuffix(l.DataPath(), "/")) {
		return err
	}
	return fault.New(fault.Usage, fault.QueryFailed, "%w", errors.Unwrap(err)).
		WithHint("check this user's rights to the file that the query names")
}
