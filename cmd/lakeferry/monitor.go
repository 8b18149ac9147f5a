package main

import (
	"cmp"
	"context"
	"time"

	"github.com/lakeferry/lakeferry/cmd/lakeferry/internal/metrics"
	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/loader"
)

// startMonitor does nothing for a command without metrics.
func (c *call) startMonitor(ctx context.Context) (err error) {
	addr := c.settings.MetricsAddr
	if addr == "" && c.settings.MetricsFile == "" {
		return nil
	}
	if c.out.monitor, err = metrics.Start(addr, c.settings.MetricsFile); err != nil {
		failure := asFailure(ctx, err)
		failure.Message = c.withLine(failure.Message, err, loader.Config{})
		return failure
	}
	if addr != "" {
		c.out.logger().Info("serving metrics", "addr", c.out.monitor.Addr())
	}
	return nil
}

func (c *console) stopMonitor() {
	if c.monitor != nil {
		c.monitor.Close()
	}
}

// runMonitored runs the command for one pipeline, unless err says why its settings cannot be used. It records how that
// ended, even if it was before the loader had a report.
func (c *call) runMonitored(ctx context.Context, err error) error {
	out := c.out
	if out.monitor != nil {
		out.warnIf(out.monitor.Begin(c.pipelineName()))
	}
	if err == nil {
		err = c.command.run(ctx, c)
	}
	if out.monitor != nil {
		if err != nil {
			out.report.Error = asFailure(ctx, err)
		}
		out.warnIf(out.monitor.Record(c.pipelineName(), runOf(out.report)))
	}
	return err
}

// observe has a sync report to the monitor while it runs.
func (c *console) observe(name string, config *loader.Config) {
	if c.monitor == nil {
		return
	}
	display := config.Observe
	config.Observe = func(report loader.Report) {
		if display != nil {
			display(report)
		}
		// A run that does not follow has not succeeded until it ends.
		if !config.Follow && report.Error == nil {
			return
		}
		if err := c.monitor.Record(name, runOf(report)); err != nil {
			config.Logger.Warn(err.Error())
		}
	}
}

// warnIf keeps trouble with the metrics from failing a run that has started.
func (c *console) warnIf(err error) {
	if err != nil {
		c.logger().Warn(err.Error())
	}
}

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
		run.ErrorCode = failure.Code
		run.ExitCode = failure.ExitCode
		run.Overlapped = failure.ExitCode == int(fault.Busy)
		run.Lasting = failure.Code == string(fault.TablesSetAside)
	}
	return run
}
