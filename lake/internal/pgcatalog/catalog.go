// Package pgcatalog connects DuckDB to a DuckLake catalog in Postgres, and keeps the catalog lock there.
//
// DuckDB's own Postgres client cannot be interrupted, has no timeout for a reply, and prints its connection string in
// errors. So it never talks to the server: it connects to a [Relay] on loopback, under a password made up for this
// process, and the relay carries its messages over a connection that pgx has opened. The relay ends a session whose
// server has gone silent, and it learns of a COMMIT with an unknown outcome before DuckLake does.
package pgcatalog

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/internal/term"
)

// Catalog is the place of one lake's tables in Postgres. Its methods are safe for concurrent use.
type Catalog struct {
	address *Address
	schema  string
	stall   time.Duration
	// idle holds the sessions that nobody uses. Whoever finds none opens another, so no caller waits for one that the
	// lock has taken, and the holder of the lock may call every method.
	idle chan idleSession
	// stopDialing returns once DialAhead has ended.
	stopDialing func()
}

type idleSession struct {
	conn  *pgconn.PgConn
	since time.Time
}

// New does not connect. stall is how long the server may take over any reply.
func New(address *Address, schema string, stall time.Duration) *Catalog {
	return &Catalog{address: address, schema: cmp.Or(schema, "public"), stall: stall, idle: make(chan idleSession, 2), stopDialing: func() {}}
}

// Schema returns the schema of DuckLake's tables.
func (c *Catalog) Schema() string { return c.schema }

// DialAhead opens a session in the background, for the relay's first connection. It must not run beside itself or Close.
func (c *Catalog) DialAhead(ctx context.Context) {
	c.stopDialing()
	ctx, cancel := context.WithCancel(ctx)
	var dialing sync.WaitGroup
	dialing.Go(func() {
		// Whoever needs the session meets the error again.
		if conn, err := c.connect(ctx, c.address.Config.Database); err == nil {
			c.giveBack(conn)
		}
	})
	c.stopDialing = func() {
		cancel()
		dialing.Wait()
	}
}

// Close ends the idle sessions. No other may be in use.
func (c *Catalog) Close() {
	c.stopDialing()
	for conn := c.takeIdle(); conn != nil; conn = c.takeIdle() {
		hangUp(conn)
	}
}

// isStale reports whether a connection that has been idle since a time should be replaced. A firewall may have dropped it without
// a word, and trying it would then take the whole stall timeout.
func (c *Catalog) isStale(since time.Time) bool {
	return time.Since(since) > min(c.stall/3, 20*time.Second)
}

func (c *Catalog) takeIdle() *pgconn.PgConn {
	for {
		select {
		case s := <-c.idle:
			if !c.isStale(s.since) {
				return s.conn
			}
			hangUp(s.conn)
		default:
			return nil
		}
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
	conn, err := c.connect(ctx, c.address.Config.Database)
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
	case c.idle <- idleSession{conn, time.Now()}:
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

const noDatabase = "3D000"

// setUpSession undoes defaults of the server or the role that would do harm. A commit must be on disk before the
// source is told to forget its changes; a transaction is idle for as long as a merge takes; and the server must notice
// a client that died with its machine.
const setUpSession = `
	SELECT set_config(name, value, false)
	FROM (VALUES ('synchronous_commit', 'off', 'on'), ('idle_in_transaction_session_timeout', NULL, '0'),
		('transaction_timeout', NULL, '0'), ('standard_conforming_strings', 'off', 'on'),
		('tcp_keepalives_idle', NULL, '30'), ('tcp_keepalives_interval', NULL, '10'), ('tcp_keepalives_count', NULL, '6')) v (name, old, value)
	WHERE current_setting(name, true) = coalesce(old, current_setting(name, true))`

// connect opens a session in a database of the catalog's server.
func (c *Catalog) connect(ctx context.Context, database string) (*pgconn.PgConn, error) {
	config, err := c.address.Login(ctx)
	if err != nil {
		return nil, err
	}
	config.Database = database
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, min(c.stall, 15*time.Second))
	conn, err := pgconn.ConnectConfig(ctx, &config.Config)
	if err != nil {
		return nil, c.explain(ctx, err)
	}
	if _, err := c.run(ctx, conn, setUpSession); err != nil {
		hangUp(conn)
		return nil, err
	}
	return conn, nil
}

// run sends statements, and returns the rows of the last one as text.
func (c *Catalog) run(ctx context.Context, conn *pgconn.PgConn, sql string) ([][][]byte, error) {
	limited, cancel := context.WithTimeout(ctx, c.stall)
	defer cancel()
	results, err := conn.Exec(limited, sql).ReadAll()
	if err != nil {
		return nil, c.explain(ctx, err)
	}
	return results[len(results)-1].Rows, nil
}

// hangUp does not wait for a server that may be frozen. The server rolls back what the session leaves.
func hangUp(conn *pgconn.PgConn) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = conn.Close(ctx)
	_ = conn.Conn().Close()
	select {
	case <-conn.CleanupDone():
	case <-ctx.Done():
	}
}

// Unreachable is the error for a failure of a catalog that may pass.
func Unreachable(format string, args ...any) *fault.Error {
	return fault.New(fault.Retry, fault.LakeUnreachable, format, args...).
		WithHint("check that the catalog's server is running and can be reached, then run again; a slow one needs a longer %s", term.StallTimeout)
}

func (c *Catalog) explain(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	server, answered := errors.AsType[*pgconn.PgError](err)
	if !answered {
		if errors.Is(err, context.DeadlineExceeded) {
			return Unreachable("the lake's catalog at %s does not answer", c.address)
		}
		lines := strings.Split(err.Error(), "\n")
		cause := strings.TrimSpace(lines[len(lines)-1])
		if strings.Contains(cause, "x509:") || strings.Contains(cause, "server refused TLS") {
			return fault.New(fault.Act, fault.LakeAuth, "cannot trust the lake's catalog at %s: %s", c.address, cause).
				WithHint("check the host name, sslmode and sslrootcert")
		}
		return Unreachable("cannot reach the lake's catalog at %s: %s", c.address, cause)
	}
	failure := func(exit fault.Exit, code fault.Code) *fault.Error {
		refusal := fault.New(exit, code, "the lake's catalog at %s says: %s", c.address, server.Message)
		refusal.Cause = server
		return refusal
	}
	switch code := server.Code; {
	case strings.HasPrefix(code, "28"):
		return failure(fault.Act, fault.LakeAuth).WithHint("%s",
			c.address.AuthHint("check the user and the password, in the URL, PGPASSWORD or ~/.pgpass, and that pg_hba.conf admits this host"))
	case code == pg.InsufficientPrivilege:
		return failure(fault.Act, fault.LakeUnwritable).WithHint("grant the right to role %s", pg.Show(c.address.Config.User))
	case code == pg.DiskFull:
		return failure(fault.Act, fault.DiskFull).WithHint("free disk space at the catalog's server")
	case slices.Contains([]string{noDatabase, pg.UndefinedObject, pg.InvalidParameter, "42601"}, code):
		return failure(fault.Usage, fault.LakeInvalid).WithHint("check the database and the parameters in the lake's URL")
	}
	return failure(fault.Retry, fault.LakeUnreachable).WithHint("run again when the server accepts connections")
}
