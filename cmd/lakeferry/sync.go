package main

import (
	"cmp"
	"slices"

	"github.com/spf13/cobra"

	"github.com/lakeferry/lakeferry/fleet"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader"
)

func newSyncCommand(c *console) *cobra.Command {
	cmd, p, temporal := syncFlags(c)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		err := p.run(cmd, args, func(config loader.Config) (err error) {
			if options := *temporal; options.Address != "" {
				if err := lake.CheckShared(config.Lake, config.Data); err != nil {
					return err
				}
				options.Logger = config.Logger
				client, err := c.dial(cmd, options)
				if err != nil {
					return err
				}
				defer client.Close()
				config.Copier = client.Copier(config)
			}
			c.observe(cmd, &config)
			c.report, err = loader.Sync(cmd.Context(), config)
			return err
		})
		return c.printReport(c.report, err)
	}
	return cmd
}

// syncFlags returns the command without its work, and what its flags fill in.
func syncFlags(c *console) (*cobra.Command, *pipeline, *fleet.Options) {
	cmd := &cobra.Command{
		Use:   "sync SOURCE LAKE",
		Short: "Copy a Postgres database into a lake, or catch the lake up",
		Long: `The first run copies every table. Each later run merges what changed, and exits.

SOURCE is a libpq URL or conninfo string; the PG* variables fill in what it
leaves out. LAKE is a folder, made if it is missing, or a catalog: sqlite:FILE,
duckdb:FILE or a Postgres URL. LAKEFERRY_SOURCE and LAKEFERRY_LAKE, or
lakeferry.yaml, may stand in for them, which keeps a password off the command
line.

--tables, --refresh, --append and --target-schema take lists with commas, and
may be repeated. The lake remembers each until a run gives another; an empty
one, as in --refresh '', clears it.

Ctrl-C or SIGTERM stops the run cleanly, and the next goes on from the last
commit. A second signal ends the process at once, which is safe too.

With --temporal, processes of 'lakeferry worker' copy the tables, --workers
ranges at a time, and this one commits them.`,
		Example: `  lakeferry sync postgres://ferry@db/shop ./lake
  lakeferry sync postgres://db/shop ./lake --tables 'public.*,!public.tmp_*'
  LAKEFERRY_SOURCE=postgres://ferry@db/shop lakeferry sync ./lake --json
  lakeferry sync --config shop.yaml --follow --metrics-addr 127.0.0.1:9187`,
	}
	p := newPipeline(cmd, c)
	flags, config := cmd.Flags(), &p.config
	p.addPlanFlags(cmd)
	p.addPolicyFlags(cmd)
	addChoiceFlag(cmd, &config.OnLostSlot, "on-lost-slot", "when the source has lost changes: fail, or copy every table again",
		loader.LostSlotStop, loader.LostSlotResync)
	flags.BoolVar(&config.Follow, "follow", false, "keep running, and commit the changes every --interval")
	flags.DurationVar(&config.Interval, "interval", 0, "time between the commits of --follow (default 5s)")
	flags.DurationVar(&config.RefreshInterval, "refresh-interval", 0, "time between copies of the refresh tables under --follow (default 15m)")
	flags.DurationVar(&config.MaxDuration, "max-duration", 0, "end the run at a commit before this time has passed")
	flags.DurationVar(&config.SnapshotFor, "snapshot-for", 0, "how long the first copy of a table with a key reads under one snapshot (default 15m)")
	flags.BoolVar(&config.NoCompact, "no-compact", false, "leave small files and deleted rows for maintain to clean up")
	addMetricsFlags(cmd)
	return cmd, p, addTemporalFlags(cmd)
}

// printReport prints the result of a run that has ended with err, if it has one, and returns the error.
func (c *console) printReport(report loader.Report, err error) error {
	switch {
	case c.json && (err == nil || report.Error != nil):
		return cmp.Or(err, c.printJSON(report))
	case err != nil && !slices.ContainsFunc(report.Tables, setAside):
		return err
	}
	return cmp.Or(err, printSummary(c.stdout, report, terminalWidth(c.stdout)))
}
