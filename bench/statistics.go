package bench

import (
	"cmp"
	"slices"

	"github.com/lakeferry/lakeferry/bench/internal/child"
)

// sample is one run that counts.
type sample struct {
	child.Exit
	rows int64
	// workSeconds, if set, takes the place of Seconds in rates.
	workSeconds                float64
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
		WrittenBytes:  median(samples, func(s sample) int64 { return s.writtenBytes }),
		LakeBytes:     median(samples, func(s sample) int64 { return s.lakeBytes }),
		ScanSeconds:   median(samples, func(s sample) float64 { return s.scanSeconds }),
		QuerySeconds:  median(samples, func(s sample) float64 { return s.querySeconds }),
		VerifySeconds: median(samples, func(s sample) float64 { return s.verifySeconds }),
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

// compare sets each baseline's Speedup. The first result is lakeferry's.
func compare(results []Result) {
	for i := 1; i < len(results); i++ {
		if results[i].RowsPerSecond > 0 {
			results[i].Speedup = results[0].RowsPerSecond / results[i].RowsPerSecond
		}
	}
}
