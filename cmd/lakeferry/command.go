package main

import (
	"cmp"
	"context"
	"errors"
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
	ownPipeline               // It needs a single pipeline, even of several that share a lake.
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

// These are the flags that several commands share. Each group starts and ends with a space, so that + joins them.
const (
	storeFlags    = " s3-endpoint s3-region s3-url-style s3-ssl "
	lakeFlags     = " metadata-schema catalog-auth" + storeFlags + "extension-dir "
	sessionFlags  = " source-auth memory lock-timeout stall-timeout mask-key" + lakeFlags
	pipelineFlags = " tables name workers decoders" + sessionFlags + "cpuprofile log-format json "
	// A command that works on a whole pipeline refuses --tables, because ignoring that could destroy more than was meant.
	wholePipelineFlags = " name" + sessionFlags + "log-format json "
	planFlags          = " new-tables refresh append target-schema history synced-at iceberg no-slot publication data "
	catalogFlags       = " iceberg-catalog iceberg-warehouse iceberg-prefix iceberg-sigv4 iceberg-token iceberg-credential iceberg-oauth-url iceberg-scope "
	policyFlags        = " unfit on-schema-change keep-going max-rate retry-for "
	temporalFlags      = " temporal temporal-namespace temporal-queue temporal-tls temporal-ca temporal-cert temporal-key temporal-api-key "
)

// addFlags gives cmd a flag for each setting. What the command line holds goes into given.
func addFlags(cmd *cobra.Command, settings []config.Setting, given values) {
	cmd.Flags().SortFlags = false
	for _, s := range settings {
		flag := cmd.Flags().VarPF(flagValue{s, given}, s.Name, "", s.Help)
		if s.Kind == config.Bool {
			flag.NoOptDefVal = "true"
		}
	}
}

// flagValue checks the texts of a flag and collects them.
type flagValue struct {
	setting config.Setting
	given   values
}

func (f flagValue) String() string { return f.setting.Default }

func (f flagValue) Set(text string) error {
	if _, ok := f.setting.Parse(text); !ok {
		return errors.New("bad value") // flagError words the message.
	}
	f.given[f.setting.Name] = append(f.given[f.setting.Name], config.Value{Text: text})
	return nil
}

var flagTypes = map[config.Kind]string{
	config.Bool: "bool", config.Integer: "int", config.Number: "float", config.Duration: "duration", config.Size: "size",
	config.List: "stringArray", config.Patterns: "stringArray",
}

// Type is what --help shows as the value, unless the help has a word in backquotes.
func (f flagValue) Type() string {
	return cmp.Or(flagTypes[f.setting.Kind], strings.Join(f.setting.Words, "|"), "string")
}
