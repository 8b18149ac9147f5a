package main

import (
	"cmp"
	"context"
	"slices"

	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader"
)

var syncCommand = &command{
	use:   "sync SOURCE LAKE",
	short: "Copy a Postgres database into a lake, or catch the lake up",
	long: `The first run copies every table. Each later run merges what changed, and exits.

SOURCE is a libpq URL or conninfo string; the PG* variables fill in what it
leaves out. LAKE is a folder, made if it is missing, or a catalog: sqlite:FILE,
duckdb:FILE or a Postgres URL. LAKEFERRY_SOURCE and LAKEFERRY_LAKE, or
lakeferry.yaml, may stand in for them, which keeps a password off the command
line.

--tables, --refresh, --append and --target-schema take lists with commas, and
may be repeated. The lake remembers each until a run gives another; an empty
one, as in --refresh '', clears it.

With --no-slot, each run scans the tables for changes instead of reading a slot.
That needs only SELECT, and works on any standby.

Ctrl-C or SIGTERM stops the run cleanly, and the next goes on from the last
commit. A second signal ends the process at once, which is safe too.

With --temporal, processes of 'lakeferry worker' copy the tables, --workers
ranges at a time, and this one commits them.`,
	example: `  lakeferry sync postgres://ferry@db/shop ./lake
  lakeferry sync postgres://db/shop ./lake --tables 'public.*,!public.tmp_*'
  LAKEFERRY_SOURCE=postgres://ferry@db/shop lakeferry sync ./lake --json
  lakeferry sync --config shop.yaml --follow --metrics-addr 127.0.0.1:19187`,
	operands: sourceAndLake,
	reach:    eachPipeline,
	flags: pipelineFlags + planFlags + policyFlags + catalogFlags +
		"on-lost-slot follow interval refresh-interval iceberg-interval max-duration snapshot-for no-compact metrics-addr metrics-file" +
		temporalFlags + "config",
	run: runSync,
}

func runSync(ctx context.Context, c *call) (err error) {
	c.out.report, err = withLoader(c, func(config loader.Config) (loader.Report, error) {
		if c.settings.Temporal.Address != "" {
			if err := lake.CheckShared(config.Lake, config.Data); err != nil {
				return loader.Report{}, err
			}
			client, err := c.dial(ctx, config.Logger)
			if err != nil {
				return loader.Report{}, err
			}
			defer client.Close()
			config.Copier = client.Copier(config)
		}
		c.out.observe(c.pipelineName(), &config)
		return loader.Sync(ctx, config)
	})
	return c.out.printReport(c.out.report, err)
}

// printReport prints the result of a run that has ended with err, if it has one, and returns the error.
func (c *console) printReport(report loader.Report, err error) error {
	if err != nil && (report.Error == nil || !c.json && !slices.ContainsFunc(report.Tables, setAside)) {
		return err
	}
	return cmp.Or(err, c.print(report, summarize(report, c.width())))
}

var resyncCommand = &command{
	use:   "resync SOURCE LAKE",
	short: "Copy tables again, or recover from a lost slot",
	long: `Reads tables again in full and catches the others up. Readers see the old rows
until one commit replaces those that differ.

--tables limits what is copied. It does not change what is mirrored. Without
it, resync also replaces a slot that is missing, invalidated or ahead of the
lake, and accepts a restored or upgraded source with the same database name.`,
	example: `  lakeferry resync postgres://ferry@db/shop ./lake
  lakeferry resync postgres://ferry@db/shop ./lake --tables orders,customers`,
	operands: sourceAndLake,
	reach:    onePipeline,
	flags:    pipelineFlags + policyFlags + catalogFlags + "new-tables no-slot config",
	run:      runResync,
}

func runResync(ctx context.Context, c *call) error {
	only, err := c.readIntent()
	if err != nil {
		return err
	}
	return c.out.printReport(withLoader(c, func(config loader.Config) (loader.Report, error) {
		return loader.Resync(ctx, loader.ResyncConfig{Config: config, Only: only})
	}))
}
