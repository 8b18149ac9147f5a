package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/lakeferry/lakeferry/cmd/lakeferry/internal/config"
	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/fleet"
	"github.com/lakeferry/lakeferry/lake"
)

func newWorkerCommand(c *console) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "worker",
		Short: "Copy ranges and run schedules for Temporal, until stopped",
		Long: `Copies ranges of tables for 'sync --temporal', and runs the syncs and the
maintenance that 'schedule' has set up. Start any number, on any machines.

It reads its pipelines, once, from lakeferry.yaml, or a single one from
LAKEFERRY_SOURCE, LAKEFERRY_LAKE and the other variables of sync. No secret
passes through Temporal. Each lake needs a Postgres catalog and an object store.

Ctrl-C or SIGTERM hands the work under way to other workers, and exits with 0.`,
		Example: `  lakeferry worker --temporal localhost:7233
  lakeferry worker --config fleet.yaml --run-slots 4 --log-format json`,
		Args: noArguments,
	}
	cmd.Flags().SortFlags = false
	options := addTemporalFlags(cmd)
	var slots fleet.Slots
	cmd.Flags().IntVar(&slots.Copies, "copy-slots", 0, "ranges that a worker copies at once (default: one per CPU)")
	cmd.Flags().IntVar(&slots.Runs, "run-slots", 0, "syncs and maintenance runs that a worker does at once, each with its own --memory (default 2)")
	c.addLogFlag(cmd)

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		described, err := c.fleetPipelines(cmd)
		if err != nil {
			return err
		}
		pipelines := make([]fleet.Pipeline, len(described))
		for i, p := range described {
			if pipelines[i], err = workerPipeline(cmd.Context(), p); err != nil {
				return err
			}
		}
		client, err := c.dial(cmd, *options)
		if err != nil {
			return err
		}
		defer client.Close()
		return client.Work(cmd.Context(), pipelines, slots)
	}
	return cmd
}

// workerPipeline returns what sync and maintain would do for a pipeline.
func workerPipeline(ctx context.Context, p *config.Pipeline) (found fleet.Pipeline, err error) {
	own := &console{}
	cmd, settings, _ := syncFlags(own)
	args, err := own.settle(ctx, cmd, p)
	if err != nil {
		return found, err
	}
	if found.Sync, err = settings.complete(cmd, args); err != nil {
		if failure, ok := errors.AsType[*fault.Error](err); ok && failure.Code == "usage" {
			failure.Message = "a worker needs the source and the lake of pipeline " + pipelineName(cmd)
			failure.Hint = "give source and lake in " + config.DefaultName + ", or set LAKEFERRY_SOURCE and LAKEFERRY_LAKE"
		}
		return found, err
	}
	if err := lake.CheckShared(found.Sync.Lake, found.Sync.Data); err != nil {
		return found, fmt.Errorf("pipeline %s: %w", pipelineName(cmd), err)
	}
	own = &console{}
	cmd, maintenance := maintainFlags(own)
	if args, err = own.settle(ctx, cmd, p); err == nil {
		found.Maintain, err = maintenance(args)
	}
	return found, err
}
