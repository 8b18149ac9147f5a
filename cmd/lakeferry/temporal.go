package main

import (
	"cmp"
	"context"
	"slices"

	"github.com/spf13/cobra"

	"github.com/lakeferry/lakeferry/cmd/lakeferry/internal/config"
	"github.com/lakeferry/lakeferry/fleet"
)

// fleetCommands take neither SOURCE nor LAKE, and work on all pipelines of the file at once.
var fleetCommands = []string{"worker", "schedule"}

func addTemporalFlags(cmd *cobra.Command) *fleet.Options {
	o, flags := &fleet.Options{}, cmd.Flags()
	flags.StringVar(&o.Address, "temporal", "", "`address` of the Temporal server through which workers share the work, such as localhost:7233")
	flags.StringVar(&o.Namespace, "temporal-namespace", "", "`name` of the Temporal namespace (default \"default\")")
	flags.StringVar(&o.Queue, "temporal-queue", "", "`name` of the task queue, whose workers all know the same pipelines (default \"lakeferry\")")
	flags.BoolVar(&o.TLS, "temporal-tls", false, "use TLS for Temporal; a certificate or an API key implies it")
	flags.StringVar(&o.CA, "temporal-ca", "", "PEM `file` of the authorities to trust for Temporal (default: the system's)")
	flags.StringVar(&o.Cert, "temporal-cert", "", "PEM `file` of the client's certificate for Temporal")
	flags.StringVar(&o.Key, "temporal-key", "", "PEM `file` of that certificate's private key")
	flags.StringVar(&o.APIKey, "temporal-api-key", "", "`secret` that Temporal admits; give it as a variable or in the file")
	return o
}

func (c *console) dial(cmd *cobra.Command, options fleet.Options) (*fleet.Client, error) {
	if options.Address == "" {
		return nil, usageError(cmd, "%s needs the address of a Temporal server", cmd.Name()).
			WithHint("add --temporal HOST:PORT; `temporal server start-dev` runs one at localhost:7233")
	}
	options.Logger = cmp.Or(options.Logger, c.logger())
	return fleet.Dial(cmd.Context(), options)
}

// fleetPipelines applies the file's settings for the process, and returns its pipelines. Without a file the one
// pipeline is nil, and comes from variables alone.
func (c *console) fleetPipelines(cmd *cobra.Command) ([]*config.Pipeline, error) {
	file, err := loadFile(cmd)
	if err != nil || file == nil {
		return []*config.Pipeline{nil}, err
	}
	if err := c.apply(cmd, file.Top, isGlobal); err != nil || len(file.Pipelines) == 0 {
		return []*config.Pipeline{file.Top}, err
	}
	// This makes the checks that sync and maintain make of a file with several pipelines.
	for _, other := range []*cobra.Command{newSyncCommand(&console{}), newMaintainCommand(&console{})} {
		if _, _, err := choosePipelines(other, nil, file); err != nil {
			return nil, err
		}
	}
	return file.Pipelines, nil
}

// settle gives a new command the settings that it would have if it were run, without arguments, for one pipeline.
func (c *console) settle(ctx context.Context, cmd *cobra.Command, p *config.Pipeline) ([]string, error) {
	addFileFlags(cmd)
	cmd.Flags().VisitAll(widenSpellings)
	cmd.SetContext(ctx)
	if p != nil && p.Name != "" {
		_ = cmd.Flags().Set("name", p.Name) // any text is accepted
	}
	if err := applyEnvironment(cmd); err != nil {
		return nil, err
	}
	return c.configure(cmd, nil, p)
}

// firstOfLake reports whether a pipeline is the one under whose name its lake is maintained.
func firstOfLake(pipelines []*config.Pipeline, i int) bool {
	return !slices.ContainsFunc(pipelines[:i], func(other *config.Pipeline) bool { return sameLake(pipelines[i], other) })
}
