package lake

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"time"

	"github.com/lakeferry/lakeferry/fault"
)

// Tx is a lake transaction. After any of its methods fails, the only thing left to do is to return the error.
type Tx struct {
	lake    *Lake
	conn    meteredConn
	folders map[string]bool // where files may have been written
	written []File          // by this attempt, and so not needed by the next
	// filled holds the tables that were made or given files, under their present names.
	filled map[Name]bool
	// snapshot is the one that the commit made.
	snapshot int64
	// widen gives the statements that follow all threads. It comes before any that may read many rows.
	widen func()
}

func (tx *Tx) touch(folder string) { tx.folders[folder] = true }

// transact takes the turn and runs statements in one lake transaction. Unless the error is a lost race, the
// transaction may have landed all the same.
func (l *Lake) transact(ctx context.Context, statements func(tx *Tx) error) error {
	unlock, err := l.lockCatalog(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	if err := l.shieldCommitted(ctx, nil); err != nil {
		return err
	}
	conn, err := l.db.Conn(ctx)
	if err != nil {
		return err
	}
	defer discardConn(conn)

	tx := &Tx{lake: l, conn: l.metered(conn), folders: map[string]bool{}, filled: map[Name]bool{}, widen: l.serially(ctx)}
	began := time.Now()
	defer tx.widen()
	if err := exec(ctx, conn, "BEGIN"); err != nil {
		return err
	}
	// After a failed statement COMMIT would report success while it rolls back.
	if err = statements(tx); err == nil {
		err = l.syncFolders(tx.folders, began)
	}
	if err == nil {
		err = ctx.Err()
	}
	// An interrupted COMMIT can still land, so nothing from here on is cancelled.
	ctx = context.WithoutCancel(ctx)
	if err != nil {
		if hasCode(err, fault.StoreUnreachable) {
			l.seal() // or the rollback would wait for the store once per file
		}
		_ = exec(ctx, tx.conn, "ROLLBACK") // the server ends what a lost connection leaves
		l.Discard(tx.written)
		return err
	}
	if err := tx.commit(ctx); err != nil {
		return err
	}
	filled := Claims{}
	for name := range tx.filled {
		filled[name] = tx.snapshot
	}
	// The commit has landed, and must not be taken for one that failed. The next one, or the next run, tries again first.
	if err := l.shieldCommitted(ctx, filled); err != nil {
		l.opts.log().Info("the options of new tables are not set yet", "why", err.Error())
	}
	return nil
}

func (tx *Tx) commit(ctx context.Context) error {
	l := tx.lake
	defer l.serially(ctx)()
	l.guard.committing.Store(true)
	err := exec(ctx, tx.conn, "COMMIT")
	l.guard.committing.Store(false)
	if err != nil {
		// Only a lost race is known not to land later. Other files are left to Sweep, which makes sure of that.
		if lostRace(err) {
			l.Discard(tx.written)
		}
		return fmt.Errorf("commit to the lake: %w", err)
	}
	tx.snapshot, err = count(ctx, tx.conn, "SELECT coalesce(id, 0)::BIGINT FROM ducklake_last_committed_snapshot('"+alias+"')")
	return err
}

// discardConn closes a connection instead of returning it to the pool, so that nothing of its state is left.
// It rolls back first: closing would too, but if that fails because the catalog is gone, DuckDB aborts the process.
func discardConn(conn *sql.Conn) {
	_, _ = conn.ExecContext(context.Background(), "ROLLBACK") // most have no transaction
	_ = conn.Raw(func(any) error { return driver.ErrBadConn })
}
