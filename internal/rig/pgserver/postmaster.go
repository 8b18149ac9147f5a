package pgserver

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"
)

var errPortTaken = errors.New("the port chosen for Postgres is in use")

type postmaster struct {
	cmd    *exec.Cmd
	exited chan struct{}
}

func (s *Server) launch(ctx context.Context) error {
	log, err := os.Create(filepath.Join(s.dir, "postgres.log"))
	if err != nil {
		return err
	}
	defer log.Close()

	cmd := command(context.WithoutCancel(ctx), s.owner, s.Bin("postgres"), "-D", s.dataDir(), "-p", strconv.Itoa(s.port))
	cmd.Stdout = log
	cmd.Stderr = log
	dieWithParent(cmd.SysProcAttr)
	process := &postmaster{cmd: cmd, exited: make(chan struct{})}
	started := make(chan error)
	go process.run(started)
	if err := <-started; err != nil {
		return fmt.Errorf("start Postgres: %w", err)
	}
	s.process = process

	for !s.ready() {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-process.exited:
			output := s.Log()
			if strings.Contains(output, "could not create any TCP/IP sockets") {
				return errPortTaken
			}
			return fmt.Errorf("the Postgres server did not start:\n%s", output)
		case <-time.After(10 * time.Millisecond):
		}
	}
	return nil
}

// Log returns what the server has logged since it last started.
func (s *Server) Log() string {
	output, err := os.ReadFile(filepath.Join(s.dir, "postgres.log"))
	if err != nil {
		return err.Error()
	}
	return string(output)
}

// ready reads the status line of the pid file, as pg_ctl does. A connection could reach a stranger on the same port.
func (s *Server) ready() bool {
	const statusLine = 7
	pidFile, err := os.ReadFile(filepath.Join(s.dataDir(), "postmaster.pid"))
	lines := bytes.Split(pidFile, []byte("\n"))
	return err == nil && len(lines) > statusLine &&
		string(lines[0]) == strconv.Itoa(s.process.cmd.Process.Pid) &&
		bytes.HasPrefix(lines[statusLine], []byte("ready"))
}

// run holds its thread for the life of the server, because Linux sends the parent-death signal when the thread
// that forked ends, not the process.
func (p *postmaster) run(started chan<- error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	defer close(p.exited)
	err := p.cmd.Start()
	started <- err
	if err == nil {
		_ = p.cmd.Wait() // An early exit is reported by launch, with the log.
	}
}

// shutDown asks for a fast shutdown, which writes a checkpoint.
func (p *postmaster) shutDown(ctx context.Context) error {
	_ = p.cmd.Process.Signal(syscall.SIGINT) // This fails only if it has ended already.
	select {
	case <-p.exited:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// abort asks for an immediate shutdown, in which the postmaster still waits for its children.
func (p *postmaster) abort() {
	_ = p.cmd.Process.Signal(syscall.SIGQUIT) // This fails only if it has ended already.
	<-p.exited
}
