package lake

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
	"time"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/turn"
)

// lockOf returns the lock with which lakeferry's committers take turns. Without DuckLake's own retry, any commit fails
// all transactions that are open, whichever tables they touch.
func (l *Lake) lockOf() turn.Lock {
	if l.server != nil {
		return l.server.Lock()
	}
	return turn.File{Path: l.loc.file + ".lock"}
}

// lockCatalog takes the turn.
func (l *Lake) lockCatalog(ctx context.Context) (unlock func(), err error) {
	unlock, err = l.turns.Take(ctx)
	if err != nil && ctx.Err() == nil {
		return nil, unusable(l.loc, explain(err))
	}
	return unlock, err
}

// lockForCleanUp is lockCatalog for work that a later run can do as well. Cleaning up after an interruption cannot be
// cancelled, so it does not wait out a long commit: unlock and err are then both nil.
func (l *Lake) lockForCleanUp(ctx context.Context) (unlock func(), err error) {
	if ctx.Done() != nil {
		return l.lockCatalog(ctx)
	}
	brief, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	unlock, err = l.lockCatalog(brief)
	if err != nil && brief.Err() != nil {
		return nil, nil
	}
	return unlock, err
}

// settle returns once no commit of an earlier process can still land. It waits for the turn only if one is under way.
// Taking a turn has settled them all, so a read from within a transaction never waits for that transaction.
func (l *Lake) settle(ctx context.Context) error {
	if l.server == nil || l.opts.ReadOnly || l.turns.Holding() {
		return nil
	}
	if committing, err := l.server.Committing(ctx); err != nil || !committing {
		return err
	}
	unlock, err := l.lockCatalog(ctx)
	if err == nil {
		unlock()
	}
	return err
}

// nameHolder adds to the error for a catalog file that is locked which other lakeferry is writing to it, if one is.
func (l *Lake) nameHolder(ctx context.Context, err error) error {
	if !hasCode(err, fault.LakeLocked) || l.turns.Holding() {
		return err
	}
	state, _ := l.lockOf().Look(ctx) // the error stands without it
	if state.Holder == nil || state.Holder.Since.IsZero() {
		return err
	}
	return fmt.Errorf("%s has held the lake's lock since %s: %w", state.Holder, state.Holder.Since.Format(time.RFC3339), err)
}

// meteredConn is a connection whose statements count as progress for those who wait for the turn.
type meteredConn struct {
	*sql.Conn
	begin func() (done func())
}

func (l *Lake) metered(conn *sql.Conn) meteredConn {
	if l.store != nil {
		// A statement that waits for a store uses no CPU, and each of its requests has a timeout.
		return meteredConn{conn, l.turns.Transferring}
	}
	return meteredConn{conn, l.turns.Computing}
}

func (c meteredConn) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	defer c.begin()()
	return c.Conn.ExecContext(ctx, query, args...)
}

func (c meteredConn) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	defer c.begin()()
	return c.Conn.QueryContext(ctx, query, args...)
}

func (c meteredConn) QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row {
	defer c.begin()()
	return c.Conn.QueryRowContext(ctx, query, args...)
}

// LockStatus says who holds a lake's lock, and who waits for it.
type LockStatus struct {
	Holder LockUser `json:"holder"`
	// Stalled is set if the holder has shown no progress for so long that a writer would give up on it.
	Stalled bool       `json:"stalled"`
	Waiting []LockUser `json:"waiting"`
}

// LockUser is a process that holds a lake's lock or waits for it. What is not known of it is zero.
type LockUser struct {
	// Work is its Options.Work.
	Work string `json:"work,omitempty"`
	Host string `json:"host,omitempty"`
	PID  int    `json:"pid,omitempty"`
	// Backend is the pid of its session at a Postgres catalog.
	Backend int `json:"catalog_session,omitempty"`
	// Since is when it got the lock, or began to wait. Progress is when a holder was last seen to get on.
	Since    time.Time `json:"since,omitzero"`
	Progress time.Time `json:"progress_at,omitzero"`
}

// String names the process for a message.
func (u LockUser) String() string { return turn.Party(u).String() }

// Does reports whether the process has given work as its Options.Work, as far as a Postgres catalog has kept that.
func (u LockUser) Does(work string) bool {
	start, cut := strings.CutSuffix(u.Work, turn.Cut)
	return u.Work == work || cut && strings.HasPrefix(work, start)
}

// LookAtLock returns nil if nobody holds the lake's lock. It neither waits for the lock nor attaches the lake, which
// the process that has a DuckDB catalog open would not allow.
func LookAtLock(ctx context.Context, opts Options) (*LockStatus, error) {
	l, err := newLake(opts)
	if err != nil {
		return nil, err
	}
	defer l.Close()
	state, err := l.lockOf().Look(ctx)
	if err != nil || state.Holder == nil {
		return nil, err
	}
	status := &LockStatus{Holder: LockUser(*state.Holder), Waiting: []LockUser{}}
	last := state.Holder.Progress
	if last.IsZero() {
		last = state.Holder.Since
	}
	status.Stalled = !last.IsZero() && time.Since(last) > turn.Patience(opts.stall())
	for _, waiter := range state.Waiters {
		status.Waiting = append(status.Waiting, LockUser(waiter))
	}
	return status, nil
}
