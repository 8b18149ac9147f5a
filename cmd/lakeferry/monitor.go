package main

import (
	"cmp"
	"time"

	"github.com/spf13/cobra"

	"github.com/lakeferry/lakeferry/cmd/lakeferry/internal/metrics"
	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/loader"
)

func addMetricsFlags(cmd *cobra.Command) {
	cmd.Flags().String("metrics-addr", "", "`address` on which to serve /metrics and /healthz, such as 127.0.0.1:9187")
	cmd.Flags().String("metrics-file", "", "keep the metrics in this `file`, for node_exporter's textfile collector")
}

// startMonitor does nothing for a command without metrics.
func (c *console) startMonitor(cmd *cobra.Command) (err error) {
	addr, file := flagText(cmd, "metrics-addr"), flagText(cmd, "metrics-file")
	if addr == "" && file == "" {
		return nil
	}
	if c.monitor, err = metrics.Start(addr, file); err != nil {
		failure := asFailure(cmd.Context(), err)
		c.blameFile(cmd, loader.Config{}, failure)
		return failure
	}
	if addr != "" {
		c.logger().Info("serving metrics", "addr", c.monitor.Addr())
	}
	return nil
}

func (c *console) stopMonitor() {
	if c.monitor != nil {
		c.monitor.Close()
	}
}

// monitored runs one pipeline's work, and records how it ended, even if that was before the loader had a report.
func (c *console) monitored(cmd *cobra.Command, work func() error) error {
	if c.monitor == nil {
		return work()
	}
	c.warnIf(c.monitor.Begin(pipelineName(cmd)))
	err := work()
	if err != nil {
		c.report.Error = asFailure(cmd.Context(), err)
	}
	c.warnIf(c.monitor.Record(pipelineName(cmd), runOf(c.report)))
	return err
}

// observe has a sync report to the monitor while it runs.
func (c *console) observe(cmd *cobra.Command, config *loader.Config) {
	if c.monitor == nil {
		return
	}
	name, follows, log, display := pipelineName(cmd), config.Follow, config.Logger, config.Observe
	config.Observe = func(report loader.Report) {
		if display != nil {
			display(report)
		}
		// A run that does not follow has not succeeded until it ends.
		if !follows && report.Error == nil {
			return
		}
		if err := c.monitor.Record(name, runOf(report)); err != nil {
			log.Warn(err.Error())
		}
	}
}

// warnIf keeps trouble with the metrics from failing a run that has started.
func (c *console) warnIf(err error) {
	if err != nil {
		c.logger().Warn(err.Error())
	}
}

func pipelineName(cmd *cobra.Command) string { return cmp.Or(flagText(cmd, "name"), "default") }

func runOf(report loader.Report) metrics.Run {
	run := metrics.Run{
		Ended: time.Now(), Seconds: report.Seconds, CaughtUp: report.CaughtUp, AsOf: report.AsOf,
		Snapshot: report.Lake.Snapshot, Warnings: len(report.Warnings),
	}
	failure := report.Error
	for _, t := range report.Tables {
		failure = cmp.Or(failure, t.Error)
		run.Tables = append(run.Tables, metrics.Table{
			Name: t.SourceSchema + "\x00" + t.SourceTable, Mode: t.Mode, SetAside: t.Error != nil,
			Rows: [4]int64{t.Copied, t.Inserted, t.Updated, t.Deleted},
		})
	}
	if failure != nil {
		run.ErrorCode, run.ExitCode, run.Overlapped = failure.Code, failure.ExitCode, failure.ExitCode == int(fault.Busy)
		run.Lasting = failure.Code == codeSetAside
	}
	return run
}
