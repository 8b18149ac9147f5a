package main

import (
	"bytes"
	"cmp"
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lakeferry/lakeferry/bench"
)

var benchCommand = &command{
	use:   "bench SOURCE",
	short: "Measure lakeferry against what Postgres can send, and against other loaders",
	long: `Generates tables and changes in a scratch database on SOURCE's server, times
lakeferry and the baselines on them, checks every lake, and removes it all.
This loads the server heavily: do not point it at one that is in production.

Workloads
  copy      lineitem, partitioned, vortex, masked, filtered, iceberg, narrow,
            wide, documents, shop, toast, vectors (needs pgvector), many-tables
  catch-up  scattered, history, soft-delete, masked-changes, filtered-changes,
            iceberg-changes, one-transaction, hot-keys, append, few-changes,
            iceberg-few, aged, integer-keys, text-keys, composite-keys, keyless,
            generated, text-path, checkouts, toast-updates, pgbench, aged-tables
  differences
            no-slot-idle, no-slot-few, no-slot-scattered, no-slot-text-keys,
            no-slot-log, no-slot-tables, lost-slot
  idle      idle-few, idle-many
  commands  export, export-iceberg, export-vortex, query, maintain, purge,
            check, status
  follow    follow
  growth    scattered-5x, scattered-10x, few-changes-10x; not part of all
  With --catalog and --bucket: object-store, fleet, object-store-changes,
  object-store-few
Baselines
  copy      floor, duckdb, appender, dlt, api, temporal (needs --temporal)
  catch-up  floor, walsender, statements, fresh, one-decoder, api
  differences
            first-copy
  idle      api
  commands  duckdb`,
	example: `  lakeferry bench postgres://ferry@db/postgres --scale 0.1
  lakeferry bench postgres://db/postgres --workloads all --baselines all --json`,
	operands: otherOperands,
	flags: "workloads baselines scale repeat checkpoint soak catalog bucket" + storeFlags +
		"temporal workers decoders memory dir extension-dir cpuprofile svg json",
	run: runBench,
}

// withBenchSubcommands adds the commands through which a benchmark starts its processes. They are not for users.
func withBenchSubcommands(cmd *cobra.Command, c *console) *cobra.Command {
	for name, work := range bench.Subcommands() {
		cmd.AddCommand(&cobra.Command{
			Use: name, Hidden: true, DisableFlagParsing: true,
			RunE: func(cmd *cobra.Command, args []string) error { return work(cmd.Context(), args, c.stdout) },
		})
	}
	return cmd
}

func runBench(ctx context.Context, c *call) (err error) {
	s := &c.settings
	config := s.Bench
	config.S3 = s.Loader.S3
	config.Workers = s.Loader.Workers
	config.Decoders = s.Loader.Decoders
	config.Memory = s.Loader.Memory
	config.ExtensionDir = s.Loader.ExtensionDir
	config.Source = variable("source")
	if len(c.args) > 0 {
		config.Source = c.args[0]
	}
	if len(c.args) > 1 || config.Source == "" {
		return usageError(c.cmd, "bench needs one SOURCE").
			WithHint("run `%s postgres://USER@HOST/DATABASE`, or set LAKEFERRY_SOURCE", c.cmd.CommandPath())
	}
	// A mistake in the path should not cost a whole benchmark.
	if _, err := os.Stat(filepath.Dir(s.SVG)); err != nil {
		return cannotWrite("the chart", "--svg", err)
	}
	if config.Program, err = os.Executable(); err != nil {
		return err
	}
	config.Logger = slog.New(slog.NewTextHandler(c.out.stderr, nil))
	report, err := bench.Run(ctx, config)
	if chartErr := writeChart(s.SVG, report); chartErr != nil && err == nil {
		report.Status = "failed"
		report.Error = asFailure(context.WithoutCancel(ctx), chartErr)
		err = report.Error
	}
	var text strings.Builder
	if len(report.Workloads) > 0 {
		_ = report.WriteTable(&text) // A Builder takes every write.
	}
	return cmp.Or(err, c.out.print(report, text.String()))
}

// writeChart leaves an earlier chart alone if there is nothing to draw.
func writeChart(path string, report bench.Report) error {
	if path == "" || len(report.Workloads) == 0 {
		return nil
	}
	var chart bytes.Buffer
	if err := cmp.Or(report.WriteSVG(&chart), os.WriteFile(path, chart.Bytes(), 0o666)); err != nil {
		return cannotWrite("the chart", "--svg", err)
	}
	return nil
}
