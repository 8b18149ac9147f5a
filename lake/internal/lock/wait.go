package lock

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/term"
)

const (
	lookEvery = 500 * time.Millisecond
	// A wait is logged once it has outlasted an ordinary commit, and then at longer intervals.
	logAfter = time.Second
	logEvery = 30 * time.Second
)

// Patience is how long a holder may make no progress. It is longer than the stall timeout, after which a holder gives
// up on a silent server, and a Postgres catalog on a silent holder. Notes count whole seconds, which sets the least.
func Patience(stall time.Duration) time.Duration { return max(stall+stall/2, 3*time.Second) }

// await takes the lock, while a second goroutine watches who is in the way.
func (t *Taker) await(ctx context.Context) (Hold, error) {
	waiting, giveUp := context.WithCancelCause(ctx)
	var watching sync.WaitGroup
	watching.Go(func() { giveUp(t.watch(waiting)) })
	began := time.Now()
	hold, err := t.lock.Take(waiting, self(t.work))
	giveUp(nil)
	watching.Wait()
	if errors.Is(err, context.Canceled) && ctx.Err() == nil {
		return nil, context.Cause(waiting)
	}
	if waited := time.Since(began); err == nil && waited > logAfter {
		t.log.Info("got the lake's lock", "waited", waited.Round(time.Millisecond))
	}
	return hold, err
}

// watch returns the reason to give up, or nil once ctx has ended.
func (t *Taker) watch(ctx context.Context) error {
	began := time.Now()
	ticker := time.NewTicker(lookEvery)
	defer ticker.Stop()
	var last Process
	changed := began
	nextLog := began.Add(logAfter)
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
		state, err := t.lock.Look(ctx)
		if err != nil {
			return err
		}
		var holder Process
		if state.Holder != nil {
			holder = *state.Holder
		}
		if holder != last {
			last = holder
			changed = time.Now()
		}
		if state.Holder != nil && !time.Now().Before(nextLog) {
			t.log.Warn("waiting for the lake's lock", "holder", holder.String(), "since", holder.since(began),
				"waited", time.Since(began).Round(time.Second))
			nextLog = time.Now().Add(logEvery)
		}
		// What cleans up after the failure needs the lock too, and must not wait for the same holder all over again.
		stuck := t.stuck.Load()
		if stuck != nil && *stuck == holder && holder != (Process{}) || time.Since(changed) >= Patience(t.stall) {
			t.stuck.Store(&holder)
			return t.stalled(holder, began)
		}
	}
}

func (t *Taker) stalled(holder Process, waitingSince time.Time) error {
	return fault.New(fault.Retry, fault.LakeLocked, "%s has held the lake's lock since %s, and has shown no progress for %s",
		holder, holder.since(waitingSince), Patience(t.stall)).
		WithHint("%s, then run again; a longer %s waits longer", holder.Remedy(), term.StallTimeout)
}
