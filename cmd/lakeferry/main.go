// Lakeferry mirrors a Postgres database into DuckLake. docs/cli.md is its reference.
package main

import (
	"context"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/lakeferry/lakeferry/cmd/lakeferry/internal/config"
	_ "github.com/lakeferry/lakeferry/cmd/lakeferry/internal/quickstart" // it must be linked in to take effect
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

// commands holds the commands that have no others above or below them.
var commands = []*command{
	attachCommand, checkCommand, completionCommand, destroyCommand, dropCommand, exportCommand, forgetCommand, initCommand,
	maintainCommand,
	queryCommand, resyncCommand, scheduleCommand, snapshotsCommand, statusCommand, syncCommand, verifyCommand, versionCommand,
	workerCommand,
}

func newRootCommand(c *console) *cobra.Command {
	root := newGroup("lakeferry", "Mirror a Postgres database into DuckLake",
		newGroup("config", "Describe "+config.DefaultName, schemaCommand.build(c)),
		newGroup("extensions", "Manage DuckDB's extensions", installCommand.build(c)),
		withBenchSubcommands(benchCommand.build(c), c),
	)
	for _, command := range commands {
		root.AddCommand(command.build(c))
	}
	root.Long = root.Short + `.

A setting can be a flag (--lock-timeout), a variable (LAKEFERRY_LOCK_TIMEOUT) or
a key in lakeferry.yaml (lock_timeout). A flag wins over its variable, and that
over the file.`
	root.Example = "  lakeferry sync postgres://ferry@db/shop ./lake\n  lakeferry query ./lake 'SELECT count(*) FROM public.orders'"
	root.SilenceErrors = true
	root.SilenceUsage = true
	root.SetFlagErrorFunc(flagError)
	root.SetUsageTemplate(strings.ReplaceAll(root.UsageTemplate(), ".FlagUsages ", ".FlagUsagesWrapped 80 "))
	root.SetOut(c.stdout)
	root.SetErr(c.stderr)
	return root
}

// newGroup returns a command that only holds others.
func newGroup(name, short string, commands ...*cobra.Command) *cobra.Command {
	group := &cobra.Command{
		Use:   name,
		Short: short,
		// Cobra's own check would repeat an unknown word, which may be a URL with a password.
		Args:                       cobra.ArbitraryArgs,
		RunE:                       commandError,
		ValidArgsFunction:          cobra.NoFileCompletions,
		SuggestionsMinimumDistance: 2,
	}
	group.AddCommand(commands...)
	return group
}

// run carries out a command line and returns the exit code.
func run(ctx context.Context, args []string, c *console) int {
	root := newRootCommand(c)
	root.SetArgs(args)
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	c.json = c.json || config.IsTrue(askedFor(cmd, args, "json"))
	if strings.EqualFold(askedFor(cmd, args, "log-format"), "json") {
		c.logFormat = "json"
	}
	failure := asFailure(ctx, err)
	c.printFailure(failure)
	return failure.ExitCode
}
