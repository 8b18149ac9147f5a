package main

import (
	"cmp"
	"context"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/lakeferry/lakeferry/cmd/lakeferry/internal/config"
)

func variableName(setting string) string {
	return "LAKEFERRY_" + strings.ToUpper(strings.ReplaceAll(setting, "-", "_"))
}

// variable returns the variable of a flag or an argument. An empty one counts as not set.
func variable(setting string) string { return strings.TrimSpace(os.Getenv(variableName(setting))) }

// applyEnvironment gives each flag that is not on the command line the value of its variable.
func applyEnvironment(cmd *cobra.Command) error {
	var err error
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		value := variable(flag.Name)
		if err != nil || flag.Changed || flag.Name == "help" || value == "" {
			return
		}
		// Set for sync, this variable would keep resync from replacing a lost slot.
		if cmd.Name() == "resync" && flag.Name == "tables" {
			return
		}
		if cmd.Flags().Set(flag.Name, value) != nil {
			err = valueError(cmd, variableName(flag.Name), flag)
		}
	})
	return err
}

type pipelineKey struct{}

func withPipeline(ctx context.Context, p *config.Pipeline) context.Context {
	return context.WithValue(ctx, pipelineKey{}, p)
}

// fileOperand returns "source" or "lake" from the file. Its text is empty if there is none.
func fileOperand(cmd *cobra.Command, name string) (config.Value, error) {
	p, ok := cmd.Context().Value(pipelineKey{}).(*config.Pipeline)
	if !ok {
		return config.Value{}, nil
	}
	values, err := p.Get(name)
	if len(values) == 0 {
		return config.Value{}, err
	}
	return values[0], nil
}

// operand returns "source" or "lake" for a command line that leaves it out: its variable, else the file's value.
func operand(cmd *cobra.Command, name string) (string, error) {
	if text := variable(name); text != "" {
		return text, nil
	}
	value, err := fileOperand(cmd, name)
	return value.Text, err
}

// sourceAndLake takes SOURCE and LAKE from the arguments, and those that are left out from their variables or the file.
func sourceAndLake(cmd *cobra.Command, args []string) (source, lake string, err error) {
	switch {
	case len(args) > 2:
		return "", "", usageError(cmd, "%s takes SOURCE and LAKE, but got %d arguments", cmd.Name(), len(args)).
			WithHint("put quotes around a pattern with * and around an argument with spaces")
	case len(args) == 2:
		source, lake = args[0], args[1]
	default:
		var lakeErr error
		source, err = operand(cmd, "source")
		if lake, lakeErr = operand(cmd, "lake"); err != nil || lakeErr != nil {
			return "", "", cmp.Or(err, lakeErr)
		}
	}
	switch {
	case len(args) != 1:
	case source == "":
		source = args[0]
	case lake == "":
		lake = args[0]
	default:
		// A guess could be harmful, as a Postgres URL is valid in both places.
		return "", "", usageError(cmd, "variables or the file give both SOURCE and LAKE, so one argument could mean either").
			WithHint("give both SOURCE and LAKE, or neither")
	}
	if source == "" || lake == "" {
		return "", "", usageError(cmd, "%s needs SOURCE and LAKE", cmd.Name()).WithHint(
			"run `%s postgres://USER@HOST/DATABASE ./lake`, set LAKEFERRY_SOURCE and LAKEFERRY_LAKE, or give source and lake in %s",
			cmd.CommandPath(), config.DefaultName)
	}
	// A script with CRLF line ends must not make a second lake.
	return source, strings.TrimRight(lake, "\r\n"), nil
}
