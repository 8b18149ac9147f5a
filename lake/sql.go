package lake

import (
	"context"
	"fmt"
	"strings"

	"github.com/lakeferry/lakeferry/internal/duck"
)

// Session runs DuckDB's SQL with the lake attached under the name Alias. A Lake commits each statement by itself, and
// should be used to read and for scratch tables only. A Tx runs the statements in its transaction.
type Session interface {
	// Exec runs statements in order, up to the first that fails.
	Exec(ctx context.Context, statements ...string) error
	// Count runs a statement whose result is one number, as those of DELETE, INSERT and COPY are.
	Count(ctx context.Context, statement string) (int64, error)
	// Each runs a query and calls row after it has scanned each result row into dest.
	Each(ctx context.Context, query string, dest []any, row func()) error
}

// statements is the Session of a pool or of one connection.
type statements struct{ on session }

func (s statements) Exec(ctx context.Context, list ...string) error { return exec(ctx, s.on, list...) }

func (s statements) Count(ctx context.Context, statement string) (int64, error) {
	return count(ctx, s.on, statement)
}

func (s statements) Each(ctx context.Context, query string, dest []any, row func()) error {
	return each(ctx, s.on, query, dest, row)
}

// Exec implements Session.
func (l *Lake) Exec(ctx context.Context, statements ...string) error {
	return exec(ctx, l.db, statements...)
}

// Count implements Session.
func (l *Lake) Count(ctx context.Context, statement string) (int64, error) {
	return count(ctx, l.db, statement)
}

// Each implements Session.
func (l *Lake) Each(ctx context.Context, query string, dest []any, row func()) error {
	return l.withViews(ctx, func() error { return each(ctx, l.db, query, dest, row) })
}

// SplitByFile returns conditions that together cover the rows of from, which has the form "FROM table t WHERE condition".
// Each covers whole files, and no more rows than one DELETE should take unless one file has more. has is the table's Has.
func (l *Lake) SplitByFile(ctx context.Context, has func(column string) bool, from string) ([]string, error) {
	return splitByFile(ctx, l.db, has, from, l.deletableRows())
}

// Exec implements Session.
func (tx *Tx) Exec(ctx context.Context, statements ...string) error {
	return exec(ctx, tx.conn, statements...)
}

// Count implements Session.
func (tx *Tx) Count(ctx context.Context, statement string) (int64, error) {
	return count(ctx, tx.conn, statement)
}

// Each implements Session.
func (tx *Tx) Each(ctx context.Context, query string, dest []any, row func()) error {
	return each(ctx, tx.conn, query, dest, row)
}

// SplitByFile returns conditions that together cover the rows of from, which has the form "FROM table t WHERE condition".
// Each covers whole files, and no more rows than one DELETE should take unless one file has more. has is the table's Has.
func (tx *Tx) SplitByFile(ctx context.Context, has func(column string) bool, from string) ([]string, error) {
	return splitByFile(ctx, tx.conn, has, from, tx.lake.deletableRows())
}

// WriteQuery writes the result of a query, whose columns are named like the table's, to new files in the table's folder.
func (l *Lake) WriteQuery(ctx context.Context, t Table, query string) ([]File, error) {
	return l.writeRows(ctx, l.db, t, query)
}

// WriteQuery is Lake.WriteQuery for a query that sees the transaction's changes. The files are removed if it is rolled back.
func (tx *Tx) WriteQuery(ctx context.Context, t Table, query string) ([]File, error) {
	files, err := tx.lake.writeRows(ctx, tx.conn, t, query)
	tx.written = append(tx.written, files...)
	return files, err
}

// Read calls read with a session that sees one snapshot of the lake. It is for small queries, which run on one thread.
// It first waits until no commit of an earlier process can still land.
func (l *Lake) Read(ctx context.Context, read func(s Session) error) error {
	if err := l.settle(ctx); err != nil {
		return err
	}
	defer l.serially(ctx)()
	conn, err := l.db.Conn(ctx)
	if err != nil {
		return err
	}
	defer discardConn(conn)
	if err := exec(ctx, conn, "BEGIN"); err != nil {
		return err
	}
	return read(statements{conn})
}

// HasTable reports whether a table has exactly this name. It is cheaper than Lake.Catalog.
func HasTable(ctx context.Context, s Session, name Name) (bool, error) {
	n, err := s.Count(ctx, fmt.Sprintf(`
		SELECT count(*) FROM %[1]s.ducklake_table t JOIN %[1]s.ducklake_schema s USING (schema_id)
		WHERE t.end_snapshot IS NULL AND s.end_snapshot IS NULL AND schema_name = %[2]s AND table_name = %[3]s`,
		metadata, duck.Literal(name.Schema), duck.Literal(name.Table)))
	return n > 0, err
}

// SelectAs is a select list for all of a table's columns. value returns "" for NULL.
func SelectAs(t Table, value func(column int) string) string {
	values := make([]string, len(t.Columns))
	for i, c := range t.Columns {
		v := value(i)
		if v == "" {
			v = "NULL"
		}
		values[i] = fmt.Sprintf("(%s)::%s AS %s", v, c.Type, duck.Ident(c.Name))
	}
	return "SELECT " + strings.Join(values, ", ")
}

// Ref returns the expression for a column, in a statement that gives the table the alias t.
func (t Table) Ref(column int) string { return "t." + duck.Ident(t.Columns[column].Name) }
