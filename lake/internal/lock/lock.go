// Package lock is the catalog lock, which lets one writer of a lake commit at a time. No wait for it is silent or endless.
//
// The holder of the lock keeps a note beside it that says who it is, since when it has held it, and when it last made
// progress. A waiter logs that note, and gives up once it has stayed the same for too long. It measures that on its own
// clock, so the clocks of two machines need not agree.
package lock

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"
)

// Lock is a lock that several processes share, with a place for notes.
type Lock interface {
	// Take waits until it has the lock, or ctx ends. Meanwhile Look lists the waiter.
	Take(ctx context.Context, waiter Process) (Hold, error)
	// Look never waits for the lock.
	Look(ctx context.Context) (State, error)
}

// Hold is a lock that has been taken.
type Hold interface {
	// Publish replaces the holder's note. A failure costs at worst the patience of a waiter, so it is not reported.
	Publish(holder Process)
	Release()
}

// Taker takes the lock for one opened lake. It is safe for concurrent use.
type Taker struct {
	// Meter is told of all work that is done under the lock.
	Meter

	lock  Lock
	work  string
	stall time.Duration
	log   *slog.Logger

	held atomic.Int32
	// stuck is the holder on which a wait has been given up.
	stuck atomic.Pointer[Process]
}

// NewTaker returns a taker whose notes name its work. stall is how long anything may give no sign of life.
func NewTaker(lock Lock, work string, stall time.Duration, log *slog.Logger) *Taker {
	return &Taker{lock: lock, work: work, stall: stall, log: log}
}

// Holding reports whether some goroutine has the lock from this taker.
func (t *Taker) Holding() bool { return t.held.Load() > 0 }

// Look says who holds the lock and who waits for it.
func (t *Taker) Look(ctx context.Context) (State, error) { return t.lock.Look(ctx) }

// Take waits for the lock for as long as its holders make progress.
func (t *Taker) Take(ctx context.Context) (release func(), err error) {
	hold, err := t.await(ctx)
	if err != nil {
		return nil, err
	}
	t.held.Add(1)
	holder := self(t.work)
	holder.Progress = holder.Since
	hold.Publish(holder)
	done := make(chan struct{})
	var beating sync.WaitGroup
	beating.Go(func() { t.beat(hold, holder, done) })
	return func() {
		close(done)
		beating.Wait()
		t.held.Add(-1)
		hold.Release()
	}, nil
}

// beat keeps the holder's note up to date until done is closed. It publishes an unchanged note too, because a server
// takes the lock from a holder that falls silent.
func (t *Taker) beat(hold Hold, holder Process, done <-chan struct{}) {
	ticker := time.NewTicker(min(t.stall/4+1, time.Second))
	defer ticker.Stop()
	before := t.read()
	for {
		select {
		case <-done:
			return
		case <-ticker.C:
		}
		now := t.read()
		if now.advancedSince(before) {
			holder.Progress = now.at
		}
		before = now
		hold.Publish(holder)
	}
}
