package pgcatalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/pg"
)

// Catalog is the place of one lake's tables in Postgres. Its methods are safe for concurrent use.
type Catalog struct {
	address *Address
	schema  string
	stall   time.Duration
	// idle holds a session that nobody uses. Whoever finds none opens another, so no caller waits for one that the
	// lock has taken, and the holder of the lock may call every method.
	idle chan *pgconn.PgConn
}

// New does not connect. stall is how long the server may take over any reply.
func New(address *Address, schema string, stall time.Duration) *Catalog {
	return &Catalog{address: address, schema: cmp.Or(schema, "public"), stall: stall, idle: make(chan *pgconn.PgConn, 1)}
}

// Schema returns the schema of DuckLake's tables.
func (c *Catalog) Schema() string { return c.schema }

// Close ends the idle session. No other may be in use.
func (c *Catalog) Close() {
	if conn := c.takeIdle(); conn != nil {
		hangUp(conn)
	}
}

func (c *Catalog) takeIdle() *pgconn.PgConn {
	select {
	case conn := <-c.idle:
		return conn
	default:
		return nil
	}
}

// borrow takes a session, and runs its first statements. Unless there is an error, the caller must give the session
// back or hang up.
func (c *Catalog) borrow(ctx context.Context, sql string) (*pgconn.PgConn, [][][]byte, error) {
	if conn := c.takeIdle(); conn != nil {
		began := time.Now()
		rows, err := c.run(ctx, conn, sql)
		if err == nil {
			return conn, rows, nil
		}
		// A session that was ended while it was idle says nothing about the server.
		endedIdle := conn.IsClosed() && time.Since(began) < c.stall && ctx.Err() == nil
		hangUp(conn)
		if !endedIdle {
			return nil, nil, err
		}
	}
	conn, err := c.connect(ctx, c.address.config.Database)
	if err != nil {
		return nil, nil, err
	}
	rows, err := c.run(ctx, conn, sql)
	if err != nil {
		hangUp(conn)
		return nil, nil, err
	}
	return conn, rows, nil
}

func (c *Catalog) giveBack(conn *pgconn.PgConn) {
	select {
	case c.idle <- conn:
	default:
		hangUp(conn)
	}
}

func (c *Catalog) query(ctx context.Context, sql string) ([][][]byte, error) {
	conn, rows, err := c.borrow(ctx, sql)
	if err == nil {
		c.giveBack(conn)
	}
	return rows, err
}

// Look returns what can be learned without DuckDB, and changes nothing. database is nil if the database is missing, and
// dataPath is empty if there is no lake.
func (c *Catalog) Look(ctx context.Context) (database *Identity, dataPath string, err error) {
	rows, err := c.query(ctx, identify)
	if pg.Code(err) == noDatabase {
		return nil, "", nil
	} else if err != nil {
		return nil, "", err
	}
	database = identityOf(rows[0])
	rows, err = c.query(ctx, fmt.Sprintf("SELECT FROM pg_tables WHERE schemaname = %s AND tablename = 'ducklake_metadata'", pg.Literal(c.schema)))
	if err != nil || len(rows) == 0 {
		return database, "", err
	}
	rows, err = c.query(ctx, "SELECT value FROM "+pg.Ident(c.schema, "ducklake_metadata")+" WHERE key = 'data_path'")
	if len(rows) > 0 {
		dataPath = string(rows[0][0])
	}
	return database, dataPath, err
}

// onServer runs a statement in one of the databases that every server has.
func (c *Catalog) onServer(ctx context.Context, sql string) ([][][]byte, error) {
	conn, err := c.connect(ctx, "postgres")
	if pg.Code(err) == noDatabase {
		conn, err = c.connect(ctx, "template1")
	}
	if err != nil {
		return nil, err
	}
	defer hangUp(conn)
	return c.run(ctx, conn, sql)
}

// CreateDatabase makes the catalog's database, unless another process has just done so.
func (c *Catalog) CreateDatabase(ctx context.Context) error {
	// Statistics hold any text, and are compared byte by byte.
	create := "CREATE DATABASE " + pg.Ident(c.address.config.Database) + " TEMPLATE template0 ENCODING 'UTF8' LC_COLLATE 'C' LC_CTYPE 'C'"
	_, err := c.onServer(ctx, create)
	if code := pg.Code(err); code == "42P04" || code == "23505" {
		return nil
	}
	if failure, ok := errors.AsType[*fault.Error](err); ok && failure.Exit != fault.Retry {
		return fault.New(fault.Act, fault.LakeUnwritable, "the catalog's database is missing, and cannot be made: %w", err).
			WithHint("check its name, or have an administrator run: CREATE DATABASE %s OWNER %s",
				pg.Show(c.address.config.Database), pg.Show(c.address.config.User))
	}
	return err
}

// CreateSchema makes the catalog's schema if it is missing. The caller must hold the catalog lock.
func (c *Catalog) CreateSchema(ctx context.Context) error {
	conn, err := c.connect(ctx, c.address.config.Database)
	if err != nil {
		return err
	}
	defer hangUp(conn)
	// IF NOT EXISTS would demand the right to make one even if it does.
	rows, err := c.run(ctx, conn, "SELECT FROM pg_namespace WHERE nspname = "+pg.Literal(c.schema))
	if err == nil && len(rows) == 0 {
		_, err = c.run(ctx, conn, "CREATE SCHEMA "+pg.Ident(c.schema))
	}
	return err
}

// Owns reports whether a table of the catalog's database is one of DuckLake's.
func (c *Catalog) Owns(schema, table string) bool {
	return schema == c.schema && strings.HasPrefix(table, "ducklake_")
}
