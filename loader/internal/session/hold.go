package session

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/internal/term"
	"github.com/lakeferry/lakeferry/loader/internal/journal"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// Role says how a run shares its pipeline.
type Role int

const (
	// Alone keeps every other run out.
	Alone Role = iota
	// Host does so too, but lends the pipeline to a guest who asks.
	Host
	// Guest borrows the pipeline if a host has it, and is otherwise alone.
	Guest
)

// Hold is a run's right to write to a pipeline. It is made of three advisory locks on one session at the source, so it
// reaches across machines, and nothing of it outlives a process that is killed.
//
//   - The pipeline's lock keeps other runs out. A host keeps it while it lends, so that only its guest gets in.
//   - The turn is held by a host while it works, and by a guest in between.
//   - The request is held by a guest from before it waits for the turn until it has given that back.
//
// A guest waits for the turn only if it has seen a host there while it held the request. Whoever takes the pipeline's
// lock later, because that host has gone, therefore sees the request, and waits for its end.
type Hold struct {
	conn         *pgx.Conn
	id, pipeline string
	standing     standing
}

func newHold(conn *pgx.Conn, s *state.State) *Hold {
	return &Hold{conn: conn, id: s.Head.ID, pipeline: s.Pipeline()}
}

type standing int

const (
	outside standing = iota
	owning
	borrowing
)

// pollEvery spaces out the looks at a lock. Nobody waits inside a statement, whose snapshot would hold back vacuum.
const pollEvery = 50 * time.Millisecond

func (h *Hold) turn() int64    { return LockKey(h.id + " turn") }
func (h *Hold) request() int64 { return LockKey(h.id + " request") }

// Held reports whether the run may write.
func (h *Hold) Held() bool { return h.standing != outside }

// Borrowed reports whether a host is waiting to get the pipeline back.
func (h *Hold) Borrowed() bool { return h.standing == borrowing }

// own takes the pipeline's lock, and waits for the guest of an earlier host.
func (h *Hold) own(ctx context.Context, role Role) error {
	if err := source.Lock(ctx, h.conn, LockKey(h.id), h.pipeline); err != nil {
		return err
	}
	h.standing = owning
	if role == Host {
		return h.takeBack(ctx)
	}
	return h.await(ctx, isFree, h.request())
}

// Asked reports whether a guest is waiting.
func (h *Hold) Asked(ctx context.Context) (bool, error) {
	free, err := h.ask(ctx, isFree, h.request())
	return err == nil && !free, err
}

// lend returns when the guest has given the pipeline back, or is gone.
func (h *Hold) lend(ctx context.Context) error {
	if _, err := h.ask(ctx, unlock, h.turn()); err != nil {
		return err
	}
	return h.takeBack(ctx)
}

func (h *Hold) takeBack(ctx context.Context) error {
	if err := h.await(ctx, isFree, h.request()); err != nil {
		return err
	}
	return h.await(ctx, tryLock, h.turn())
}

// borrow takes the pipeline from a host, or else for itself. It calls prepare before it first asks a host.
func (h *Hold) borrow(ctx context.Context, patience time.Duration, j *journal.Journal, prepare func() error) error {
	for {
		hosted, err := h.hosted(ctx)
		if err != nil {
			return err
		}
		if !hosted {
			err := h.own(ctx, Guest)
			if fault.CodeOf(err) != fault.PipelineBusy {
				return err
			}
			// A host may have been just starting, or between two guests.
			if hosted, _ := h.hosted(ctx); !hosted {
				return err
			}
		}
		if err := prepare(); err != nil {
			return err
		}
		j.Log.Info("asking the follower for a turn")
		if err := h.awaitTurn(ctx, patience); err != nil || h.Held() {
			return err
		}
	}
}

// hosted reports whether somebody has the turn.
func (h *Hold) hosted(ctx context.Context) (bool, error) {
	return h.ask(ctx, "SELECT ("+pg.LockHolder+") <> 0", h.turn())
}

// awaitTurn returns without the turn, and without an error, if it finds no host.
func (h *Hold) awaitTurn(ctx context.Context, patience time.Duration) error {
	deadline := time.Now().Add(patience)
	wait := func(key int64) error {
		return poll(ctx, func() (bool, error) {
			taken, err := h.ask(ctx, tryLock, key)
			if err == nil && !taken && time.Now().After(deadline) {
				err = fault.New(fault.Busy, fault.PipelineBusy, "the follower of pipeline %s has not paused within %s", h.pipeline, patience).
					WithHint("it pauses only between its rounds: run again when it has finished copying, or raise %s", term.LockTimeout)
			}
			return taken, err
		})
	}
	if err := wait(h.request()); err != nil {
		return err
	}
	hosted, err := h.hosted(ctx)
	if hosted {
		if err = wait(h.turn()); err == nil {
			h.standing = borrowing
			return nil
		}
	}
	_, _ = h.ask(ctx, unlock, h.request()) // it fails only with the session, which ends the lock too
	return err
}

// GiveBack lets the host go on, if the pipeline is borrowed. The run may then only read, until Session.Regain.
func (h *Hold) GiveBack(ctx context.Context) error {
	if !h.Borrowed() {
		return nil
	}
	h.standing = outside
	for _, key := range []int64{h.turn(), h.request()} {
		if _, err := h.ask(ctx, unlock, key); err != nil {
			return err
		}
	}
	return nil
}

// These take the key of a lock, and answer with yes or no.
const (
	tryLock = "SELECT pg_try_advisory_lock($1)"
	unlock  = "SELECT pg_advisory_unlock($1)"
	isFree  = "SELECT pg_try_advisory_xact_lock_shared($1)"
)

func (h *Hold) ask(ctx context.Context, query string, key int64) (yes bool, err error) {
	err = h.conn.QueryRow(ctx, query, key).Scan(&yes)
	return yes, pg.Explain(err, "lock the pipeline")
}

func (h *Hold) await(ctx context.Context, query string, key int64) error {
	return poll(ctx, func() (bool, error) { return h.ask(ctx, query, key) })
}

func poll(ctx context.Context, done func() (bool, error)) error {
	for {
		if yes, err := done(); yes || err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pollEvery):
		}
	}
}

// Lend lets the guest who has asked work on the pipeline, and then reads what it has committed. Nothing may be staged,
// and no walsender may have the slot.
func (s *Session) Lend(ctx context.Context) error {
	if err := s.Hold.lend(ctx); err != nil {
		return err
	}
	return readAgain(ctx, s.Lake, s.State)
}

// Regain takes the pipeline again for a guest that has given it back, and reads what has been committed since.
func (s *Session) Regain(ctx context.Context) error {
	if err := s.Replication.borrow(ctx, s.Hold, s.Journal); err != nil {
		return err
	}
	if err := readAgain(ctx, s.Lake, s.State); err != nil {
		return err
	}
	if s.State.Head.ID != s.Hold.id || s.State.Head.Position == 0 {
		return fault.New(fault.Usage, fault.PipelineMissing, "pipeline %s has been destroyed meanwhile", s.State.Pipeline()).
			WithHint("run %s first", term.Sync)
	}
	return nil
}

// borrow first makes a slot for nothing. That waits for the transactions that are open, as the guest's snapshot would
// have to, but the host goes on meanwhile. On a standby it would wait for the primary instead.
func (r *Replication) borrow(ctx context.Context, h *Hold, j *journal.Journal) error {
	return h.borrow(ctx, r.Source.lockTimeout, j, func() error {
		if r.Source.Server.Standby || r.NoSlot {
			return nil
		}
		conn, err := r.Source.Dialer.ConnectReplication(ctx)
		if err != nil {
			return err
		}
		defer source.Close(ctx, conn)
		slot := r.Slot()
		slot.Name = TemporarySlotName(slot.Name)
		slot.Temporary = true
		_, err = slot.Create(ctx, conn)
		return err
	})
}
