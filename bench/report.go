package bench

import (
	"cmp"
	"encoding/json"
	"io"
	"slices"

	"github.com/lakeferry/lakeferry/bench/internal/child"
	"github.com/lakeferry/lakeferry/bench/internal/workload"
	"github.com/lakeferry/lakeferry/loader"
)

// Report is the result of a benchmark, in the shape that `lakeferry bench --json` prints.
// That of a failed benchmark holds the workloads that were finished.
type Report struct {
	// Status is "ok" or "failed".
	Status   string  `json:"status"`
	Seconds  float64 `json:"seconds"`
	Scale    float64 `json:"scale"`
	Repeat   int     `json:"repeat"`
	Workers  int     `json:"workers"`
	Decoders int     `json:"decoders"`
	Memory   int64   `json:"memory"`
	// Machine names the CPU, the platform and the versions, and holds the server's main settings. Its keys may change.
	Machine   map[string]string `json:"machine"`
	Workloads []Workload        `json:"workloads"`
	Error     *loader.Error     `json:"error,omitempty"`
}

// Workload holds the results of one workload: lakeferry's, and then those of the baselines.
type Workload struct {
	Name string `json:"name"`
	// Group is "copy", "catch-up", "differences", "idle", "commands" or "follow".
	Group  string `json:"group"`
	Tables int    `json:"tables"`
	// Rows and Bytes are the rows and the size of the tables for a copy, an export or a query, and else the changes and their WAL.
	Rows    int64    `json:"rows"`
	Bytes   int64    `json:"bytes"`
	Results []Result `json:"results"`
	// Against is set if the benchmark also had the workload that this one varies or is measured by.
	Against *Comparison `json:"against,omitempty"`
	// Aging is set for a workload whose lake has been through earlier syncs.
	Aging *Aging `json:"aging,omitempty"`
}

// Comparison relates lakeferry's time on one workload to that on another.
type Comparison struct {
	Workload string `json:"workload"`
	// TimeRatio is above 1 if the other takes less time.
	TimeRatio float64 `json:"time_ratio"`
}

// Aging describes the syncs between a lake's first copy and the timed run.
type Aging struct {
	Syncs int `json:"syncs"`
	// Seconds is the time of all of them, and MaxSeconds that of the slowest.
	Seconds    float64 `json:"seconds"`
	MaxSeconds float64 `json:"max_seconds"`
	// WrittenBytes is the size of the data and delete files that they added, compaction's included.
	// ChangedBytes is what as many rows as they changed took in the first copy's files.
	WrittenBytes int64 `json:"written_bytes"`
	ChangedBytes int64 `json:"changed_bytes"`
}

// Result sums up the runs of lakeferry or of one baseline. Figures are medians unless they say otherwise.
type Result struct {
	Name string `json:"name"`
	// Status is "ok", "failed" or "not_installed". Only a result that is "ok" has figures.
	Status string `json:"status"`
	// Note says why a result failed, or what else a reader should know of it.
	Note string `json:"note,omitempty"`
	// SampleRows is set if only that many of the changes were applied. The rates and Speedup then leave out start-up.
	SampleRows int64 `json:"sample_rows,omitempty"`

	// Runs holds each run's seconds from start to exit, and Seconds their median.
	Runs           []float64 `json:"runs,omitempty"`
	Seconds        float64   `json:"seconds,omitempty"`
	MinSeconds     float64   `json:"min_seconds,omitempty"`
	MaxSeconds     float64   `json:"max_seconds,omitempty"`
	RowsPerSecond  float64   `json:"rows_per_second,omitempty"`
	BytesPerSecond float64   `json:"bytes_per_second,omitempty"`
	// Speedup is lakeferry's rate divided by this baseline's. Above 1, lakeferry is the faster.
	Speedup float64 `json:"speedup,omitempty"`

	// CPUSeconds is the user and system time of the process. That of Postgres is not in it.
	CPUSeconds float64 `json:"cpu_seconds,omitempty"`
	// CPURatio is lakeferry's CPUSeconds divided by those of this baseline, unless it is a floor or has SampleRows.
	CPURatio float64 `json:"cpu_ratio,omitempty"`
	// PeakRSS is the greatest of all runs, in bytes.
	PeakRSS int64 `json:"peak_rss,omitempty"`
	// ReadBytes is that of loader.Report.
	ReadBytes int64 `json:"read_bytes,omitempty"`
	// WrittenBytes is the size of the data, delete and Iceberg files that a run added, and LakeBytes that of all of them.
	WrittenBytes int64 `json:"written_bytes,omitempty"`
	LakeBytes    int64 `json:"lake_bytes,omitempty"`
	// ScanSeconds is the time of a query that reads every value of the lake.
	ScanSeconds float64 `json:"scan_seconds,omitempty"`
	// QuerySeconds is the time of one month's sum, for the workloads lineitem, partitioned and vortex.
	QuerySeconds float64 `json:"query_seconds,omitempty"`
	// Stages is that of loader.Report.
	Stages map[string]float64 `json:"stages,omitempty"`
	// VerifySeconds is the time of `lakeferry verify` after lakeferry's first run.
	VerifySeconds float64 `json:"verify_seconds,omitempty"`
	// Following is set for the follow workload.
	Following *Following `json:"following,omitempty"`
}

// Following describes a run of `sync --follow` under load.
type Following struct {
	TransactionsPerSecond float64 `json:"transactions_per_second"`
	// A lag is the time from a transaction's commit at the source until a reader of the lake has found it.
	MedianLagSeconds float64 `json:"median_lag_seconds"`
	P99LagSeconds    float64 `json:"p99_lag_seconds"`
	MaxLagSeconds    float64 `json:"max_lag_seconds"`
	// RSS holds the most resident bytes that were seen in each tenth of the run.
	RSS []int64 `json:"rss"`
}

const (
	statusOK           = "ok"
	statusFailed       = "failed"
	statusNotInstalled = "not_installed"
)

// WriteJSON writes the report as one line of JSON.
func (r Report) WriteJSON(w io.Writer) error { return json.NewEncoder(w).Encode(r) }

// sample is one run that counts.
type sample struct {
	child.Exit
	rows int64
	// workSeconds, if set, takes the place of Seconds in rates.
	workSeconds                float64
	readBytes                  int64
	writtenBytes, lakeBytes    int64
	scanSeconds, verifySeconds float64
	follow                     *Following
	stages                     map[string]float64
	note                       string
	querySeconds               float64
}

// summarize needs at least one sample.
func summarize(name string, w Workload, samples []sample) Result {
	r := Result{
		Name: name, Status: statusOK, Note: samples[0].note, Following: samples[0].follow,
		Seconds:       median(samples, func(s sample) float64 { return s.Seconds }),
		CPUSeconds:    median(samples, func(s sample) float64 { return s.CPUSeconds }),
		ReadBytes:     median(samples, func(s sample) int64 { return s.readBytes }),
		WrittenBytes:  median(samples, func(s sample) int64 { return s.writtenBytes }),
		LakeBytes:     median(samples, func(s sample) int64 { return s.lakeBytes }),
		ScanSeconds:   median(samples, func(s sample) float64 { return s.scanSeconds }),
		QuerySeconds:  median(samples, func(s sample) float64 { return s.querySeconds }),
		VerifySeconds: samples[0].verifySeconds,
	}
	for _, s := range samples {
		r.Runs = append(r.Runs, s.Seconds)
		r.PeakRSS = max(r.PeakRSS, s.PeakRSS)
		for stage := range s.stages {
			if r.Stages == nil {
				r.Stages = map[string]float64{}
			}
			r.Stages[stage] = median(samples, func(s sample) float64 { return s.stages[stage] })
		}
	}
	r.MinSeconds = slices.Min(r.Runs)
	r.MaxSeconds = slices.Max(r.Runs)
	if rows := samples[0].rows; rows > 0 {
		r.RowsPerSecond = float64(rows) / median(samples, func(s sample) float64 { return cmp.Or(s.workSeconds, s.Seconds) })
		r.BytesPerSecond = r.RowsPerSecond * float64(w.Bytes) / float64(w.Rows)
		if samples[0].workSeconds > 0 {
			r.SampleRows = rows
		}
	}
	return r
}

func median[T int64 | float64](samples []sample, figure func(sample) T) T {
	values := make([]T, len(samples))
	for i, s := range samples {
		values[i] = figure(s)
	}
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

// compare sets the baselines' ratios.
func (w *Workload) compare() {
	own := w.Results[0]
	for i := range w.Results {
		switch r := &w.Results[i]; {
		case i == 0, own.Status != statusOK, r.Status != statusOK:
		case r.SampleRows > 0:
			r.Speedup = own.RowsPerSecond / r.RowsPerSecond
		default:
			r.Speedup = r.Seconds / own.Seconds
			if r.CPUSeconds > 0 && !w.rival(*r).floor {
				r.CPURatio = own.CPUSeconds / r.CPUSeconds
			}
		}
	}
}

// add keeps the workloads in the order of the chosen ones, and relates each to the one that it is measured by.
func (r *Report) add(results []Workload, chosen []workload.Workload) {
	finished := map[string]Workload{}
	for _, w := range slices.Concat(r.Workloads, results) {
		finished[w.Name] = w
	}
	seconds := func(name string) float64 {
		if w, ok := finished[name]; ok {
			return w.Results[0].Seconds
		}
		return 0
	}
	r.Workloads = nil
	for _, c := range chosen {
		w, ok := finished[c.Name]
		if !ok {
			continue
		}
		if seconds(c.Name) > 0 && seconds(c.Against) > 0 {
			w.Against = &Comparison{Workload: c.Against, TimeRatio: seconds(c.Name) / seconds(c.Against)}
		}
		r.Workloads = append(r.Workloads, w)
	}
}
