package admin

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/lakeferry/lakeferry/internal/pg"
)

// Pooled reports whether a pooler stands between conn and Postgres, such that a session's settings and locks do not
// hold. connect opens another session to the same address, which Pooled closes.
//
// A mere proxy is no obstacle. So the signs are these: a setting from the start of the session is missing, two sessions
// meet the same backend, or one session meets two.
func Pooled(ctx context.Context, conn *pgx.Conn, connect func(context.Context) (*pgx.Conn, error)) (bool, error) {
	first, pinned, err := backend(ctx, conn)
	if err != nil || !pinned {
		return err == nil, err
	}
	if first == conn.PgConn().PID() {
		return false, nil // a pooler would have made up the pid that it gave at the start
	}
	other, err := connect(ctx)
	if err != nil {
		return false, err
	}
	defer other.Close(ctx)
	second, _, err := backend(ctx, other)
	if err != nil {
		return false, err
	}
	again, _, err := backend(ctx, conn)
	return err == nil && (second == first || again != first), err
}

// backend uses the simple protocol, because a pooler may lose a prepared statement.
func backend(ctx context.Context, conn *pgx.Conn) (pid uint32, pinned bool, err error) {
	err = conn.QueryRow(ctx, "SELECT pg_backend_pid()::oid, current_setting('row_security') = 'off'", pgx.QueryExecModeSimpleProtocol).
		Scan(&pid, &pinned)
	return pid, pinned, pg.Explain(err, "look for a connection pooler")
}
