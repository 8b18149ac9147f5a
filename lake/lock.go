package lake

import (
	"context"
	"strings"
	"time"

	"github.com/lakeferry/lakeferry/lake/internal/catalog"
	"github.com/lakeferry/lakeferry/lake/internal/lock"
)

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
func (u LockUser) String() string { return lock.Process(u).String() }

// Does reports whether the process has given work as its Options.Work, as far as a Postgres catalog has kept that.
func (u LockUser) Does(work string) bool {
	start, cut := strings.CutSuffix(u.Work, lock.Cut)
	return u.Work == work || cut && strings.HasPrefix(work, start)
}

// LookAtLock returns nil if nobody holds the lake's lock. It neither waits for the lock nor attaches the lake, which
// the process that has a DuckDB catalog open would not allow.
func LookAtLock(ctx context.Context, opts Options) (*LockStatus, error) {
	c, err := catalog.New(opts.catalog())
	if err != nil {
		return nil, err
	}
	defer c.Close()
	state, err := c.Taker().Look(ctx)
	if err != nil || state.Holder == nil {
		return nil, err
	}
	status := &LockStatus{Holder: LockUser(*state.Holder), Waiting: []LockUser{}}
	last := state.Holder.Progress
	if last.IsZero() {
		last = state.Holder.Since
	}
	status.Stalled = !last.IsZero() && time.Since(last) > lock.Patience(opts.stall())
	for _, waiter := range state.Waiters {
		status.Waiting = append(status.Waiting, LockUser(waiter))
	}
	return status, nil
}
