package bench

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/jedib0t/go-pretty/v6/table"
	"github.com/jedib0t/go-pretty/v6/text"

	"github.com/lakeferry/lakeferry/bench/internal/workload"
)

// WriteTable writes the report for people to read, with a table for each workload.
func (r Report) WriteTable(w io.Writer) error {
	var out strings.Builder
	for _, workload := range r.Workloads {
		fmt.Fprintf(&out, "%s\n%s\n", plain(workload.title()), workload.table())
		for _, result := range workload.Results {
			for _, note := range workload.notes(result) {
				fmt.Fprintln(&out, plain(result.Name+": "+note))
			}
		}
		out.WriteString("\n")
	}
	if len(r.Workloads) > 2 {
		fmt.Fprintf(&out, "%s\n\n", r.summary())
	}
	fmt.Fprintf(&out, "%s; --workers %d, --decoders %d, --memory %dMiB\n", plain(r.conditions()), r.Workers, r.Decoders, r.Memory>>20)
	_, err := io.WriteString(w, out.String())
	return err
}

// summary has a line for each workload.
func (r Report) summary() string {
	out := newTable()
	out.AppendHeader(table.Row{"", "seconds", "RSS, MiB", "lakeferry's time, divided by that of", "verify"})
	for _, w := range r.Workloads {
		own := w.Results[0]
		var ratios []string
		for _, result := range w.Results {
			if result.Speedup > 0 {
				ratios = append(ratios, result.Name+" "+figure(1/result.Speedup))
			}
		}
		if w.Against != nil {
			ratios = append(ratios, w.Against.Workload+" "+figure(w.Against.TimeRatio))
		}
		out.AppendRow(table.Row{
			plain(w.Name), own.seconds(), figure(float64(own.PeakRSS) / (1 << 20)), plain(strings.Join(ratios, ", ")), w.verifyRatio(own),
		})
	}
	out.SetColumnConfigs([]table.ColumnConfig{{Number: 2, Align: text.AlignRight}, {Number: 3, Align: text.AlignRight}})
	return out.Render()
}

func newTable() table.Writer {
	out := table.NewWriter()
	out.SetStyle(table.StyleLight)
	out.Style().Format.Header = text.FormatDefault
	return out
}

func (r Result) seconds() string {
	if r.Status != statusOK {
		return strings.ReplaceAll(r.Status, "_", " ")
	}
	return figure(r.Seconds)
}

func (w Workload) verifyRatio(r Result) string {
	if w.Group != workload.Copy || r.VerifySeconds == 0 {
		return ""
	}
	return figure(r.VerifySeconds/r.Seconds) + "× the copy"
}

// table has a column for each result, which fits a terminal better than one for each figure.
func (w Workload) table() string {
	lines := []struct {
		name  string
		value func(Result) string
	}{
		{"seconds", Result.seconds},
		{"least to most", func(r Result) string {
			if len(r.Runs) < 2 {
				return ""
			}
			return figure(r.MinSeconds) + "–" + figure(r.MaxSeconds)
		}},
		{"lakeferry", Result.verdict},
		{"rows/s", func(r Result) string { return figure(r.RowsPerSecond) }},
		{"MB/s", func(r Result) string { return figure(r.BytesPerSecond / 1e6) }},
		{"CPU seconds", func(r Result) string { return figure(r.CPUSeconds) }},
		{"lakeferry's CPU", func(r Result) string {
			if r.CPURatio == 0 {
				return ""
			}
			return figure(r.CPURatio) + "× this"
		}},
		{"peak RSS, MiB", func(r Result) string { return figure(float64(r.PeakRSS) / (1 << 20)) }},
		{"read, MB", func(r Result) string { return size(r.ReadBytes) }},
		{"written, MB", func(r Result) string { return size(r.WrittenBytes) }},
		{"lake, MB", func(r Result) string { return size(r.LakeBytes) }},
		{"scan seconds", func(r Result) string { return figure(r.ScanSeconds) }},
		{"query seconds", func(r Result) string { return figure(r.QuerySeconds) }},
		{"verify seconds", func(r Result) string { return figure(r.VerifySeconds) }},
		{"verify", w.verifyRatio},
	}
	out := newTable()
	header := table.Row{""}
	var columns []table.ColumnConfig
	for _, r := range w.Results {
		header = append(header, plain(r.Name))
		columns = append(columns, table.ColumnConfig{Number: len(header), Align: text.AlignRight, AlignHeader: text.AlignRight})
	}
	out.AppendHeader(header)
	out.SetColumnConfigs(columns)
	for _, line := range lines {
		row := table.Row{line.name}
		blank := true
		for _, r := range w.Results {
			value := line.value(r)
			row = append(row, plain(value))
			blank = blank && value == ""
		}
		if !blank {
			out.AppendRow(row)
		}
	}
	return out.Render()
}

func (w Workload) notes(r Result) (notes []string) {
	if c := w.Against; c != nil && r.Name == ours {
		notes = append(notes, fmt.Sprintf("%s× its time on %s", figure(c.TimeRatio), c.Workload))
	}
	if a := w.Aging; a != nil && r.Name == ours {
		notes = append(notes, fmt.Sprintf("in %s before: %s s on average and %s s at most; %s MB written, %s bytes per byte changed",
			english.Plural(a.Syncs, "sync", ""), figure(a.Seconds/float64(a.Syncs)), figure(a.MaxSeconds),
			size(a.WrittenBytes), figure(float64(a.WrittenBytes)/float64(a.ChangedBytes))))
	}
	if f := r.Following; f != nil {
		var sizes []string
		for _, bytes := range f.RSS {
			sizes = append(sizes, figure(float64(bytes)/(1<<20)))
		}
		notes = append(notes,
			fmt.Sprintf("seconds from commit to visible, at %s transactions a second: median %s, p99 %s, most %s",
				figure(f.TransactionsPerSecond), figure(f.MedianLagSeconds), figure(f.P99LagSeconds), figure(f.MaxLagSeconds)),
			"RSS in each tenth of the run, MiB: "+strings.Join(sizes, ", "))
	}
	if aged := w.Results[0]; r.Name == freshName && r.Status == statusOK && aged.Status == statusOK {
		notes = append(notes, fmt.Sprintf("on the aged table the commit takes %s× this time, and the scan %s×",
			figure(aged.Stages["commit"]/r.Stages["commit"]), figure(aged.ScanSeconds/r.ScanSeconds)))
	}
	if len(r.Stages) > 0 {
		notes = append(notes, "seconds per stage: "+listStages(r.Stages))
	}
	if r.SampleRows > 0 {
		notes = append(notes, fmt.Sprintf("only the first %d changes; the ratio compares rates", r.SampleRows))
	}
	if r.Note != "" {
		notes = append(notes, r.Note)
	}
	return notes
}

func listStages(seconds map[string]float64) string {
	var stages []string
	for _, name := range slices.Sorted(maps.Keys(seconds)) {
		stages = append(stages, fmt.Sprintf("%s %.2f", name, seconds[name]))
	}
	return strings.Join(stages, ", ")
}

// plain blanks what would steer a terminal or break XML. Notes quote other programs, and the server words its version.
func plain(s string) string {
	return strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}, s)
}

// figure prints three significant digits, and all digits before the point. It leaves 0, which is no figure, blank.
func figure(value float64) string {
	switch {
	case value == 0:
		return ""
	case value >= 99.95:
		return humanize.Comma(int64(math.Round(value)))
	case value >= 9.995:
		return strconv.FormatFloat(value, 'f', 1, 64)
	case value >= 0.09995:
		return strconv.FormatFloat(value, 'f', 2, 64)
	}
	return strconv.FormatFloat(value, 'f', 3, 64)
}

func size(bytes int64) string {
	if bytes <= 0 {
		return ""
	}
	return figure(float64(bytes) / 1e6)
}

func (w Workload) title() string {
	tables := english.Plural(w.Tables, "table", "")
	switch w.Group {
	case workload.Copy:
		return fmt.Sprintf("%s: copy of %s rows in %s, %s MB", w.Name, humanize.Comma(w.Rows), tables, size(w.Bytes))
	case workload.CatchUp:
		return fmt.Sprintf("%s: catch-up of %s changes to %s, %s MB of WAL", w.Name, humanize.Comma(w.Rows), tables, size(w.Bytes))
	case workload.Differences:
		return fmt.Sprintf("%s: search for %s changes to %s", w.Name, humanize.Comma(w.Rows), tables)
	case workload.Commands:
		return fmt.Sprintf("%s: the command, on a lake of %s", w.Name, tables)
	case workload.Follow:
		return fmt.Sprintf("%s: %s changes to %s with --interval %s", w.Name, humanize.Comma(w.Rows), tables, followInterval)
	}
	return fmt.Sprintf("%s: nothing to do in %s", w.Name, tables)
}

// rival describes a result. Lakeferry's own has only a label.
func (w Workload) rival(result Result) rival {
	for _, r := range rivals {
		if r.name == result.Name && r.group == w.Group {
			return r
		}
	}
	return rival{label: result.Name}
}

// verdict says how lakeferry compares with a baseline.
func (r Result) verdict() string {
	switch {
	case r.Speedup == 0:
		return ""
	case r.Speedup < 1:
		return figure(1/r.Speedup) + "× the time"
	}
	return figure(r.Speedup) + "× as fast"
}

func (r Report) conditions() string {
	m := r.Machine
	postgres, _, _ := strings.Cut(m["server_version"], " ")
	var far string
	if trip := m["catalog_round_trip"]; trip != "" {
		far = "; " + trip + " to the catalog and back"
	}
	return fmt.Sprintf("%s × %s; Postgres %s, fsync %s%s; DuckDB %s; scale %g; median of %s",
		m["cpus"], cmp.Or(m["cpu"], m["platform"]), postgres, m["fsync"], far, m["duckdb"], r.Scale, english.Plural(r.Repeat, "run", ""))
}
