package main

import (
	"context"
	"fmt"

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
