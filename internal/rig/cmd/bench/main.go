// Bench runs `lakeferry bench` on a throwaway Postgres. `make bench` runs it.
//
// BENCH_LATENCY is the time of a round trip to the catalog and to the object store.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"regexp"
	"strings"
	"syscall"
	"time"

	"github.com/lakeferry/lakeferry/internal/rig/pgserver"
	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

// settings keep commits durable, lineitem in the server's cache, and checkpoints out of the timed runs.
var settings = map[string]string{
	"fsync":                "on",
	"shared_buffers":       "1GB",
	"maintenance_work_mem": "256MB",
	"max_wal_size":         "16GB",
	"checkpoint_timeout":   "1d",
}

var (
	needsStore    = regexp.MustCompile(`--workloads[ =]\S*\b(all|copy|catch-up|object-store|fleet)\b`)
	needsTemporal = regexp.MustCompile(`--workloads[ =]\S*\bfleet\b`)
)

// storeOwner stands in for the test that a store belongs to.
type storeOwner struct{ cleanUps []func() }

func (*storeOwner) Helper()            {}
func (o *storeOwner) Cleanup(f func()) { o.cleanUps = append(o.cleanUps, f) }
func (*storeOwner) Errorf(format string, a ...any) {
	fmt.Fprintf(os.Stderr, "bench: "+format+"\n", a...)
}

// Fatalf unwinds the stack, so that Postgres is stopped.
func (*storeOwner) Fatalf(format string, a ...any) { panic(failure{fmt.Errorf(format, a...)}) }

type failure struct{ error }

func (o *storeOwner) cleanUp() {
	for _, f := range o.cleanUps {
		f()
	}
}

func main() {
	if len(os.Args) < 2 {
		fmt.Fprintln(os.Stderr, "usage: bench PATH-OF-LAKEFERRY [FLAGS]")
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1], os.Args[2:])
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, program string, flags []string) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			failed, ok := cause.(failure)
			if !ok {
				panic(cause)
			}
			err = errors.Join(failed.error, err)
		}
	}()
	server, err := pgserver.Start(ctx, pgserver.Options{Settings: settings})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, server.Stop()) }()
	cmd := exec.CommandContext(ctx, program, append([]string{"bench", "--checkpoint"}, flags...)...)
	cmd.Env = append(os.Environ(), "LAKEFERRY_SOURCE="+server.URL("postgres"))
	// An idle SeaweedFS takes some CPU time, so it runs only if it may be needed.
	if needsStore.MatchString(strings.Join(flags, " ")) {
		latency, err := time.ParseDuration(cmp.Or(os.Getenv("BENCH_LATENCY"), "20ms"))
		if err != nil {
			return fmt.Errorf("BENCH_LATENCY: %w", err)
		}
		var owner storeOwner
		defer owner.cleanUp()
		store := testenv.StartS3(&owner)
		cmd.Env = append(append(cmd.Env, testenv.S3Environment()...),
			"LAKEFERRY_CATALOG="+delayed(&owner, server.URL("postgres"), latency),
			"LAKEFERRY_BUCKET="+store.Folder(), "LAKEFERRY_S3_ENDPOINT="+delayed(&owner, store.Endpoint(), latency))
		if needsTemporal.MatchString(strings.Join(flags, " ")) {
			cmd.Env = append(cmd.Env, "LAKEFERRY_TEMPORAL="+testenv.StartTemporal(&owner))
		}
	}
	cmd.Stdout = os.Stdout
	cmd.Stderr = os.Stderr
	// In a process group of its own it gets Ctrl-C once, from here. A second would end it before it has cleaned up.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	return cmd.Run()
}
