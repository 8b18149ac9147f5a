package testenv

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"sync"
)

type temporalServer struct {
	daemon
	address string
}

var sharedTemporal struct {
	once   sync.Once
	server *temporalServer
	err    error
}

// Temporal returns the address of the server that the tests of one binary share. Each needs a task queue of its own.
func Temporal(t T) string {
	t.Helper()
	sharedTemporal.once.Do(func() { sharedTemporal.server, sharedTemporal.err = startTemporal() })
	if sharedTemporal.err != nil {
		t.Fatalf("start Temporal: %v", sharedTemporal.err)
	}
	return sharedTemporal.server.address
}

// StartTemporal starts a server for one test, and returns its address.
func StartTemporal(t T) string {
	t.Helper()
	server, err := startTemporal()
	if err != nil {
		t.Fatalf("start Temporal: %v", err)
	}
	t.Cleanup(func() {
		if err := server.stop(); err != nil {
			t.Errorf("stop Temporal: %v", err)
		}
	})
	return server.address
}

func stopSharedTemporal() error {
	if sharedTemporal.server == nil {
		return nil
	}
	return sharedTemporal.server.stop()
}

func startTemporal() (*temporalServer, error) {
	program, err := findProgram("LAKEFERRY_TEMPORAL_CLI", "temporal", "temporal", "bin", "temporal")
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "lakeferry-temporal-")
	if err != nil {
		return nil, err
	}
	s := &temporalServer{daemon: daemon{dir: dir}}
	// A developer's own profile must not lead the program to another server.
	plain := []string{"--disable-config-env", "--disable-config-file", "--env-file", dir + "/none.yaml"}
	// Another process can take the port between our choosing it and the server binding it.
	for range 3 {
		var ports []int
		if ports, err = freePorts(1); err != nil {
			continue
		}
		s.address = fmt.Sprint("127.0.0.1:", ports[0])
		args := append([]string{"server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", strconv.Itoa(ports[0])}, plain...)
		err = s.launch(program, args, func(ctx context.Context) error {
			describe := []string{"task-queue", "describe", "--address", s.address, "--task-queue", "ready"}
			return exec.CommandContext(ctx, program, append(describe, plain...)...).Run()
		})
		if err == nil {
			return s, nil
		}
	}
	return nil, errors.Join(err, s.stop())
}
