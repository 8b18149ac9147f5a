package lake

import (
	"context"
	"database/sql"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/lake/internal/engine"
	"github.com/lakeferry/lakeferry/lake/internal/meta"
)

// Tx is a lake transaction. After any of its methods fails, the only thing left to do is to return the error.
type Tx struct {
	lake    *Lake
	conn    *sql.Conn
	session engine.Session
	folders map[string]bool // where files may have been written
	written []File          // by this attempt, and so not needed by the next
	// superseded holds the files in whose place copies were added.
	superseded []File
	redefined  redefinitions
	// filled holds the tables that were made or given files, under their present names.
	filled map[Name]bool
	// appended holds the tables that Apply has given files which the next attempt would need again.
	appended []Name
	// snapshot is the one that the commit made.
	snapshot int64
	// allThreads gives the statements that follow all threads. It comes before any that may read many rows.
	allThreads func()
	// made holds the names under which tables were made. From manyTables on DuckDB plans roughly, until planFully is called.
	made      map[Name]bool
	planFully func()
	thrift    engine.Thrift
	pins      engine.SchemaPins
}

// Touch says that a statement given to Exec or Count may have DuckLake write files under a folder. They are flushed to
// disk before the commit. The other methods of Tx see to that themselves.
func (tx *Tx) Touch(folder string) { tx.folders[folder] = true }

// UseAllThreads comes before a statement that may read many rows. A transaction starts on one thread, which is the
// fastest for small changes.
func (tx *Tx) UseAllThreads() {
	tx.allThreads()
	tx.planFully()
}

// Lake returns the lake that the transaction belongs to.
func (tx *Tx) Lake() *Lake { return tx.lake }

// replayFor limits how long a commit keeps losing to other writers.
const replayFor = 2 * time.Minute

// Transact runs statements in one transaction, and returns the snapshot that it made. A message that is not empty is shown
// with the snapshot.
//
// If another writer gets in the way, or memory runs out, statements is called again, so it must have no effects outside
// tx. After an error the commit may or may not have landed.
func (l *Lake) Transact(ctx context.Context, message string, statements func(tx *Tx) error) (snapshot int64, err error) {
	wait := backoff.NewExponentialBackOff()
	wait.InitialInterval = 20 * time.Millisecond
	wait.MaxInterval = 2 * time.Second
	began := time.Now()
	nextLog := began.Add(2 * time.Second)
	for lost := 0; ; lost++ {
		starving := lost >= 8 || lost >= 2 && time.Since(began) > replayFor/4
		var last *Tx
		err := l.transact(ctx, func(tx *Tx) error {
			last = tx
			if starving {
				if err := tx.allowRebase(ctx); err != nil {
					return err
				}
			}
			if err := statements(tx); err != nil {
				return err
			}
			// After a failed statement COMMIT would report success while it rolls back. Any other statement fails.
			if message == "" {
				return tx.Exec(ctx, "SELECT 1")
			}
			return tx.Exec(ctx, fmt.Sprintf("CALL ducklake_set_commit_message('%s', 'lakeferry', %s)", Alias, duck.Literal(message)))
		})
		switch {
		case err == nil:
			return last.snapshot, nil
		case !engine.LostRace(err):
			return 0, err
		case starving && time.Since(began) > replayFor:
			return 0, fault.New(fault.Retry, fault.LakeLocked, "other writers got in the way %d times: %w", lost+1, err).
				WithHint("keep other programs from writing to the mirrored tables, or from holding the catalog for long")
		case time.Now().After(nextLog):
			l.opts.log().Warn("another program is writing to the lake; trying again", "why", err.Error())
			nextLog = time.Now().Add(replayFor / 4)
		}
		select {
		case <-time.After(wait.NextBackOff()):
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
}

// Exclusively calls work with the catalog lock, so that no lakeferry commits meanwhile. work must not commit either.
func (l *Lake) Exclusively(ctx context.Context, work func() error) error {
	unlock, err := l.catalog.Lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	defer l.meter()()
	return work()
}

// transact takes the catalog lock and runs statements in one lake transaction. Unless the error is a lost race, the
// transaction may have landed all the same.
func (l *Lake) transact(ctx context.Context, statements func(tx *Tx) error) error {
	unlock, err := l.catalog.Lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	if err := l.shieldCommitted(ctx, nil); err != nil {
		return err
	}
	return l.engine.Persist(ctx, func(thrift engine.Thrift) error {
		return l.engine.InTransaction(ctx, func(conn *sql.Conn) error {
			tx := &Tx{
				lake: l, conn: conn, session: l.metered(conn).Metered(l.engine.Tidying), thrift: thrift,
				folders: map[string]bool{}, filled: map[Name]bool{}, made: map[Name]bool{},
				redefined: redefinitions{changed: map[Name]*meta.Definition{}},
			}
			tx.allThreads = l.engine.Serially(ctx)
			tx.planFully = func() {}
			defer tx.UseAllThreads()
			defer tx.pins.Release()
			return tx.run(ctx, statements)
		})
	})
}

// metered returns a session whose statements count as progress for those who wait for the catalog lock.
func (l *Lake) metered(conn *sql.Conn) engine.Session { return engine.On(conn).Metered(l.meter) }

func (l *Lake) meter() (done func()) {
	if l.store.Remote() {
		// A statement that waits for a store uses no CPU, and each of its requests has a timeout.
		return l.catalog.Taker().Transferring()
	}
	return l.catalog.Taker().Computing()
}

func (tx *Tx) run(ctx context.Context, statements func(tx *Tx) error) (err error) {
	l := tx.lake
	began := time.Now()
	if err = statements(tx); err == nil {
		err = l.syncFolders(tx.folders, began)
	}
	if err == nil {
		err = ctx.Err()
	}
	// An interrupted COMMIT can still land, so nothing from here on is cancelled.
	ctx = context.WithoutCancel(ctx)
	if err != nil {
		if fault.CodeOf(err) == fault.StoreUnreachable {
			l.engine.Seal() // or the rollback would wait for the store once per file
		}
		_ = tx.Exec(ctx, "ROLLBACK") // the server ends what a lost connection leaves
		l.Discard(tx.written)
		return err
	}
	if err := tx.commit(ctx); err != nil {
		return err
	}
	l.definitions.committed(tx.snapshot, tx.redefined.any())
	l.Discard(tx.superseded)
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
	defer l.engine.Serially(ctx)()
	err := l.catalog.Commit(ctx, tx.session)
	if err != nil {
		// Only a lost race is known not to land later. Other files are left to Sweep, which makes sure of that.
		if engine.LostRace(err) {
			l.Discard(tx.written)
		}
		return fmt.Errorf("commit to the lake: %w", err)
	}
	tx.snapshot, err = tx.Count(ctx, "SELECT coalesce(id, 0)::BIGINT FROM ducklake_last_committed_snapshot('"+Alias+"')")
	return err
}

// allowRebase lets DuckLake move this transaction on top of the commits that came in between, instead of failing it.
// No other lakeferry can be among those, because it holds the catalog lock.
func (tx *Tx) allowRebase(ctx context.Context) error {
	if !tx.lake.rebased.Swap(true) {
		tx.lake.opts.warn("other programs commit to the lake so often that lakeferry lets DuckLake merge its commits with theirs; " +
			"tables are right, but time travel to one of their snapshots can show lakeferry's next deletes early")
	}
	return tx.Exec(ctx, "SET SESSION ducklake_max_retry_count = 50", "SET SESSION ducklake_retry_wait_ms = 10",
		"SET SESSION ducklake_retry_backoff = 1.05")
}
