package session

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/loader/internal/journal"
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

	side        *pgx.Conn
	lockTimeout time.Duration
}

// connect opens the control session, and fails unless the server can serve a sync.
func connect(ctx context.Context, dialer *source.Source, lockTimeout time.Duration, j *journal.Journal) (_ *Source, err error) {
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
	if server.Standby && !server.Feedback {
		j.Warn("the standby has hot_standby_feedback off, so vacuum on the primary can invalidate the slot; turn it on")
	}
	system, err := Identify(ctx, dialer)
	if err != nil {
		return nil, err
	}
	return &Source{
		Dialer: dialer, Control: control, Server: server, System: system, Encoding: dialer.Encoding(server), lockTimeout: lockTimeout,
	}, nil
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
	if !s.Server.Standby {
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
	s.Encoding.Close(ctx)
	if s.side != nil {
		source.Close(ctx, s.side.PgConn())
	}
	source.Close(ctx, s.Control.PgConn())
}
