package pgcatalog

import (
	"context"
	"fmt"
	"hash/crc32"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/lake/internal/lock"
)

// lockClass is the first half of the advisory lock's key. The second comes from the schema.
const lockClass = 0x6c616b65 // "lake"

// longestName is how much of an application_name the server keeps.
const longestName = 63

// Lock is the lock.Lock of a catalog. A process's note is the application_name of its session, which every role can see.
//
// The lock belongs to a transaction that writes nothing, so it does not delay a new replication slot on the same
// server. The server ends that transaction if its holder gives no sign of life.
type Lock struct{ catalog *Catalog }

// Lock returns the lock with which lakeferry's writers on all machines wait for each other.
func (c *Catalog) Lock() Lock { return Lock{c} }

func (l Lock) key() uint32 { return crc32.ChecksumIEEE([]byte(l.catalog.schema)) >> 1 }

func publish(process lock.Process) string {
	return "SET LOCAL application_name = " + pg.Literal(process.Note())
}

// Take returns once no other lakeferry writes to the catalog, and no commit of an earlier one can still land.
func (l Lock) Take(ctx context.Context, waiter lock.Process) (lock.Hold, error) {
	c := l.catalog
	// The server must answer within the stall timeout, so the wait is cut into shorter ones.
	take := fmt.Sprintf(`BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL statement_timeout = 0; SET LOCAL lock_timeout = %d;
		SET LOCAL idle_in_transaction_session_timeout = %d; %s; SELECT pg_advisory_xact_lock(%d, %d); %s`,
		c.stall.Milliseconds()/2+1, min(c.stall.Milliseconds()+1, 1<<31-1), publish(waiter), lockClass, l.key(), c.endingStrays())
	conn, strays, err := c.borrow(ctx, take)
	for pg.Code(err) == pg.LockTimeout {
		conn, strays, err = c.borrow(ctx, take)
	}
	if err != nil {
		return nil, err
	}
	if err := c.awaitStrays(ctx, conn, strays); err != nil {
		hangUp(conn)
		return nil, err
	}
	return &hold{catalog: c, conn: conn}, nil
}

// Look implements lock.Lock.
func (l Lock) Look(ctx context.Context) (lock.State, error) {
	rows, err := l.catalog.query(ctx, fmt.Sprintf(`
		SELECT granted, pid, application_name, extract(epoch FROM xact_start)::bigint FROM pg_locks JOIN pg_stat_activity USING (pid)
		WHERE locktype = 'advisory' AND database = datid AND datname = current_database() AND (classid, objid, objsubid) = (%d, %d, 2)
		ORDER BY waitstart`, lockClass, l.key()))
	var state lock.State
	for _, row := range rows {
		process, noted := lock.ParseNote(string(row[2]))
		if noted && len(row[2]) == longestName {
			process.Work += lock.Cut
		}
		process.Backend, _ = strconv.Atoi(string(row[1])) // the server has printed it
		if seconds, err := strconv.ParseInt(string(row[3]), 10, 64); !noted && err == nil {
			process.Since = time.Unix(seconds, 0).UTC()
		}
		if string(row[0]) == "t" {
			state.Holder = &process
		} else {
			state.Waiters = append(state.Waiters, process)
		}
	}
	return state, err
}

// hold is the lock once it is taken. Losing it costs at worst a replay, since the catalog takes only one of two commits that started from
// the same snapshot.
type hold struct {
	catalog *Catalog
	// conn is nil once the catalog lock is lost.
	conn *pgconn.PgConn
}

func (g *hold) Publish(holder lock.Process) { g.run(publish(holder)) }

func (g *hold) Release() {
	g.run("ROLLBACK")
	if g.conn != nil {
		g.catalog.giveBack(g.conn)
	}
}

func (g *hold) run(sql string) {
	if g.conn == nil {
		return
	}
	if _, err := g.catalog.run(context.Background(), g.conn, sql); err != nil {
		hangUp(g.conn)
		g.conn = nil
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

// endingStrays returns the statements that end the commits which others have left open, and list them. They cannot be live ones
// once this process has the catalog lock. Until they end their COMMIT may still arrive, and their snapshot blocks every other writer.
func (c *Catalog) endingStrays() string {
	return c.committers("pid, CASE WHEN usename = current_user AND state LIKE 'idle%' THEN pg_terminate_backend(pid) END")
}

// awaitStrays takes the rows of endingStrays, and repeats it until there are none.
func (c *Catalog) awaitStrays(ctx context.Context, conn *pgconn.PgConn, rows [][][]byte) (err error) {
	deadline := time.Now().Add(c.stall)
	for err == nil && len(rows) > 0 {
		if time.Now().After(deadline) {
			return Unreachable("the lake's catalog at %s is blocked by the unfinished commit of pid %s", c.address, rows[0][0]).
				WithHint("run again, or first run at the catalog: SELECT pg_terminate_backend(%s)", rows[0][0])
		}
		time.Sleep(20 * time.Millisecond)
		rows, err = c.run(ctx, conn, c.endingStrays())
	}
	return err
}
