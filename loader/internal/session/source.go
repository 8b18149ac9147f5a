package session

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/lakeferry/lakeferry/cdc"
	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// Source is an open source, with what is known about its server.
type Source struct {
	Dialer *source.Source
	// Control is the session that holds the pipeline's lock and works on its slot.
	Control  *pgx.Conn
	Server   source.Server
	System   System
	Encoding *source.Encoding
	// Forks may be decoding from before the lake is open.
	Forks *cdc.Forks

	side        *pgx.Conn
	lockTimeout time.Duration
}

// connect opens the control session, and fails if the server is too old or too new.
func connect(ctx context.Context, dialer *source.Source, lockTimeout time.Duration) (_ *Source, err error) {
	control, err := dialer.Connect(ctx)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			source.Close(ctx, control.PgConn())
		}
	}()
	server, err := source.Describe(ctx, control)
	if err != nil {
		return nil, err
	}
	return &Source{
		Dialer: dialer, Control: control, Server: server, Encoding: dialer.Encoding(server), lockTimeout: lockTimeout,
		Forks: &cdc.Forks{NewName: TemporarySlotName},
	}, nil
}

// identifyForSlot fails unless the server and the role can serve a slot.
func (s *Source) identifyForSlot(ctx context.Context) (err error) {
	if err := s.Server.CheckDecoding(); err != nil || s.System.Timeline != 0 {
		return err
	}
	s.System, err = Identify(ctx, s.Dialer)
	return err
}

// dialing is a source that is being opened in the background.
type dialing struct {
	wait   func() (*Source, error)
	cancel context.CancelFunc
}

func dial(ctx context.Context, connect func(context.Context) (*Source, error)) *dialing {
	ctx, cancel := context.WithCancel(ctx)
	wait := sync.OnceValues(func() (*Source, error) {
		defer cancel()
		return connect(ctx)
	})
	go wait() //nolint:errcheck // the next call gets the same error
	return &dialing{wait: wait, cancel: cancel}
}

func (d *dialing) abandon(ctx context.Context) {
	d.cancel()
	if src, err := d.wait(); err == nil {
		src.Close(ctx)
	}
}

// Side returns a session for the questions that come up while Control is reading the next batch.
func (s *Source) Side(ctx context.Context) (_ *pgx.Conn, err error) {
	if s.side == nil || s.side.IsClosed() {
		s.side, err = s.Dialer.Connect(ctx)
	}
	return s.side, err
}

// Origin names the database for the state.
func (s *Source) Origin() state.Origin {
	return state.Origin{System: s.System.ID, Timeline: s.System.Timeline, Database: s.Server.Database, DatabaseOID: s.Server.DatabaseOID}
}

// CheckTimeline makes sure that a position which is about to be stored lies on the timeline that is stored with it.
// Only a standby can move to another timeline while its sessions last.
func (s *Source) CheckTimeline(ctx context.Context) error {
	if !s.Server.Standby || s.System.Timeline == 0 {
		return nil
	}
	now, err := Identify(ctx, s.Dialer)
	if err == nil && now.Timeline != s.System.Timeline {
		return pg.Lost(fmt.Errorf("it has moved to timeline %d", now.Timeline), "read the standby")
	}
	return err
}

// Close ends the sessions. Control goes last, because it holds the lock.
func (s *Source) Close(ctx context.Context) {
	_ = s.Forks.Drop(ctx) // the server drops them with their sessions
	s.Encoding.Close(ctx)
	if s.side != nil {
		source.Close(ctx, s.side.PgConn())
	}
	source.Close(ctx, s.Control.PgConn())
}

// System identifies a Postgres cluster and the history of its log.
type System struct {
	// Without a replication session Timeline is 0, and ID is "" if the role may not read it.
	ID       string
	Timeline int
	// forks holds, for each earlier timeline that this one descends from, the position at which it was left.
	forks map[int]cdc.LSN
}

// Identify asks the cluster for its identity and timeline, on a replication session of its own.
func Identify(ctx context.Context, dialer *source.Source) (System, error) {
	replication, err := dialer.ConnectReplication(ctx)
	if err != nil {
		return System{}, err
	}
	defer source.Close(ctx, replication)
	row, err := pg.Command(ctx, replication, "IDENTIFY_SYSTEM", 2)
	if err != nil {
		return System{}, pg.Explain(err, "identify the source")
	}
	system := System{ID: string(row[0]), forks: map[int]cdc.LSN{}}
	if system.Timeline, err = strconv.Atoi(string(row[1])); err != nil || system.Timeline == 1 {
		return system, err
	}
	row, err = pg.Command(ctx, replication, "TIMELINE_HISTORY "+strconv.Itoa(system.Timeline), 2)
	if pg.Code(err) == pg.UndefinedFile {
		return system, nil
	}
	if err != nil {
		return System{}, pg.Explain(err, "read the source's timeline history")
	}
	for line := range strings.Lines(string(row[1])) {
		var fork cdc.LSN
		if fields := strings.Fields(line); len(fields) >= 2 && fork.UnmarshalText([]byte(fields[1])) == nil {
			timeline, _ := strconv.Atoi(fields[0]) // a comment gives 0, which is no timeline
			system.forks[timeline] = fork
		}
	}
	return system, nil
}

// Continues reports whether the cluster's log holds all that a timeline had up to a position.
func (s System) Continues(timeline int, position cdc.LSN) bool {
	return timeline == 0 || s.Timeline == 0 || timeline == s.Timeline || s.forks[timeline] >= position
}
