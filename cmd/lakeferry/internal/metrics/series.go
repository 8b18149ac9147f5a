// Package metrics keeps the Prometheus metrics of pipelines, and offers them over HTTP and in a file.
package metrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// Metric describes one metric. All have the label "pipeline", and some one more.
type Metric struct {
	Name, Label, Help string
	Counter           bool
}

var (
	asOf = &Metric{Name: "lakeferry_as_of_timestamp_seconds",
		Help: "Time at the source that the lake shows; absent until it first has caught up."}
	lastSuccess = &Metric{Name: "lakeferry_last_success_timestamp_seconds", Help: "When a run last ended without an error; 0 if none has."}
	lastRun     = &Metric{Name: "lakeferry_last_run_timestamp_seconds", Help: "When the last run ended."}
	succeeded   = &Metric{Name: "lakeferry_last_run_success", Help: "1 if the last run ended without an error, else 0."}
	exitCode    = &Metric{Name: "lakeferry_last_run_exit_code", Help: "Exit code of the last run; 3 means that a person must act."}
	duration    = &Metric{Name: "lakeferry_last_run_duration_seconds", Help: "How long the last run took, or has been following."}
	caughtUp    = &Metric{Name: "lakeferry_caught_up", Help: "1 if the last run reached its target LSN, else 0."}
	failures    = &Metric{Name: "lakeferry_failures_total", Label: "code", Counter: true, Help: "Failures by error code, retried ones included."}
	rows        = &Metric{Name: "lakeferry_rows_total", Label: "operation", Counter: true,
		Help: "Rows copied, and row changes inserted, updated and deleted."}
	tables   = &Metric{Name: "lakeferry_tables", Label: "mode", Help: "Mirrored tables by mode."}
	setAside = &Metric{Name: "lakeferry_tables_set_aside", Help: "Tables that --keep-going has set aside."}
	warnings = &Metric{Name: "lakeferry_warnings", Help: "Warnings of the last run."}
	snapshot = &Metric{Name: "lakeferry_snapshot", Help: "The lake's snapshot after the last commit."}
)

// All lists the metrics.
func All() []*Metric {
	return []*Metric{asOf, lastSuccess, lastRun, succeeded, exitCode, duration, caughtUp, failures, rows, tables, setAside, warnings, snapshot}
}

// Run is what a pipeline reports when a run ends, when it has caught up while following, and when it retries.
type Run struct {
	Ended    time.Time
	Seconds  float64
	CaughtUp bool
	// AsOf and Snapshot are zero, and Tables is empty, if the run did not get far enough to know them.
	AsOf     time.Time
	Snapshot int64
	Tables   []Table
	Warnings int
	// ErrorCode is empty if the run succeeded.
	ErrorCode string
	ExitCode  int
	// Overlapped is set if the run failed because another holds the pipeline. That one's outcome is what counts.
	Overlapped bool
	// Lasting is set for a failure that a run goes on with, and so reports again. It is counted once.
	Lasting bool
}

// Table is one table's part in a run.
type Table struct {
	Name, Mode string
	SetAside   bool
	// Rows holds the rows copied, inserted, updated and deleted since the run began.
	Rows [4]int64
}

var operations = [4]string{"copied", "inserted", "updated", "deleted"}

type seriesID struct {
	metric          *Metric
	pipeline, label string
}

// series holds the value of each time series.
type series map[seriesID]float64

// begin gives a pipeline the series that an alert needs before any run has ended.
func (s series) begin(pipeline string) {
	s[seriesID{lastSuccess, pipeline, ""}] += 0
	for _, operation := range operations {
		s[seriesID{rows, pipeline, operation}] += 0
	}
}

// record leaves alone what the run does not know, so that a failure keeps the time of the last success.
func (s series) record(pipeline string, run Run, newRows [4]int64) {
	s.begin(pipeline)
	set := func(metric *Metric, value float64) { s[seriesID{metric, pipeline, ""}] = value }
	if run.ErrorCode == "" {
		set(lastSuccess, unixSeconds(run.Ended))
	} else if !run.Lasting {
		s[seriesID{failures, pipeline, run.ErrorCode}]++
	}
	if run.Overlapped {
		return
	}
	set(lastRun, unixSeconds(run.Ended))
	set(succeeded, number(run.ErrorCode == ""))
	set(exitCode, float64(run.ExitCode))
	set(duration, run.Seconds)
	set(caughtUp, number(run.CaughtUp))
	set(warnings, float64(run.Warnings))
	if !run.AsOf.IsZero() {
		set(asOf, unixSeconds(run.AsOf))
	}
	if run.Snapshot != 0 {
		set(snapshot, float64(run.Snapshot))
	}
	for i, operation := range operations {
		s[seriesID{rows, pipeline, operation}] += float64(newRows[i])
	}
	if len(run.Tables) == 0 && run.ErrorCode != "" {
		return
	}
	var aside float64
	byMode := map[string]float64{}
	for _, t := range run.Tables {
		byMode[t.Mode]++
		aside += number(t.SetAside)
	}
	set(setAside, aside)
	for _, mode := range []string{"stream", "refresh", "append"} {
		s[seriesID{tables, pipeline, mode}] = byMode[mode]
	}
}

func unixSeconds(t time.Time) float64 { return float64(t.UnixMilli()) / 1000 }

func number(b bool) float64 {
	if b {
		return 1
	}
	return 0
}

// Describe sends nothing, which makes the series an unchecked collector.
func (series) Describe(chan<- *prometheus.Desc) {}

func (s series) Collect(out chan<- prometheus.Metric) {
	for id, value := range s {
		kind := prometheus.GaugeValue
		labels := prometheus.Labels{"pipeline": id.pipeline}
		if id.metric.Counter {
			kind = prometheus.CounterValue
		}
		if id.metric.Label != "" {
			labels[id.metric.Label] = id.label
		}
		// This fails only for a label that is not UTF-8, in a name that the run has refused too.
		if metric, err := prometheus.NewConstMetric(prometheus.NewDesc(id.metric.Name, id.metric.Help, nil, labels), kind, value); err == nil {
			out <- metric
		}
	}
}
