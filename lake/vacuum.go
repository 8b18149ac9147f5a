package lake

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/duck"
)

// Vacuum writes a catalog file anew and empties its log, so that what was deleted from the catalog is in neither. Other
// processes may read and write meanwhile, but the Lake must be idle, and can only be closed afterwards. A Postgres
// catalog is left to its server.
func (l *Lake) Vacuum(ctx context.Context) error {
	var err error
	switch l.loc.kind {
	case sqliteCatalog:
		err = l.vacuumSQLite(ctx)
	case duckdbCatalog:
		err = l.inTurn(ctx, func() error { return l.rewriteDuckDB(ctx) })
	case postgresCatalog:
	}
	if err != nil {
		return fmt.Errorf("clear the catalog's free pages: %w", err)
	}
	return nil
}

// inTurn runs work on the catalog's file under the turn.
func (l *Lake) inTurn(ctx context.Context, work func() error) error {
	unlock, err := l.lockCatalog(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	defer l.turns.Computing()()
	return work()
}

func (l *Lake) vacuumSQLite(ctx context.Context) error {
	script, err := l.vacuumScript(ctx)
	if err != nil {
		return err
	}
	err = l.untilUnblocked(ctx, "another program is writing to the catalog", func() (bool, error) {
		err := l.runInSQLite(ctx, script)
		if lostRace(err) {
			return false, nil
		}
		return true, err
	})
	if err != nil {
		return err
	}
	// Until the log is emptied, the old pages are in the file, for the readers that began before.
	return l.untilUnblocked(ctx, "a reader still needs the catalog's old pages", func() (bool, error) {
		if err := l.runInSQLite(ctx, "PRAGMA wal_checkpoint(TRUNCATE)"); err != nil && !lostRace(err) {
			return false, err
		}
		log, err := os.Stat(resolved(l.loc.file) + "-wal")
		return err != nil || log.Size() == 0, explain(ignoreMissing(err))
	})
}

// vacuumScript returns a VACUUM that keeps all row ids, which SQLite does only for a table with an index. Readers scan
// by ranges of row ids that they have fixed in an earlier snapshot, and would miss rows that have moved.
func (l *Lake) vacuumScript(ctx context.Context) (string, error) {
	var create, drop []string
	var table string
	conn, err := l.db.Conn(ctx)
	if err != nil {
		return "", err
	}
	defer discardConn(conn)
	if err := exec(ctx, conn, "BEGIN"); err != nil { // see inSQLite
		return "", err
	}
	err = each(ctx, conn, fmt.Sprintf("FROM sqlite_query('%s', %s)", metadata,
		duck.Literal("SELECT name FROM sqlite_master WHERE type = 'table' AND name GLOB 'ducklake_*' AND name NOT GLOB '*[^a-z0-9_]*'")),
		[]any{&table}, func() {
			// The index is on a constant, and holds none of the table's values.
			create = append(create, fmt.Sprintf("CREATE INDEX IF NOT EXISTS lakeferry_pin_%[1]s ON %[1]s ((0 + 0));", table))
			drop = append(drop, fmt.Sprintf("DROP INDEX lakeferry_pin_%s;", table))
		})
	return "BEGIN IMMEDIATE;" + strings.Join(create, "") + "COMMIT; VACUUM; BEGIN IMMEDIATE;" + strings.Join(drop, "") + "COMMIT", err
}

// runInSQLite runs statements, which must hold no quote, outside any transaction. DuckDB wraps all that it sends to
// SQLite in one, apart from the PRAGMA that it makes of the option JOURNAL_MODE whenever it connects. A second SQLite
// library in the process is no way out, because the two would drop each other's locks.
func (l *Lake) runInSQLite(ctx context.Context, statements string) error {
	conn, err := l.db.Conn(ctx)
	if err != nil {
		return err
	}
	name := l.UniqueName("vacuum")
	// DuckDB connects once for each transaction, when it first reads.
	err = exec(ctx, conn,
		fmt.Sprintf("ATTACH %s AS %s (TYPE sqlite, BUSY_TIMEOUT 1000, JOURNAL_MODE %s)", duck.Literal(l.loc.file), name, duck.Literal("WAL; "+statements)),
		"BEGIN", "SELECT 1 FROM "+name+".ducklake_metadata LIMIT 1", "COMMIT")
	discardConn(conn)
	return errors.Join(err, exec(context.WithoutCancel(ctx), l.db, "DETACH DATABASE IF EXISTS "+name))
}

// untilUnblocked repeats an attempt until it is done, for part of the stall timeout. Other writers get their turns in between.
func (l *Lake) untilUnblocked(ctx context.Context, obstacle string, attempt func() (done bool, err error)) error {
	deadline := time.Now().Add(l.opts.stall() / 4)
	for first := true; ; first = false {
		var done bool
		err := l.inTurn(ctx, func() (err error) {
			done, err = attempt()
			return err
		})
		if done || err != nil {
			return err
		}
		if time.Now().After(deadline) {
			return fault.New(fault.Retry, fault.LakeLocked, "%s", obstacle).WithHint("run again when its query or transaction has ended")
		}
		if first {
			l.opts.log().Warn("waiting to clear the catalog's free pages", "why", obstacle)
		}
		select {
		case <-time.After(200 * time.Millisecond):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// rewriteDuckDB replaces the catalog with a copy, since DuckDB never overwrites what it frees. The original is open for
// reading until then, which keeps writers out and leaves the name of its log to whoever opens the copy.
func (l *Lake) rewriteDuckDB(ctx context.Context) error {
	file := resolved(l.loc.file)
	draft := file + ".new"
	removeDraft := func() error {
		return errors.Join(ignoreMissing(os.Remove(draft)), ignoreMissing(os.Remove(draft+".wal")))
	}
	if err := removeDraft(); err != nil {
		return explain(err)
	}
	defer func() { _ = removeDraft() }() // the next call tries again
	err := l.Exec(ctx, "DETACH "+Alias, "ATTACH "+duck.Literal(file)+" AS original (TYPE duckdb, READ_ONLY)")
	if err != nil {
		return unusable(l.loc, err)
	}
	if _, err := os.Stat(l.loc.file + ".wal"); err == nil {
		return fault.New(fault.Retry, fault.LakeLocked, "another process has written to the catalog meanwhile").WithHint("run again")
	}
	if err := l.Exec(ctx, "ATTACH "+duck.Literal(draft)+" AS draft (TYPE duckdb)"); err != nil {
		return err
	}
	if err := copyRights(file, draft); err != nil {
		return explain(err)
	}
	if err := l.Exec(ctx, "COPY FROM DATABASE original TO draft", "CHECKPOINT draft", "DETACH draft"); err != nil {
		return err
	}
	if err := os.Rename(draft, file); err != nil {
		return explain(err)
	}
	return syncFile(filepath.Dir(file))
}

func copyRights(from, to string) error {
	info, err := os.Stat(from)
	if err != nil {
		return err
	}
	if owner, ok := info.Sys().(*syscall.Stat_t); ok {
		err = os.Chown(to, int(owner.Uid), int(owner.Gid))
	}
	return errors.Join(err, os.Chmod(to, info.Mode().Perm()))
}

// resolved follows the links in a path, if it can.
func resolved(path string) string {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	}
	return path
}
