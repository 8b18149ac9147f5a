package main

import (
	"context"
	"fmt"
	"log/slog"
	"slices"

	"github.com/lakeferry/lakeferry/cmd/lakeferry/internal/config"
	"github.com/lakeferry/lakeferry/fleet"
	"github.com/lakeferry/lakeferry/lake"
)

var workerCommand = &command{
	use:   "worker",
	short: "Copy ranges and run schedules for Temporal, until stopped",
	long: `Copies ranges of tables for 'sync --temporal', and runs the syncs and the
maintenance that 'schedule' has set up. Start any number, on any machines.

It reads its pipelines, once, from lakeferry.yaml, or a single one from
LAKEFERRY_SOURCE, LAKEFERRY_LAKE and the other variables of sync. No secret
passes through Temporal. Each lake needs a Postgres catalog and an object store.

Ctrl-C or SIGTERM hands the work under way to other workers, and exits with 0.`,
	example: `  lakeferry worker --temporal localhost:7233
  lakeferry worker --config fleet.yaml --run-slots 4 --log-format json`,
	reach: wholeFile,
	flags: temporalFlags + "copy-slots run-slots log-format config",
	run:   runWorker,
}

func runWorker(ctx context.Context, c *call) error {
	described, err := c.fleetPipelines()
	if err != nil {
		return err
	}
	pipelines := make([]fleet.Pipeline, len(described))
	for i, p := range described {
		if pipelines[i], err = workerPipeline(c, p); err != nil {
			return err
		}
	}
	client, err := c.dial(ctx, c.out.logger())
	if err != nil {
		return err
	}
	defer client.Close()
	return client.Work(ctx, pipelines, c.settings.Slots)
}

// workerPipeline returns what sync and maintain would do for a pipeline, if they were given no flags.
func workerPipeline(c *call, p *config.Pipeline) (found fleet.Pipeline, err error) {
	read := func(other *command) (*call, error) {
		own := c.as(other)
		if p.Name != "" {
			own.values["name"] = []config.Value{{Text: p.Name}} // LAKEFERRY_NAME must not rename every pipeline.
		}
		if err := own.readVariables(); err != nil {
			return nil, err
		}
		return own, own.readPipeline(p)
	}
	sync, err := read(syncCommand)
	if err != nil {
		return found, err
	}
	found.Sync = sync.settings.Loader
	if found.Sync.Source, found.Sync.Lake, err = sync.bothOperands(); err != nil {
		return found, err
	}
	if found.Sync.Source == "" || found.Sync.Lake == "" {
		return found, usageError(c.cmd, "a worker needs the source and the lake of pipeline %s", sync.pipelineName()).
			WithHint("give source and lake in %s, or set LAKEFERRY_SOURCE and LAKEFERRY_LAKE", config.DefaultName)
	}
	if err := lake.CheckShared(found.Sync.Lake, found.Sync.Data); err != nil {
		return found, fmt.Errorf("pipeline %s: %w", sync.pipelineName(), err)
	}
	maintain, err := read(maintainCommand)
	if err == nil {
		found.Maintain, err = maintain.maintainConfig()
	}
	return found, err
}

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
