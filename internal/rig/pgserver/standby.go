package pgserver

import (
	"context"
	"fmt"
	"maps"
	"strconv"
	"sync/atomic"
)

var standbys atomic.Int64

// Standby starts a hot standby that streams from s through a physical slot, with hot_standby_feedback on and a
// database in primary_conninfo, as logical decoding there and slot synchronization need. It has the settings of s,
// unless the options say otherwise. The caller must Stop it.
func (s *Server) Standby(ctx context.Context, options Options) (*Server, error) {
	return start(ctx, s.install, s.owner, func(standby *Server) error {
		standby.slot = fmt.Sprintf("standby_%d", standbys.Add(1))
		if err := s.backUp(ctx, standby, "--create-slot", "--slot", standby.slot); err != nil {
			return err
		}
		settings := map[string]string{
			"primary_conninfo":     fmt.Sprintf("host=127.0.0.1 port=%d user=postgres dbname=postgres sslmode=disable", s.port),
			"primary_slot_name":    standby.slot,
			"hot_standby_feedback": "on",
			// The primary learns soon what the standby has replayed and which rows it still needs.
			"wal_receiver_status_interval": "1s",
		}
		maps.Copy(settings, options.Settings)
		options.Settings = settings
		if err := standby.configure(options); err != nil {
			return err
		}
		return standby.writeFile("standby.signal", nil)
	})
}

// Slot returns the name of a standby's physical slot on its primary, for synchronized_standby_slots.
func (s *Server) Slot() string { return s.slot }

// Promote makes a standby a primary on a new timeline, and returns once it accepts writes.
func (s *Server) Promote(ctx context.Context) error {
	promote := command(ctx, s.owner, s.Bin("pg_ctl"), "promote", "--wait", "--pgdata", s.dataDir())
	if out, err := promote.CombinedOutput(); err != nil {
		return fmt.Errorf("pg_ctl promote: %w\n%s", err, out)
	}
	return nil
}

// Clone starts a server from a base backup of s, as a restore would: the same cluster on the same timeline, without
// slots. The caller must Stop it.
func (s *Server) Clone(ctx context.Context, options Options) (*Server, error) {
	return start(ctx, s.install, s.owner, func(clone *Server) error {
		if err := s.backUp(ctx, clone); err != nil {
			return err
		}
		return clone.configure(options)
	})
}

// ColdClone is Clone from a copy of the files, as a disk snapshot would give, so it has the slots too. s is shut
// down meanwhile.
func (s *Server) ColdClone(ctx context.Context, options Options) (*Server, error) {
	return start(ctx, s.install, s.owner, func(clone *Server) error {
		if err := s.process.shutDown(ctx); err != nil {
			return err
		}
		if out, err := command(ctx, s.owner, "cp", "-Rp", s.dataDir(), clone.dataDir()).CombinedOutput(); err != nil {
			return fmt.Errorf("copy the data folder: %w\n%s", err, out)
		}
		if err := s.launch(ctx); err != nil {
			return err
		}
		return clone.configure(options)
	})
}

func (s *Server) backUp(ctx context.Context, to *Server, args ...string) error {
	backup := command(ctx, s.owner, s.Bin("pg_basebackup"), append(args, "--pgdata", to.dataDir(),
		"--host=127.0.0.1", "--port", strconv.Itoa(s.port), "--username=postgres", "--checkpoint=fast", "--no-sync", "--no-manifest")...)
	if out, err := backup.CombinedOutput(); err != nil {
		return fmt.Errorf("pg_basebackup: %w\n%s", err, out)
	}
	return nil
}
