package catalog

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/internal/store"
	"github.com/lakeferry/lakeferry/internal/term"
	"github.com/lakeferry/lakeferry/lake/internal/engine"
	"github.com/lakeferry/lakeferry/lake/internal/meta"
)

// sqlite is a catalog in a SQLite file.
type sqlite struct {
	file
	// keeper is the connection of keepOpen, or nil.
	keeper *sql.Conn
}

func newSQLite(b base) (Catalog, error) {
	if b.opts.Schema != "" {
		return nil, fault.New(fault.Usage, fault.LakeInvalid, "a SQLite catalog has no schemas").WithHint("leave %s out", term.MetadataSchema)
	}
	b.own = []string{"META_BUSY_TIMEOUT 10000"}
	b.scanners = []string{"sqlite_scanner"}
	return &sqlite{file: newFile(b, "ducklake:sqlite:")}, nil
}

// SlowStatistics holds after some hundred commits, because DuckLake reads all of a SQLite catalog's statistics, twice.
func (s *sqlite) SlowStatistics() bool { return true }

func (s *sqlite) Attach(ctx context.Context, e *engine.Engine, _ bool, creating func() error) error {
	s.engine = e
	if s.opts.ReadOnly {
		return s.attachFile(ctx, creating)
	}
	// In WAL mode readers and the writer do not block each other.
	if err := s.attachFile(ctx, creating, "META_JOURNAL_MODE 'WAL'"); err != nil {
		return err
	}
	return s.keepOpen(ctx)
}

// keepOpen holds one idle connection to the file until Close. DuckDB makes one for each transaction, and the last to
// close empties the log under an exclusive lock. Whoever meets that lock sleeps for a whole second, because DuckDB's
// SQLite is built without a finer sleep.
//
// The transaction reads no table, which would keep the log from being reused. Nor may it touch the database of the
// scratch tables, which would then keep all that are dropped.
func (s *sqlite) keepOpen(ctx context.Context) (err error) {
	if s.keeper, err = s.engine.Conn(ctx); err != nil {
		return err
	}
	err = engine.On(s.keeper).Exec(ctx, "USE "+meta.Schema, "BEGIN", "FROM system.main.sqlite_query('"+meta.Schema+"', 'SELECT 1')")
	if err != nil {
		return s.unusable(err)
	}
	return nil
}

func (s *sqlite) Close() {
	if s.keeper != nil {
		engine.Discard(s.keeper)
	}
}

// Guard keeps readers from seeing deleted rows. DuckDB scans a SQLite table by ranges of row ids that it has fixed in
// an earlier snapshot, and so misses a delete file that a commit has just replaced. A setting cures this engine. Every
// other DuckDB is cured by a row with a negative id, which turns ranges off and which belongs to no table.
func (s *sqlite) Guard(ctx context.Context) error {
	if err := s.engine.Exec(ctx, "SET GLOBAL sqlite_disable_multithreaded_scans = true"); err != nil || s.opts.ReadOnly {
		return err
	}
	var one string
	err := s.query(ctx, "SELECT 1 FROM ducklake_delete_file WHERE rowid = -1", []any{&one}, func() {})
	if err != nil || one != "" {
		return err
	}
	unlock, err := s.Lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	const insert = "INSERT OR IGNORE INTO ducklake_delete_file (rowid, delete_file_id) VALUES (-1, -1) RETURNING 1"
	if err := s.query(ctx, insert, []any{&one}, func() {}); err != nil {
		return s.unusable(err)
	}
	return nil
}

// query has SQLite itself run a statement, and reads its result as Session.Each does. That needs a transaction: the
// driver prepares and executes in two steps, and sqlite_query keeps the first one's handle.
func (s *sqlite) query(ctx context.Context, statement string, dest []any, row func()) error {
	return s.engine.InTransaction(ctx, func(conn *sql.Conn) error {
		session := engine.On(conn)
		if err := session.Each(ctx, fmt.Sprintf("FROM sqlite_query('%s', %s)", meta.Schema, duck.Literal(statement)), dest, row); err != nil {
			return err
		}
		return session.Exec(ctx, "COMMIT")
	})
}

func (s *sqlite) Vacuum(ctx context.Context) error {
	script, err := s.vacuumScript(ctx)
	if err != nil {
		return err
	}
	err = s.untilUnblocked(ctx, "another program is writing to the catalog", func() (bool, error) {
		err := s.runBare(ctx, script)
		if engine.LostRace(err) {
			return false, nil
		}
		return true, err
	})
	if err != nil {
		return err
	}
	// Until the log is emptied, the old pages are in the file, for the readers that began before.
	return s.untilUnblocked(ctx, "a reader still needs the catalog's old pages", func() (bool, error) {
		if err := s.runBare(ctx, "PRAGMA wal_checkpoint(TRUNCATE)"); err != nil && !engine.LostRace(err) {
			return false, err
		}
		log, err := os.Stat(resolved(s.loc.file) + "-wal")
		return err != nil || log.Size() == 0, engine.Explain(store.IgnoreMissing(err))
	})
}

// vacuumScript returns a VACUUM that keeps all row ids, which SQLite does only for a table with an index. Readers scan
// by ranges of row ids that they have fixed in an earlier snapshot, and would miss rows that have moved.
func (s *sqlite) vacuumScript(ctx context.Context) (string, error) {
	var create, drop []string
	var table string
	const tables = "SELECT name FROM sqlite_master WHERE type = 'table' AND name GLOB 'ducklake_*' AND name NOT GLOB '*[^a-z0-9_]*'"
	err := s.query(ctx, tables, []any{&table}, func() {
		// The index is on a constant, and holds none of the table's values.
		create = append(create, fmt.Sprintf("CREATE INDEX IF NOT EXISTS lakeferry_pin_%[1]s ON %[1]s ((0 + 0));", table))
		drop = append(drop, fmt.Sprintf("DROP INDEX lakeferry_pin_%s;", table))
	})
	return "BEGIN IMMEDIATE;" + strings.Join(create, "") + "COMMIT; VACUUM; BEGIN IMMEDIATE;" + strings.Join(drop, "") + "COMMIT", err
}

// runBare runs statements, which must hold no quote, outside any transaction. DuckDB wraps all that it sends to
// SQLite in one, apart from the PRAGMA that it makes of the option JOURNAL_MODE whenever it connects. A second SQLite
// library in the process is no way out, because the two would drop each other's locks.
func (s *sqlite) runBare(ctx context.Context, statements string) error {
	conn, err := s.engine.Conn(ctx)
	if err != nil {
		return err
	}
	name := s.engine.UniqueName("vacuum")
	// DuckDB connects once for each transaction, when it first reads.
	err = engine.On(conn).Exec(ctx,
		fmt.Sprintf("ATTACH %s AS %s (TYPE sqlite, BUSY_TIMEOUT 1000, JOURNAL_MODE %s)", duck.Literal(s.loc.file), name, duck.Literal("WAL; "+statements)),
		"BEGIN", "SELECT 1 FROM "+name+".ducklake_metadata LIMIT 1", "COMMIT")
	engine.Discard(conn)
	return errors.Join(err, s.engine.Exec(context.WithoutCancel(ctx), "DETACH DATABASE IF EXISTS "+name))
}

// untilUnblocked repeats an attempt until it is done, for part of the stall timeout. Other writers get the lock in between.
func (s *sqlite) untilUnblocked(ctx context.Context, obstacle string, attempt func() (done bool, err error)) error {
	deadline := time.Now().Add(s.opts.Stall / 4)
	for first := true; ; first = false {
		var done bool
		err := s.underLock(ctx, func() (err error) {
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
			s.opts.Log.Warn("waiting to clear the catalog's free pages", "why", obstacle)
		}
		select {
		case <-time.After(200 * time.Millisecond):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
