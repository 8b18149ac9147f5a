// Lakeferry mirrors a Postgres database into DuckLake. docs/cli.md is its reference.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/lakeferry/lakeferry/fault"
)

func main() {
	os.Exit(run(untilSignal(), os.Args[1:], &console{stdout: os.Stdout, stderr: os.Stderr}))
}

// untilSignal returns a context that the first Ctrl-C or SIGTERM cancels. The second ends the process, which is as
// safe as a crash: the next run goes on from the last commit.
func untilSignal() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		<-signals
		cancel()
		<-signals
		os.Exit(int(fault.Interrupted))
	}()
	return ctx
}
