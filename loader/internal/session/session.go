// Package session connects a pipeline to its source and its lake. It takes the pipeline's lock, makes sure that its
// slot continues where the lake has stopped, and sets the goal of each round.
package session

import (
	"cmp"
	"context"
	"errors"
	"hash/fnv"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/lakeferry/lakeferry/cdc"
	"github.com/lakeferry/lakeferry/fault"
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
	Hold        *Hold
}

// Commit stores head and records, and runs apply, in one lake transaction. what starts the snapshot's message.
func (s *Session) Commit(ctx context.Context, head state.Head, records map[uint32]*state.Record, what string, apply func(*lake.Tx) error) error {
	return s.State.Commit(ctx, s.Lake, head, records, what+" pipeline "+s.State.Pipeline(), apply)
}

// Options says how to reach both sides.
type Options struct {
	Source       string
	SourceAuth   lake.Auth
	LockTimeout  time.Duration
	StallTimeout time.Duration
	MaxRate      int64
	// Publication names a publication that somebody else looks after, or is empty.
	Publication string
	// NoSlot says whether the pipeline does without a slot. It is nil for what the state remembers.
	NoSlot *bool
	Lake   lake.Options
	Role   Role
}

// Dialer returns what opens sessions at the source. It connects to nothing yet.
func (o Options) Dialer() (*source.Source, error) {
	dialer, err := source.New(o.Source, o.LockTimeout)
	if err != nil {
		return nil, err
	}
	dialer.Limit(source.Limits{Silence: o.StallTimeout, Rate: o.MaxRate})
	if err := dialer.LogInWith(o.SourceAuth); err != nil {
		return nil, err
	}
	return dialer, nil
}

// LockKey is the key of the advisory lock that a run of the pipeline with this id holds.
func LockKey(id string) int64 {
	key := fnv.New64a()
	key.Write([]byte(id))
	return int64(key.Sum64() >> 1)
}

// Lock takes the pipeline's lock on conn. It then reads the state again, because the last holder may have committed.
func Lock(ctx context.Context, conn *pgx.Conn, l *lake.Lake, s *state.State) error {
	if err := newHold(conn, s).own(ctx, Alone); err != nil {
		return err
	}
	return readAgain(ctx, l, s)
}

// readAgain reads the state after another run may have held the pipeline.
func readAgain(ctx context.Context, l *lake.Lake, s *state.State) error {
	before := s.Snapshot()
	if err := s.Read(ctx, l); err != nil || s.Snapshot() == before {
		return err
	}
	// That run may have been killed before it could shield a table that it had made.
	return l.Shield(ctx, s.Claims())
}

// ReadForWriting reads the state, and protects the pipeline's tables as a writer must before its first commit.
func ReadForWriting(ctx context.Context, l *lake.Lake, s *state.State) error {
	if err := s.Read(ctx, l); err != nil || !s.Exists() {
		return err
	}
	return l.Shield(ctx, s.Claims())
}

// Connector opens the sessions of one run, one after another. It owns whatever is open, so that a failure halfway
// leaves nothing for the caller to close but the connector. The steps are Dial, OpenLake, Connect and Lock.
type Connector struct {
	// Attach is the argument of ATTACH for the lake that was last open, or "".
	Attach string
	// HasLocked is set once any of the run's sessions has held the pipeline.
	HasLocked bool

	options Options
	journal *journal.Journal
	state   *state.State

	// dialer serves the whole run, because it tags the sessions that a later attempt must end.
	dialer *source.Source
	// dialing is nil unless Dial has begun what Connect has yet to take over.
	dialing *dialing
	// lake and replication are nil while that side is closed.
	lake        *lake.Lake
	replication *Replication
	// abandoning is the session on which Abandon holds the lock, until the lake is closed.
	abandoning *pgx.Conn
}

// NewConnector keeps s up to date from then on.
func NewConnector(options Options, s *state.State, j *journal.Journal) *Connector {
	return &Connector{options: options, journal: j, state: s}
}

// Lake returns the lake, or nil if it is not open.
func (c *Connector) Lake() *lake.Lake { return c.lake }

// Economize has the lakes that are opened later save memory at the cost of time. It reports false if they do so already.
func (c *Connector) Economize() bool {
	first := !c.options.Lake.Frugal
	c.options.Lake.Frugal = true
	return first
}

// DoubleMemory doubles DuckDB's limit for the lakes that are opened later, and returns the new one.
func (c *Connector) DoubleMemory() int64 {
	c.options.Lake.Memory *= 2
	return c.options.Lake.Memory
}

// Dial begins to open the source, which goes on while the lake is opened. It fails only for a mistake in the settings.
//
// Unless it is nil, early is then called in the background, if the source has a slot that looks like the pipeline's.
func (c *Connector) Dial(ctx context.Context, early func(context.Context, *Guess) error) (err error) {
	if c.dialer == nil {
		if c.dialer, err = c.options.Dialer(); err != nil {
			return err
		}
	}
	pipeline := c.state.Pipeline()
	c.dialing = dial(ctx, func(ctx context.Context) (*Source, error) {
		src, err := connect(ctx, c.dialer, c.options.LockTimeout)
		if err != nil || early == nil || c.options.NoSlot != nil && *c.options.NoSlot {
			return src, err
		}
		guess, err := guessSlot(ctx, c.newReplication(src, state.New(pipeline)))
		// The lake may say that it needs no slot, and Connect reports the error otherwise.
		if guess != nil && src.identifyForSlot(ctx) == nil {
			err = early(ctx, guess)
		}
		if err != nil {
			src.Close(ctx)
			return nil, err
		}
		return src, nil
	})
	return nil
}

// OpenLake opens the lake and reads the state. A missing lake gives lake.ErrMissing.
func (c *Connector) OpenLake(ctx context.Context) error { return c.openLake(ctx, c.options.Lake) }

// MakeLake is OpenLake for a lake that is missing. approve is called while DuckDB starts, and nothing is made if it fails.
func (c *Connector) MakeLake(ctx context.Context, approve func() error) error {
	options := c.options.Lake
	options.Create = true
	options.Approve = approve
	return c.openLake(ctx, options)
}

func (c *Connector) openLake(ctx context.Context, options lake.Options) (err error) {
	if c.lake, err = lake.Open(ctx, options); err != nil {
		return err
	}
	c.Attach = c.lake.Attach()
	return ReadForWriting(ctx, c.lake, c.state)
}

// Connect waits until the source is open, unless it has done so before.
func (c *Connector) Connect(ctx context.Context) (*Replication, error) {
	if c.replication != nil {
		return c.replication, nil
	}
	src, err := c.dialing.wait()
	c.dialing = nil
	if err != nil {
		return nil, err
	}
	replication := c.newReplication(src, c.state)
	if err := replication.Choose(ctx); err != nil {
		src.Close(ctx)
		return nil, err
	}
	if src.Server.Standby && !src.Server.Feedback {
		c.journal.Warn("the standby has hot_standby_feedback off, so vacuum on the primary can %s; turn it on", replication.VacuumRisk())
	}
	c.replication = replication
	return replication, nil
}

func (c *Connector) newReplication(src *Source, s *state.State) *Replication {
	return &Replication{Source: src, State: s, Configured: c.options.Publication, NoSlotGiven: c.options.NoSlot, stallTimeout: c.options.StallTimeout}
}

// Lock takes the pipeline, which must exist by now.
func (c *Connector) Lock(ctx context.Context) (*Session, error) {
	src := c.replication.Source
	hold, err := c.lock(ctx, src.Control, c.options.Role)
	if err != nil {
		return nil, err
	}
	if hold.Borrowed() {
		// The pipeline's temporary folder is in use, if the host is on this machine.
		c.lake.Assist(c.state.Head.ID)
	} else if err := c.lake.Claim(ctx, c.state.Head.ID); err != nil {
		return nil, err
	}
	return &Session{Source: src, Replication: c.replication, Lake: c.lake, State: c.state, Journal: c.journal, Hold: hold}, nil
}

// lock first ends the run's earlier sessions, one of which may still hold the lock.
func (c *Connector) lock(ctx context.Context, conn *pgx.Conn, role Role) (hold *Hold, err error) {
	if c.HasLocked {
		if err := c.dialer.EndOthers(ctx, conn); err != nil {
			return nil, err
		}
	}
	hold = newHold(conn, c.state)
	if role == Guest {
		err = c.replication.borrow(ctx, hold, c.journal)
	} else {
		err = hold.own(ctx, role)
	}
	if err != nil {
		return nil, err
	}
	c.HasLocked = true
	if err := readAgain(ctx, c.lake, c.state); err != nil || c.state.Head.ID == hold.id {
		return hold, err
	}
	return nil, overtaken(c.state)
}

// RenewLake gives the session a new DuckDB. After an error the session can only be closed.
func (c *Connector) RenewLake(ctx context.Context, s *Session) error {
	err := c.closeLake()
	if err == nil {
		err = c.OpenLake(ctx)
	}
	if err == nil {
		err = c.lake.Claim(ctx, c.state.Head.ID)
	}
	if err != nil {
		// Only opening everything anew can cure this, which a transient error brings about.
		return fault.New(fault.Retry, fault.LakeUnreachable, "open the lake again: %w", err).WithHint("run again")
	}
	s.Lake = c.lake
	return nil
}

// ReadBytes counts what the source has sent to the run.
func (c *Connector) ReadBytes() int64 {
	if c.dialer == nil {
		return 0
	}
	return c.dialer.Received()
}

// Unclaimed reports whether the run may have made a slot that the lake does not go by.
func (c *Connector) Unclaimed() bool {
	head := c.state.Head
	wanted := !*cmp.Or(c.options.NoSlot, &head.NoSlot)
	return c.HasLocked && wanted && (head.Position == 0 || head.NoSlot)
}

// Abandon removes the slot and the publications of a run that has made them and committed no table. The next run would make
// the slot anew, and if none comes, the slot would fill the source's disk.
func (c *Connector) Abandon(ctx context.Context) error {
	if c.lake == nil {
		return errors.New("the lake cannot be read")
	}
	// The lock is taken on a new session, because the old one may be broken, or in the middle of anything.
	c.closeSource(ctx)
	control, err := c.dialer.Connect(ctx)
	if err != nil {
		return err
	}
	c.abandoning = control
	if _, err := c.lock(ctx, control, Alone); err != nil || !c.Unclaimed() {
		return err
	}
	return clearSource(ctx, control, c.state)
}

func clearSource(ctx context.Context, conn *pgx.Conn, s *state.State) error {
	if err := (cdc.Slot{Conn: conn, Name: SlotName(s)}).Drop(ctx); err != nil {
		return err
	}
	return DropPublications(ctx, conn, s)
}

// TakeOver starts the pipeline with all that a destroyed one has left in the lake. It comes between Connect and Lock.
func (c *Connector) TakeOver(ctx context.Context, predecessor *state.State) error {
	control := c.replication.Source.Control
	if err := Lock(ctx, control, c.lake, predecessor); err != nil {
		return err
	}
	if !predecessor.IsDestroyed() {
		return overtaken(predecessor)
	}
	// A run under the old name that was killed may have left a slot, which nobody would look after any more.
	if err := clearSource(ctx, control, predecessor); err != nil {
		return err
	}
	if err := c.state.TakeOver(ctx, c.lake, predecessor); err != nil {
		return err
	}
	c.journal.Warn("pipeline %s takes over the tables and settings of pipeline %s, which was destroyed", c.state.Pipeline(), predecessor.Pipeline())
	return nil
}

func overtaken(s *state.State) error {
	return fault.New(fault.Busy, fault.PipelineBusy, "another run has just started, renamed or removed pipeline %s", s.Pipeline()).
		WithHint("run again")
}

// Close releases both sides. The source goes last, because it holds the lock.
func (c *Connector) Close(ctx context.Context) error {
	defer c.closeSource(ctx)
	return c.closeLake()
}

func (c *Connector) closeLake() error {
	open := c.lake
	c.lake = nil
	if open == nil {
		return nil
	}
	return open.Close()
}

func (c *Connector) closeSource(ctx context.Context) {
	if c.dialing != nil {
		c.dialing.abandon(ctx)
		c.dialing = nil
	}
	if c.replication != nil {
		c.replication.Source.Close(ctx)
		c.replication = nil
	}
	if c.abandoning != nil {
		source.Close(ctx, c.abandoning.PgConn())
	}
}
