package main

import (
	"context"
	"log/slog"
	"slices"

	"github.com/lakeferry/lakeferry/cmd/lakeferry/internal/config"
	"github.com/lakeferry/lakeferry/fleet"
)

func (c *call) dial(ctx context.Context, log *slog.Logger) (*fleet.Client, error) {
	options := c.settings.Temporal
	if options.Address == "" {
		return nil, usageError(c.cmd, "%s needs the address of a Temporal server", c.cmd.Name()).
			WithHint("add --temporal HOST:PORT; `temporal server start-dev` runs one at localhost:7233")
	}
	options.Logger = log
	return fleet.Dial(ctx, options)
}

// as returns a call of another command with the same file, but without flags, variables or arguments.
func (c *call) as(other *command) *call {
	return &call{command: other, cmd: c.cmd, values: values{}, file: c.file}
}

// fleetPipelines returns all pipelines of the file, after the checks that sync and maintain make of them.
// Without a file, the one pipeline comes from variables alone.
func (c *call) fleetPipelines() ([]*config.Pipeline, error) {
	pipelines, _, err := c.as(syncCommand).choosePipelines()
	if err == nil {
		_, _, err = c.as(maintainCommand).choosePipelines()
	}
	return pipelines, err
}

// firstOfLake reports whether a pipeline is the one under whose name its lake is maintained.
func firstOfLake(pipelines []*config.Pipeline, i int) bool {
	return !slices.ContainsFunc(pipelines[:i], func(other *config.Pipeline) bool { return sameLake(pipelines[i], other) })
}
