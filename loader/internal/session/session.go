// Package session connects a pipeline to its source and its lake. It takes the pipeline's lock, keeps its publications,
// makes sure that its slot continues where the lake has stopped, and sets the goal of each round.
package session

import (
	"context"
	"hash/fnv"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/journal"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// Session is a pipeline that this process holds. None of its fields is nil.
type Session struct {
	Source      *Source
	Replication *Replication
	Lake        *lake.Lake
	State       *state.State
	Journal     *journal.Journal
}

// Commit stores head and records, and runs apply, in one lake transaction. what starts the snapshot's message.
func (s *Session) Commit(ctx context.Context, head state.Head, records map[uint32]*state.Record, what string, apply func(*lake.Tx) error) error {
	return s.State.Commit(ctx, s.Lake, head, records, what+" pipeline "+s.State.Pipeline(), apply)
}

// Options says how to reach both sides.
type Options struct {
	Source       string
	LockTimeout  time.Duration
	StallTimeout time.Duration
	MaxRate      int64
	// Publication names a publication that somebody else looks after, or is empty.
	Publication string
	Lake        lake.Options
}

// Dialer returns what opens sessions at the source. It connects to nothing yet.
func (o Options) Dialer() (*source.Source, error) {
	dialer, err := source.New(o.Source, o.LockTimeout)
	if err != nil {
		return nil, err
	}
	dialer.Limit(source.Limits{Silence: o.StallTimeout, Rate: o.MaxRate})
	return dialer, nil
}

// LockKey is the key of the advisory lock that a run of the pipeline with this id holds.
func LockKey(id string) int64 {
	key := fnv.New64a()
	key.Write([]byte(id))
	return int64(key.Sum64() >> 1)
}

// Lock takes the pipeline's lock on conn. It then reads the state again, because the last holder may have committed.
func Lock(ctx context.Context, conn *pgx.Conn, l *lake.Lake, s *state.State) (locked bool, err error) {
	if err := source.Lock(ctx, conn, LockKey(s.Head.ID), s.Pipeline()); err != nil {
		return false, err
	}
	before := s.Snapshot()
	if err := s.Read(ctx, l); err != nil || s.Snapshot() == before {
		return true, err
	}
	// That run may have been killed before it could shield a table that it had made.
	return true, l.Shield(ctx, s.Claims())
}

// ReadForWriting reads the state, and protects the pipeline's tables as a writer must before its first commit.
func ReadForWriting(ctx context.Context, l *lake.Lake, s *state.State) error {
	if err := s.Read(ctx, l); err != nil || !s.Exists() {
		return err
	}
	return l.Shield(ctx, s.Claims())
}
