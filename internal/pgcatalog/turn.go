package pgcatalog

import (
	"context"
	"fmt"
	"hash/crc32"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/lakeferry/lakeferry/internal/fault"
	"github.com/lakeferry/lakeferry/internal/pg"
)

// turnClass is the first half of the advisory lock's key. The second comes from the schema.
const turnClass = 0x6c616b65 // "lake"

// TakeTurn waits, for at most patience, until no other lakeferry on any machine writes to the catalog, and no commit of
// an earlier one can still land.
//
// The lock belongs to a transaction that writes nothing, so it does not delay a new replication slot on the same
// server. The server ends that transaction if its holder gives no sign of life.
func (c *Catalog) TakeTurn(ctx context.Context, patience time.Duration) (release func(), err error) {
	key := crc32.ChecksumIEEE([]byte(c.schema)) >> 1
	lock := fmt.Sprintf(`BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL statement_timeout = 0; SET LOCAL lock_timeout = %d;
		SET LOCAL idle_in_transaction_session_timeout = %d; SELECT pg_advisory_xact_lock(%d, %d)`,
		c.stall.Milliseconds()/2+1, min(c.stall.Milliseconds()+1, 1<<31-1), turnClass, key)
	deadline := time.Now().Add(patience)
	conn, _, err := c.borrow(ctx, lock)
	for pg.Code(err) == pg.LockTimeout {
		if time.Now().After(deadline) {
			return nil, fault.New(fault.Retry, "lake_locked", "another lakeferry process has held the lake's catalog for %s", patience).
				WithHint("find it in the catalog's pg_locks (locktype advisory, classid %d), end it, and run again", turnClass)
		}
		conn, _, err = c.borrow(ctx, lock)
	}
	if err != nil {
		return nil, err
	}
	if err := c.endStrays(ctx, conn); err != nil {
		hangUp(conn)
		return nil, err
	}
	done, released := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(released)
		c.hold(conn, done)
	}()
	return func() { close(done); <-released }, nil
}

// hold keeps the turn until done is closed. A lost turn costs at worst a replay, since the catalog takes only one of
// two commits that started from the same snapshot.
func (c *Catalog) hold(conn *pgconn.PgConn, done <-chan struct{}) {
	beat := time.NewTicker(c.stall/4 + 1)
	defer beat.Stop()
	for {
		sql := "SELECT"
		select {
		case <-beat.C:
		case <-done:
			sql = "ROLLBACK"
		}
		if _, err := c.run(context.Background(), conn, sql); err != nil {
			hangUp(conn)
			return
		}
		if sql == "ROLLBACK" {
			c.giveBack(conn)
			return
		}
	}
}

// committers selects from lakeferry's sessions that have written a snapshot and not ended their transaction.
func (c *Catalog) committers(columns string) string {
	return fmt.Sprintf(`
		SELECT pg_stat_clear_snapshot();
		SELECT %s FROM pg_locks l JOIN pg_stat_activity a USING (pid)
		WHERE l.relation = to_regclass(%s) AND l.mode = 'RowExclusiveLock' AND l.database = a.datid
			AND a.datname = current_database() AND starts_with(a.application_name, '%s')`,
		columns, pg.Literal(pg.Ident(c.schema, "ducklake_snapshot")), application)
}

// Committing reports whether some lakeferry's commit is under way, or was left so by a lost connection.
func (c *Catalog) Committing(ctx context.Context) (bool, error) {
	rows, err := c.query(ctx, c.committers("pid"))
	return len(rows) > 0, err
}

// endStrays ends the commits that others have left open. They cannot be live ones, because this process has the turn.
// Until then their COMMIT may still arrive, and their snapshot blocks every other writer.
func (c *Catalog) endStrays(ctx context.Context, conn *pgconn.PgConn) error {
	end := c.committers("pid, CASE WHEN usename = current_user AND state LIKE 'idle%' THEN pg_terminate_backend(pid) END")
	for deadline := time.Now().Add(c.stall); ; time.Sleep(20 * time.Millisecond) {
		rows, err := c.run(ctx, conn, end)
		if err != nil || len(rows) == 0 {
			return err
		}
		if time.Now().After(deadline) {
			return Unreachable("the lake's catalog at %s is blocked by the unfinished commit of pid %s", c.address, rows[0][0]).
				WithHint("run again, or first run at the catalog: SELECT pg_terminate_backend(%s)", rows[0][0])
		}
	}
}
