// Package source reads a Postgres database: its catalog, and its tables under a snapshot.
package source

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
	"golang.org/x/time/rate"

	"github.com/lakeferry/lakeferry/fault"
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

// pinnedIfKnown sets those settings that some releases or platforms lack.
const pinnedIfKnown = `
	SELECT set_config(name, value, false)
	FROM (VALUES ('idle_session_timeout', '0'), ('transaction_timeout', '0'), ('client_connection_check_interval', '500')) v (name, value)
	WHERE current_setting(name, true) IS NOT NULL AND (name <> 'client_connection_check_interval' OR version() ~* 'linux')`

// Source makes connections to one database.
type Source struct {
	config *pgx.ConnConfig
	// tag is the second key of a shared advisory lock, by which EndOthers knows the sessions.
	tag     int32
	silence time.Duration
	limiter *rate.Limiter
}

// tagClass is the first key of that lock.
const tagClass = 0x6c666572

// readBytes is the most that is read from a socket at once.
const readBytes = 256 << 10

var driverSuffix = regexp.MustCompile(`^(postgres(?:ql)?)\+\w+://`)

// New parses a libpq URL or conninfo string. It does not connect.
func New(url string, lockTimeout time.Duration) (*Source, error) {
	url = driverSuffix.ReplaceAllString(strings.TrimSpace(url), "$1://")
	config, err := pgx.ParseConfig(url)
	if err != nil || url == "" || misplacedPassword(url, config) {
		return nil, invalidURL(err)
	}
	maps.DeleteFunc(config.RuntimeParams, func(name, _ string) bool {
		name = strings.ToLower(name)
		// The keepalive parameters are libpq's own, which pgx would send to the server.
		return pinned[name] != "" || name == "replication" || strings.HasPrefix(name, "keepalives")
	})
	maps.Copy(config.RuntimeParams, pinned)
	config.RuntimeParams["lock_timeout"] = strconv.FormatInt(max(lockTimeout.Milliseconds(), 1), 10)
	if config.RuntimeParams["application_name"] == "" {
		config.RuntimeParams["application_name"] = "lakeferry"
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = 15 * time.Second
	}
	return &Source{config: config, tag: rand.Int32()}, nil
}

// misplacedPassword spots a URL whose password has an unescaped /, ?, # or @. Part of the password then lands in the
// host, the database name or a parameter, which errors would print.
func misplacedPassword(url string, config *pgx.ConnConfig) bool {
	_, rest, isURL := strings.Cut(url, "://")
	if !isURL || !strings.HasPrefix(url, "postgres") {
		return false
	}
	end := strings.IndexAny(rest+"/", "/?#")
	authority := rest[:end]
	tail := rest[end:]
	beforeAt, _, hasAt := strings.Cut(tail, "@")
	return strings.Contains(config.Host, "@") || hasAt && strings.Contains(authority, ":") && !strings.Contains(beforeAt, "=")
}

// invalidURL repeats nothing of the URL, and of the parser's error only causes that name a file or an option.
func invalidURL(err error) error {
	cause := "it is not a Postgres URL or conninfo string"
	if err != nil {
		for _, known := range []string{
			"sslmode is invalid", "invalid port", "invalid connect_timeout", "failed to read service",
			"unable to read CA file", "unable to read sslkey", "unable to read cert", "unknown target_session_attrs",
		} {
			if strings.Contains(err.Error(), known) {
				cause = known
			}
		}
	}
	return fault.New(fault.Usage, fault.SourceInvalid, "the source is wrong: %s", cause).
		WithHint("write it as postgres://user:password@host:5432/database, and percent-encode @ : / ? # %% in the password")
}

// Connect opens a session.
func (s *Source) Connect(ctx context.Context) (*pgx.Conn, error) {
	config := s.config.Copy()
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
	return s.connectReplication(ctx, s.config.Config.Copy())
}

// ConnectStream opens a replication session on which changes are to be streamed.
func (s *Source) ConnectStream(ctx context.Context) (*pgconn.PgConn, error) {
	config := s.config.Config.Copy()
	config.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := s.config.DialFunc(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return &napping{Conn: conn}, nil
	}
	return s.connectReplication(ctx, config)
}

func (s *Source) connectReplication(ctx context.Context, config *pgconn.Config) (*pgconn.PgConn, error) {
	config.RuntimeParams["replication"] = "database"
	link := s.newLink(config)
	conn, err := pgconn.ConnectConfig(ctx, config)
	if err != nil {
		return nil, s.refused(err)
	}
	if err := s.setUp(ctx, conn, link); err != nil {
		return nil, err
	}
	return conn, nil
}

func (s *Source) newLink(config *pgconn.Config) *link {
	l := &link{source: s}
	config.BuildFrontend = func(r io.Reader, w io.Writer) *pgproto3.Frontend {
		l.from = r
		return pgproto3.NewFrontend(bufio.NewReaderSize(l, readBytes), w)
	}
	return l
}

func (s *Source) setUp(ctx context.Context, conn *pgconn.PgConn, link *link) error {
	link.watch(conn)
	statements := fmt.Sprintf("%s%s; SELECT pg_try_advisory_lock_shared(%d, %d)", s.settings(), pinnedIfKnown, tagClass, s.tag)
	if err := conn.Exec(ctx, statements).Close(); err != nil {
		Close(ctx, conn)
		return pg.Explain(err, "set up a session")
	}
	return nil
}

// settings returns the statements that repeat the start-up parameters, which some proxies drop. They name their
// function's schema and need no escapes, because they run under the database's own settings.
func (s *Source) settings() string {
	calls := []string{fmt.Sprintf("pg_catalog.set_config('lock_timeout', '%s', false)", s.config.RuntimeParams["lock_timeout"])}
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

// Close ends a session, even if ctx has ended. The server cleans up after one that cannot say goodbye.
func Close(ctx context.Context, conn *pgconn.PgConn) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	_ = conn.Close(ctx)
	select {
	case <-conn.CleanupDone():
	case <-ctx.Done():
	}
}

// ErrPooler is the cause of the error with which PgBouncer refuses the settings that every session starts with.
var ErrPooler = errors.New("the server is a connection pooler")

func (s *Source) refused(err error) error {
	server, answered := errors.AsType[*pgconn.PgError](err)
	where := s.config.Host + ":" + strconv.Itoa(int(s.config.Port))
	if !answered {
		lines := strings.Split(err.Error(), "\n")
		return fault.New(fault.Retry, fault.SourceUnreachable, "cannot reach Postgres at %s: %s", where, strings.TrimSpace(lines[len(lines)-1])).
			WithHint("check the host, port and sslmode, and that the server is running")
	}
	failure := func(exit fault.Exit, code fault.Code) *fault.Error {
		refusal := fault.New(exit, code, "Postgres at %s refused the connection: %s", where, server.Message)
		// PgBouncer gives this refusal the SQLSTATE that it gives to all others.
		if strings.Contains(server.Message, "unsupported startup parameter") {
			refusal.Cause = ErrPooler
		}
		return refusal
	}
	switch {
	case server.Code == "28P01":
		return failure(fault.Act, fault.SourceAuth).WithHint("check the user and the password, in the URL, PGPASSWORD or ~/.pgpass")
	case server.Code == "28000":
		return failure(fault.Act, fault.SourceAuth).WithHint("check the user, and that pg_hba.conf admits it from this host")
	case server.Code == "3D000":
		return failure(fault.Usage, fault.SourceInvalid).WithHint("check the database name at the end of the URL")
	case server.Code == pg.InsufficientPrivilege && strings.Contains(server.Message, "database"):
		return failure(fault.Act, fault.MissingRight).
			WithHint("run: GRANT CONNECT ON DATABASE %s TO %s", pg.Show(s.config.Database), pg.Show(s.config.User))
	case server.Code == pg.InsufficientPrivilege:
		return failure(fault.Act, fault.MissingRight).
			WithHint("run: ALTER ROLE %[1]s REPLICATION (on RDS: GRANT rds_replication TO %[1]s)", pg.Show(s.config.User))
	case server.Code == pg.TooManyConnections:
		return failure(fault.Retry, fault.SourceBusy).WithHint("lower %s, or raise max_connections or max_wal_senders", term.Workers)
	case server.Code == pg.UndefinedObject, server.Code == "08P01", server.Code == "22023":
		return failure(fault.Usage, fault.SourceInvalid).WithHint("check the URL's parameters, and connect to Postgres itself, not to a pooler")
	}
	return failure(fault.Retry, fault.SourceUnreachable).WithHint("run again when the server accepts connections")
}
