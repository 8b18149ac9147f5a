package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/lakeferry/lakeferry/bench"
	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/loader"
)

func newBenchCommand(c *console) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "bench SOURCE",
		Short: "Measure lakeferry against what Postgres can send, and against other loaders",
		Long: `Generates tables and changes in a scratch database on SOURCE's server, times
lakeferry and the baselines on them, checks every lake, and removes it all.
This loads the server heavily: do not point it at one that is in production.

Workloads
  copy      lineitem, narrow, wide, documents, toast, many-tables,
            partitioned, vortex, and with --catalog and --bucket object-store
            and fleet
  catch-up  scattered, hot-keys, append, pgbench, one-transaction, few-changes,
            aged, history
  idle      idle-few, idle-many
  follow    follow
Baselines
  copy      floor, duckdb, appender, dlt, temporal (needs --temporal)
  catch-up  floor, walsender, statements, fresh`,
		Example: `  lakeferry bench postgres://ferry@db/postgres --scale 0.1
  lakeferry bench postgres://db/postgres --workloads all --baselines all --json`,
	}
	var config bench.Config
	var svg string
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringArrayVar(&config.Workloads, "workloads", nil, "`names` of workloads or their groups, or all (default lineitem,scattered)")
	flags.StringArrayVar(&config.Baselines, "baselines", nil, "`names` of baselines, or all or none (default floor,walsender,duckdb,fresh,temporal)")
	flags.Float64Var(&config.Scale, "scale", 0, "`factor` for the numbers of rows and changes (default 1)")
	flags.Lookup("scale").Value = number{flags.Lookup("scale").Value}
	flags.IntVar(&config.Repeat, "repeat", 0, "timed runs behind each result (default 3)")
	flags.BoolVar(&config.Checkpoint, "checkpoint", false, "have the server write a checkpoint before changes and timed runs")
	flags.DurationVar(&config.Soak, "soak", 0, "how long the follow workload runs (default 1m)")
	flags.StringVar(&config.Catalog, "catalog", "", "`URL` of a Postgres database for the catalog of object-store and fleet")
	flags.StringVar(&config.Bucket, "bucket", "", "`URL` of a folder in an object store for their files")
	addLakeFlags(cmd, new(string), &config.S3)
	flags.Lookup("metadata-schema").Hidden = true // the benchmark makes a schema of its own
	flags.StringVar(&config.Temporal, "temporal", "", "`address` of a Temporal server without TLS, for the baseline temporal")
	flags.IntVar(&config.Workers, "workers", 0, "parallel COPY streams (default: one per CPU, at most 8)")
	flags.Var((*byteSize)(&config.Memory), "memory", "lakeferry's memory budget, at least 256MiB (default 1GiB)")
	flags.StringVar(&config.Dir, "dir", "", "`folder` on the disk that should hold the lakes (default: the temporary folder)")
	addExtensionDirFlag(cmd, &config.ExtensionDir)
	flags.StringVar(&config.ProfileDir, "cpuprofile", "", "write a CPU profile of each timed run of lakeferry into this `folder`")
	flags.StringVar(&svg, "svg", "", "write a chart to this `file`")
	c.addJSONFlag(cmd)
	for name, work := range bench.Subcommands() {
		cmd.AddCommand(&cobra.Command{
			Use: name, Hidden: true, DisableFlagParsing: true,
			RunE: func(cmd *cobra.Command, args []string) error { return work(cmd.Context(), args, c.stdout) },
		})
	}

	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if config.Source = variable("source"); len(args) > 0 {
			config.Source = args[0]
		}
		if len(args) > 1 || config.Source == "" {
			return usageError(cmd, "bench needs one SOURCE").
				WithHint("run `%s postgres://USER@HOST/DATABASE`, or set LAKEFERRY_SOURCE", cmd.CommandPath())
		}
		// A mistake in the path should not cost a whole benchmark.
		if _, err := os.Stat(filepath.Dir(svg)); err != nil {
			return chartError(err)
		}
		if config.Program, err = os.Executable(); err != nil {
			return err
		}
		config.Logger = slog.New(slog.NewTextHandler(c.stderr, nil))
		report, err := bench.Run(cmd.Context(), config)
		if chartErr := writeChart(svg, report); chartErr != nil && err == nil {
			err, report.Status, report.Error = chartErr, "failed", chartErr
		}
		return cmp.Or(err, printBenchmark(c, report))
	}
	return cmd
}

// number is a float64 flag whose errors do not name Go's type.
type number struct{ pflag.Value }

func (number) Type() string { return "a number" }

func printBenchmark(c *console, report bench.Report) error {
	switch {
	case c.json:
		return c.printJSON(report)
	case len(report.Workloads) > 0:
		return report.WriteTable(c.stdout)
	}
	return nil
}

// writeChart leaves an earlier chart alone if there is nothing to draw.
func writeChart(path string, report bench.Report) *loader.Error {
	if path == "" || len(report.Workloads) == 0 {
		return nil
	}
	var chart bytes.Buffer
	if err := cmp.Or(report.WriteSVG(&chart), os.WriteFile(path, chart.Bytes(), 0o666)); err != nil {
		return chartError(err)
	}
	return nil
}

// chartError leaves the path out: if the flag's value was forgotten, it is SOURCE.
func chartError(err error) *loader.Error {
	return &loader.Error{
		Code: string(fault.BadUsage), ExitCode: int(fault.Usage),
		Message: fmt.Sprint("cannot write the chart: ", errors.Unwrap(err)), Hint: "give --svg a file in a folder that exists",
	}
}
