// Package source reads a Postgres database: its catalog, and its tables under a snapshot.
package source

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
	"golang.org/x/time/rate"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/libpq"
	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/internal/term"
)

// pinned holds the settings that every session gets, whatever the server, role or URL say.
// lc_monetary is not among them, because it decides what a stored money value means.
var pinned = map[string]string{
	// These decide how values are printed.
	"client_encoding": "UTF8", "datestyle": "ISO, YMD", "intervalstyle": "postgres", "timezone": "UTC",
	"bytea_output": "hex", "extra_float_digits": "3", "search_path": "pg_catalog",
	"standard_conforming_strings": "on", "quote_all_identifiers": "off",
	// A policy must be an error, not missing rows.
	"row_security": "off",
	// The message that marks the target LSN must be flushed, and must not wait for a standby.
	"synchronous_commit": "local", "default_transaction_read_only": "off", "default_transaction_isolation": "read committed",
	"statement_timeout": "0", "idle_in_transaction_session_timeout": "0",
	// Without keepalives, a client that died with its machine would keep the pipeline's lock.
	"tcp_keepalives_idle": "30", "tcp_keepalives_interval": "10", "tcp_keepalives_count": "6",
	"jit": "off", "max_parallel_workers_per_gather": "0",
}

// afterLogin names those of the pinned settings that are not sent with the login. The database's login triggers count on
// its own values, and pg.UsualPath returns to the one that the login had.
var afterLogin = []string{"search_path", "row_security"}

// pinnedIfKnown sets those settings that some releases or platforms lack.
const pinnedIfKnown = `
	SELECT set_config(name, value, false)
	FROM (VALUES ('idle_session_timeout', '0'), ('transaction_timeout', '0'), ('client_connection_check_interval', '500')) v (name, value)
	WHERE current_setting(name, true) IS NOT NULL AND (name <> 'client_connection_check_interval' OR version() ~* 'linux')`

// Source makes connections to one database.
type Source struct {
	address *libpq.Address
	// unpooled is set once a proxy before the server is known to be no pooler.
	unpooled atomic.Bool
	// tag is the second key of a shared advisory lock, by which EndOthers knows the sessions.
	tag     int32
	silence time.Duration
	limiter *rate.Limiter

	received atomic.Int64
}

// Received counts the bytes that the server has sent to all sessions so far.
func (s *Source) Received() int64 { return s.received.Load() }

// tagClass is the first key of that lock.
const tagClass = 0x6c666572

// readBytes is the most that is read from a socket at once.
const readBytes = 256 << 10

var side = libpq.Side{
	Name: "the source", Auth: term.SourceAuth,
	Invalid: fault.SourceInvalid, Refused: fault.SourceAuth, Unreachable: fault.SourceUnreachable,
}

// New parses a libpq URL or conninfo string. It does not connect.
func New(url string, lockTimeout time.Duration) (*Source, error) {
	if strings.TrimSpace(url) == "" {
		return nil, side.Malformed()
	}
	address, err := libpq.Parse(url, side)
	if err != nil {
		return nil, err
	}
	config := address.Config
	startup := maps.Clone(pinned)
	for _, name := range afterLogin {
		delete(startup, name)
	}
	maps.DeleteFunc(config.RuntimeParams, func(name, _ string) bool { return startup[strings.ToLower(name)] != "" })
	maps.Copy(config.RuntimeParams, startup)
	config.RuntimeParams["lock_timeout"] = strconv.FormatInt(max(lockTimeout.Milliseconds(), 1), 10)
	config.RuntimeParams["application_name"] = cmp.Or(config.RuntimeParams["application_name"], "lakeferry")
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, 15*time.Second)
	if validate := config.ValidateConnect; validate != nil {
		config.ValidateConnect = func(ctx context.Context, conn *pgconn.PgConn) error {
			// pgx's question for target_session_attrs names a function without its schema.
			if err := conn.Exec(ctx, "BEGIN; SET LOCAL search_path = pg_catalog").Close(); err != nil {
				return err
			}
			return cmp.Or(validate(ctx, conn), conn.Exec(ctx, "ROLLBACK").Close())
		}
	}
	return &Source{address: address, tag: rand.Int32()}, nil
}

// LogInWith chooses how the sessions that are opened afterwards log in.
func (s *Source) LogInWith(auth libpq.Auth) error {
	return s.address.Use(auth, s.address.Config.ConnectTimeout)
}

// Connect opens a session.
func (s *Source) Connect(ctx context.Context) (*pgx.Conn, error) {
	config, err := s.address.Login(ctx)
	if err != nil {
		return nil, err
	}
	config.DialFunc = s.dialNapping(config.DialFunc)
	link := s.newLink(&config.Config)
	conn, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return nil, s.refused(err)
	}
	if err := s.setUp(ctx, conn.PgConn(), link); err != nil {
		return nil, err
	}
	return conn, nil
}

// ConnectReplication opens a session that takes replication commands.
func (s *Source) ConnectReplication(ctx context.Context) (*pgconn.PgConn, error) {
	config, err := s.address.Login(ctx)
	if err != nil {
		return nil, err
	}
	config.DialFunc = s.dialNapping(config.DialFunc)
	config.RuntimeParams["replication"] = "database"
	link := s.newLink(&config.Config)
	conn, err := pgconn.ConnectConfig(ctx, &config.Config)
	if err != nil {
		return nil, s.refusedReplication(err)
	}
	if err := s.setUp(ctx, conn, link); err != nil {
		return nil, err
	}
	return conn, nil
}

// connectBare opens a session that is not set up, so its statements must name every schema.
func (s *Source) connectBare(ctx context.Context) (*pgconn.PgConn, error) {
	config, err := s.address.Login(ctx)
	if err != nil {
		return nil, err
	}
	return pgconn.ConnectConfig(ctx, &config.Config)
}

func (s *Source) newLink(config *pgconn.Config) *link {
	l := &link{source: s}
	config.BuildFrontend = func(r io.Reader, w io.Writer) *pgproto3.Frontend {
		l.from = r
		l.buffer = bufio.NewReaderSize(l, readBytes)
		return pgproto3.NewFrontend(l.buffer, w)
	}
	return l
}

// setUp closes the session if it fails.
func (s *Source) setUp(ctx context.Context, conn *pgconn.PgConn, link *link) (err error) {
	defer func() {
		if err != nil {
			Close(ctx, conn)
		}
	}()
	link.watch(conn)
	conn.CustomData()[bufferKey] = link.buffer
	pid, err := backendOf(ctx, conn)
	if err != nil {
		return err
	}
	link.backend.Store(pid)
	if err := s.refusePooler(ctx, conn, pid); err != nil {
		return err
	}
	statements := fmt.Sprintf("%s%s; SELECT pg_try_advisory_lock_shared(%d, %d)", s.settings(), pinnedIfKnown, tagClass, s.tag)
	return pg.Explain(conn.Exec(ctx, statements).Close(), "set up a session")
}

// settings returns the statements that repeat the start-up parameters, which some proxies drop. They name their
// function's schema and need no escapes, because they run under the database's own settings.
func (s *Source) settings() string {
	calls := []string{fmt.Sprintf("pg_catalog.set_config('lock_timeout', '%s', false)", s.address.Config.RuntimeParams["lock_timeout"])}
	for _, name := range slices.Sorted(maps.Keys(pinned)) {
		calls = append(calls, fmt.Sprintf("pg_catalog.set_config('%s', '%s', false)", name, pinned[name]))
	}
	return "SELECT " + strings.Join(calls, ", ") + "; "
}

// Tag has the sessions that s opens from now on count, for EndOthers, as one with those of any Source with the same tag.
func (s *Source) Tag(tag int32) { s.tag = tag }

// EndOthers ends the sessions that s has opened, apart from conn. The server keeps one whose connection has broken on
// the way, and with it its locks, its snapshot and its slot.
func (s *Source) EndOthers(ctx context.Context, conn *pgx.Conn) error {
	_, err := conn.Exec(ctx, `
		SELECT pg_terminate_backend(pid, 5000) FROM pg_locks JOIN pg_stat_activity USING (pid)
		WHERE locktype = 'advisory' AND objsubid = 2 AND classid = $1 AND objid = $2 AND pid <> pg_backend_pid()
			AND usename = session_user AND datname = current_database()`, uint32(tagClass), uint32(s.tag))
	return pg.Explain(err, "end the sessions of the last attempt")
}

// farewell is how long a session may take to end its work once the caller's context has ended.
const farewell = 2 * time.Second

// Rollback ends a session's transaction, even if ctx has ended. An ended context sends nothing and leaves the session
// open, so its next user would run in the old transaction.
func Rollback(ctx context.Context, conn *pgconn.PgConn) error {
	err := conn.Exec(ctx, "ROLLBACK").Close()
	if err != nil && ctx.Err() != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), farewell)
		defer cancel()
		_ = conn.Exec(ctx, "ROLLBACK").Close() // a timeout closes the session
	}
	return err
}

// Close ends a session, even if ctx has ended. The server cleans up after one that cannot say goodbye.
func Close(ctx context.Context, conn *pgconn.PgConn) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), farewell)
	defer cancel()
	_ = conn.Close(ctx)
	select {
	case <-conn.CleanupDone():
	case <-ctx.Done():
	}
}
