package lake

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/lake/internal/engine"
	"github.com/lakeferry/lakeferry/lake/internal/meta"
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

// Exec implements Session.
func (l *Lake) Exec(ctx context.Context, statements ...string) error {
	return l.engine.Exec(ctx, statements...)
}

// Count implements Session.
func (l *Lake) Count(ctx context.Context, statement string) (n int64, err error) {
	err = l.engine.Persist(ctx, func(engine.Thrift) error {
		n, err = l.engine.Count(ctx, statement)
		return err
	})
	return n, err
}

// Each implements Session.
func (l *Lake) Each(ctx context.Context, query string, dest []any, row func()) error {
	// The driver has the whole result before it yields a row, so a failed attempt has yielded none.
	return l.engine.Persist(ctx, func(engine.Thrift) error {
		return l.store.WithVortex(ctx, func() error { return l.engine.Each(ctx, query, dest, row) })
	})
}

// Exec implements Session. After a CREATE TABLE or an ALTER TABLE here, the files that the transaction adds get no field ids.
func (tx *Tx) Exec(ctx context.Context, statements ...string) error {
	if slices.ContainsFunc(statements, redefining.MatchString) {
		tx.redefined = redefinitions{changed: map[Name]*meta.Definition{}, lost: true}
	}
	for _, statement := range statements {
		var err error
		if defining.MatchString(statement) {
			err = tx.define(ctx, statement)
		} else {
			err = tx.session.Exec(ctx, statement)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Count implements Session.
func (tx *Tx) Count(ctx context.Context, statement string) (int64, error) {
	return tx.session.Count(ctx, statement)
}

// Delete runs a DELETE, and returns the number of its rows. It asks less of the catalog than Count would.
func (tx *Tx) Delete(ctx context.Context, statement string) (int64, error) {
	return tx.session.Change(ctx, statement)
}

// Each implements Session.
func (tx *Tx) Each(ctx context.Context, query string, dest []any, row func()) error {
	return tx.session.Each(ctx, query, dest, row)
}

// Read calls read with a session that sees one snapshot of the lake. It is for small queries, which run on one thread.
// It first waits until no commit of an earlier process can still land.
func (l *Lake) Read(ctx context.Context, read func(s Session) error) error {
	if err := l.catalog.Settle(ctx); err != nil {
		return err
	}
	defer l.engine.Serially(ctx)()
	return l.engine.InTransaction(ctx, func(conn *sql.Conn) error { return read(engine.On(conn)) })
}

// Serially has each statement run on the thread of its caller alone, if it can, until done is called. That is faster for
// many small statements.
func (l *Lake) Serially(ctx context.Context) (done func()) { return l.engine.Serially(ctx) }

// CurrentSnapshot returns the one that a session sees. In a transaction that has read nothing yet, it also fixes it.
func CurrentSnapshot(ctx context.Context, s Session) (int64, error) {
	return s.Count(ctx, "SELECT id::BIGINT FROM ducklake_current_snapshot('"+Alias+"')")
}

// HasTable reports whether a table has exactly this name. It is cheaper than Lake.Catalog.
func HasTable(ctx context.Context, s Session, name Name) (bool, error) {
	n, err := s.Count(ctx, fmt.Sprintf(`
		SELECT count(*) FROM %[1]s.ducklake_table t JOIN %[1]s.ducklake_schema s USING (schema_id)
		WHERE t.end_snapshot IS NULL AND s.end_snapshot IS NULL AND schema_name = %[2]s AND table_name = %[3]s`,
		meta.Schema, duck.Literal(name.Schema), duck.Literal(name.Table)))
	return n > 0, err
}

// SelectAs is a select list for all of a table's columns. value returns "" for NULL.
func SelectAs(t Table, value func(column int) string) string {
	values := make([]string, len(t.Columns))
	for i, c := range t.Columns {
		values[i] = fmt.Sprintf("(%s)::%s AS %s", cmp.Or(value(i), "NULL"), c.Type, duck.Ident(c.Name))
	}
	return "SELECT " + strings.Join(values, ", ")
}

// Conn returns the transaction's connection, for statements that can wait for anything, such as a pipe. Until done is
// called, those who wait for the catalog lock take the use of the CPU or the disk for progress.
func (tx *Tx) Conn() (conn *sql.Conn, done func()) {
	return tx.conn, tx.lake.catalog.Taker().Computing()
}

// TempTable returns a new name for a temporary table, which only this transaction sees.
func (tx *Tx) TempTable(prefix string) string {
	return duck.Ident("temp", "main", tx.lake.engine.UniqueName(prefix))
}

// Vector holds one argument of a function that Define has made, for some rows.
type Vector = engine.Vector

// Define makes f a function in SQL until the lake is closed, and returns its name. It takes any number of BIGINT, DOUBLE,
// VARCHAR and BLOB values and of lists of these, and yields a BIGINT. f is called by many goroutines, also for NULLs.
func (l *Lake) Define(ctx context.Context, f func(arguments []Vector, results []int64)) (name string, err error) {
	return l.engine.Define(ctx, f)
}
