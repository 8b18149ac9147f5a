package lake

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/lakeferry/lakeferry/lake/internal/engine"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/duck"
)

// ResultColumn describes a column of a query's result.
type ResultColumn struct {
	Name string `json:"name"`
	// Type is a DuckDB type.
	Type string `json:"type"`
}

// Rows is a query's result. It must be closed.
type Rows struct {
	columns []ResultColumn
	values  []sql.NullString
	next    func(values []sql.NullString) (bool, error)
	close   func()
	ended   bool
	err     error
}

// Query runs one SELECT, or a statement like it such as DESCRIBE, with the lake as the default catalog and public, if
// there is one, as the default schema. It changes nothing. Rows are produced as they are read.
func (l *Lake) Query(ctx context.Context, query string) (*Rows, error) {
	conn, err := l.engine.Conn(ctx)
	if err != nil {
		return nil, err
	}
	var rows *Rows
	if err = useLake(ctx, conn); err == nil {
		err = l.withViews(ctx, func() error { return checkReadsOnly(ctx, conn, query) })
	}
	if err == nil {
		rows, err = startQuery(ctx, conn, query)
	}
	if err != nil {
		engine.Discard(conn)
		return nil, l.blameUsersFile(queryError(ctx, err))
	}
	endQuery := rows.close
	rows.close = func() {
		endQuery()
		engine.Discard(conn)
	}
	return rows, nil
}

// outsideKinds are the types of the failures that are not the statement's fault.
var outsideKinds = []string{"IO", "HTTP", "Connection", "TransactionContext"}

func queryError(ctx context.Context, err error) error {
	_, known := errors.AsType[*fault.Error](err)
	f := engine.Dissect(err)
	switch {
	case err == nil || known:
		return err
	case ctx.Err() != nil:
		return ctx.Err()
	case slices.Contains(outsideKinds, f.Kind):
		return fault.New(fault.Retry, fault.QueryFailed, "%w", err).WithHint("check that the lake and the files that the query names can be reached")
	case f.Opens("Parser", "Expected a single SELECT"):
		return fault.New(fault.Usage, fault.QueryFailed, "the SQL is not one SELECT").WithHint("give one SELECT, or add --write to run other statements")
	}
	return fault.New(fault.Usage, fault.QueryFailed, "%w", err).WithHint("write DuckDB's SQL; `SHOW ALL TABLES` lists the tables")
}

// blameUsersFile keeps a file that the user's statement names, and may not use, from being blamed on the lake.
func (l *Lake) blameUsersFile(err error) error {
	f := engine.Dissect(err)
	if fault.CodeOf(err) != fault.LakeUnwritable || f.Kind != "IO" || strings.Contains(f.Core, `"`+strings.TrimSuffix(l.DataPath(), "/")) {
		return err
	}
	return fault.New(fault.Usage, fault.QueryFailed, "%w", errors.Unwrap(err)).WithHint("check this user's rights to the file that the query names")
}

func useLake(ctx context.Context, conn *sql.Conn) error {
	if engine.On(conn).Exec(ctx, "SET search_path = '"+Alias+".public,"+Alias+".main'") == nil {
		return nil
	}
	return engine.On(conn).Exec(ctx, "USE "+Alias)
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
		WithHint("add --write to run it, or use `lakeferry maintain`")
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
		return more, queryError(ctx, err)
	}
	return &Rows{columns: columns, values: make([]sql.NullString, len(columns)), next: next, close: s.close}, nil
}

func describe(ctx context.Context, conn *sql.Conn, query string) ([]ResultColumn, error) {
	rows, err := conn.QueryContext(ctx, "FROM query(?) LIMIT 0", query)
	if err != nil {
		return nil, engine.Explain(err)
	}
	defer rows.Close()
	types, err := rows.ColumnTypes()
	var columns []ResultColumn
	for _, t := range types {
		columns = append(columns, ResultColumn{Name: t.Name(), Type: t.DatabaseTypeName()})
	}
	return columns, errors.Join(err, rows.Err())
}

// Columns describes the result.
func (r *Rows) Columns() []ResultColumn { return r.columns }

// Next moves to the next row, and reports whether there is one.
func (r *Rows) Next() bool {
	if !r.ended {
		var more bool
		more, r.err = r.next(r.values)
		r.ended = !more
	}
	return !r.ended
}

// Values returns the current row as DuckDB prints it. It is valid until Next is called.
func (r *Rows) Values() []sql.NullString { return r.values }

// Err returns the error that ended the result early, if any.
func (r *Rows) Err() error { return r.err }

// Close frees the result.
func (r *Rows) Close() error {
	if r.close != nil {
		r.close()
	}
	r.close, r.ended = nil, true
	return nil
}
