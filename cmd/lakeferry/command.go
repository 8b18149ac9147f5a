package main

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lakeferry/lakeferry/cmd/lakeferry/internal/config"
)

// command describes a subcommand. It holds no values: each call has its own.
type command struct {
	use, short, long, example string

	operands operands
	reach    reach
	// flags names rows of the table in internal/config/settings.go, in the order of --help.
	flags string
	run   func(context.Context, *call) error
}

// operands says which arguments a command takes.
type operands int

const (
	noOperands operands = iota
	otherOperands
	sourceAndLake
	lakeAlone
	lakeAndOneMore
)

// reach says what a command works on, if the file has several pipelines and --name picks none.
type reach int

const (
	noFile       reach = iota // The command reads no file.
	onePipeline               // It needs a single pipeline or lake.
	eachPipeline              // It runs once for each pipeline or lake.
	wholeFile                 // It runs once, and looks at the pipelines itself.
)

func (c *command) name() string { return strings.Fields(c.use)[0] }

func (c *command) takesLake() bool { return c.operands >= sourceAndLake }

// bind returns the command's settings, which store their values in s.
func (c *command) bind(s *config.Settings) []config.Setting {
	return s.Bind(c.name(), strings.Fields(c.flags))
}

func (c *command) settings() []config.Setting { return c.bind(new(config.Settings)) }

// build returns the command as cobra needs it.
func (c *command) build(out *console) *cobra.Command {
	cmd := &cobra.Command{Use: c.use, Short: c.short, Long: c.long, Example: c.example}
	if c.operands == noOperands {
		cmd.Args = noArguments
	}
	given := values{}
	addFlags(cmd, c.settings(), given)
	addCompletions(cmd, c, given)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return (&call{command: c, cmd: cmd, out: out, args: args, values: given}).start(cmd.Context())
	}
	return cmd
}
