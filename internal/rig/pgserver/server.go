// Package pgserver runs a throwaway Postgres server on loopback, for tests, the demo and benchmarks.
package pgserver

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
)

// Options adjusts a server. The zero value gives one that is ready for logical replication.
type Options struct {
	// Version, unless 0, is the major version to run, in place of the one that Locate finds.
	Version int
	// Extended runs the server that has pgvector and PostGIS instead, whatever its version.
	Extended bool
	// Settings are written to postgresql.conf, and win over this package's defaults.
	Settings map[string]string
	// HBA holds lines of pg_hba.conf. They come before the lines that trust every connection from loopback.
	HBA string
	// Files are written to the data folder by name, for settings that name a file, such as a TLS key.
	Files map[string][]byte
}

// Server is a running Postgres. Its methods that start or stop it must not be called at the same time.
type Server struct {
	install installation
	owner   *syscall.Credential
	dir     string
	port    int
	process *postmaster
	slot    string // Slot describes it.
}

// Start makes a cluster in a temporary folder and returns once it accepts connections. ctx covers only the start.
func Start(ctx context.Context, options Options) (*Server, error) {
	owner, err := unprivilegedUser()
	if err != nil {
		return nil, err
	}
	var install installation
	switch {
	case options.Extended:
		install, err = findExtended(ctx, owner)
	case options.Version == 0:
		install, err = findInstallation(ctx, owner)
	default:
		install, err = findVersion(ctx, owner, options.Version)
	}
	if err != nil {
		return nil, err
	}
	return start(ctx, install, owner, func(s *Server) error { return s.initialize(ctx, options) })
}

// start runs a server on the data folder that fill makes.
func start(ctx context.Context, install installation, owner *syscall.Credential, fill func(*Server) error) (*Server, error) {
	dir, err := makeFolder(owner)
	if err != nil {
		return nil, err
	}
	s := &Server{install: install, owner: owner, dir: dir}
	if err := fill(s); err != nil {
		return nil, errors.Join(err, s.Stop())
	}
	// Another process can take the port between our choosing it and Postgres binding it.
	for range 5 {
		if s.port, err = freePort(ctx); err != nil {
			break
		}
		if err = s.launch(ctx); !errors.Is(err, errPortTaken) {
			break
		}
	}
	if err != nil {
		return nil, errors.Join(err, s.Stop())
	}
	return s, nil
}

// URL returns the address of a database, for the superuser postgres.
func (s *Server) URL(database string) string {
	u := url.URL{
		Scheme:   "postgres",
		User:     url.User("postgres"),
		Host:     net.JoinHostPort("127.0.0.1", strconv.Itoa(s.port)),
		Path:     "/" + database,
		RawQuery: "sslmode=disable",
	}
	return u.String()
}

// Bin returns the path of a program that came with the server, such as psql or pgbench.
func (s *Server) Bin(name string) string { return filepath.Join(s.install.bin, name) }

// Version returns the server's major version.
func (s *Server) Version() int { return s.install.version }

// Restart shuts the server down cleanly, which ends all its connections, and starts it again on the same port.
func (s *Server) Restart(ctx context.Context) error {
	if err := s.process.shutDown(ctx); err != nil {
		return err
	}
	return s.launch(ctx)
}

// Upgrade moves the server to a new cluster of the same release with pg_upgrade, which does all that it does between two
// releases, and starts it again on the same port. pg_upgrade connects through a socket in the server's folder, so the HBA
// of both clusters must trust local connections.
func (s *Server) Upgrade(ctx context.Context, options Options) error {
	if err := s.process.shutDown(ctx); err != nil {
		return err
	}
	old := filepath.Join(s.dir, "old")
	if err := os.Rename(s.dataDir(), old); err != nil {
		return err
	}
	if err := s.initialize(ctx, options); err != nil {
		return err
	}
	port := strconv.Itoa(s.port)
	upgrade := command(ctx, s.owner, s.Bin("pg_upgrade"), "--username=postgres", "--old-bindir", s.install.bin, "--no-sync",
		"--old-datadir", old, "--new-datadir", s.dataDir(), "--old-port", port, "--new-port", port)
	upgrade.Dir = s.dir
	if out, err := upgrade.CombinedOutput(); err != nil {
		return fmt.Errorf("pg_upgrade: %w\n%s", err, out)
	}
	return s.launch(ctx)
}

// SkipTo restarts the server with another id for its next transaction. It must have no prepared one, and all rows frozen.
func (s *Server) SkipTo(ctx context.Context, xid uint32) error {
	if err := s.process.shutDown(ctx); err != nil {
		return err
	}
	// A file of the commit log has two bits for each of 2^20 transactions.
	if err := s.writeFile(fmt.Sprintf("pg_xact/%04X", xid>>20), make([]byte, 1<<18)); err != nil {
		return err
	}
	id := fmt.Sprint(xid)
	if out, err := command(ctx, s.owner, s.Bin("pg_resetwal"), "-x", id, "-u", id, s.dataDir()).CombinedOutput(); err != nil {
		return fmt.Errorf("pg_resetwal: %w\n%s", err, out)
	}
	return s.launch(ctx)
}

// Crash ends the server without a checkpoint and starts it again on the same port, which replays its WAL. Slots go back
// to the positions that they had at the last checkpoint.
func (s *Server) Crash(ctx context.Context) error {
	s.process.abort()
	return s.launch(ctx)
}

// Stop ends the server and removes its folder. Calling it again does nothing.
func (s *Server) Stop() error {
	if s.process != nil {
		s.process.abort()
	}
	return os.RemoveAll(s.dir)
}

func (s *Server) dataDir() string { return filepath.Join(s.dir, "data") }

func freePort(ctx context.Context) (int, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return 0, fmt.Errorf("find a free port: %w", err)
	}
	return listener.Addr().(*net.TCPAddr).Port, listener.Close()
}
