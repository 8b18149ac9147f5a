package bench

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/jedib0t/go-pretty/v6/table"
	"github.com/jedib0t/go-pretty/v6/text"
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
	fmt.Fprintf(&out, "%s; --workers %d, --memory %dMiB\n", plain(r.conditions()), r.Workers, r.Memory>>20)
	_, err := io.WriteString(w, out.String())
	return err
}

// table has a column for each result, which fits a terminal better than one for each figure.
func (w Workload) table() string {
	lines := []struct {
		name  string
		value func(Result) string
	}{
		{"seconds", func(r Result) string {
			if r.Status != statusOK {
				return strings.ReplaceAll(r.Status, "_", " ")
			}
			return figure(r.Seconds)
		}},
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
		{"peak RSS, MiB", func(r Result) string { return figure(float64(r.PeakRSS) / (1 << 20)) }},
		{"written, MB", func(r Result) string { return size(r.WrittenBytes) }},
		{"lake, MB", func(r Result) string { return size(r.LakeBytes) }},
		{"scan seconds", func(r Result) string { return figure(r.ScanSeconds) }},
		{"verify seconds", func(r Result) string { return figure(r.VerifySeconds) }},
	}
	out := table.NewWriter()
	out.SetStyle(table.StyleLight)
	out.Style().Format.Header = text.FormatDefault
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
		var stages []string
		for _, name := range slices.Sorted(maps.Keys(r.Stages)) {
			stages = append(stages, fmt.Sprintf("%s %.2f", name, r.Stages[name]))
		}
		notes = append(notes, "seconds per stage: "+strings.Join(stages, ", "))
	}
	if r.SampleRows > 0 {
		notes = append(notes, fmt.Sprintf("only the first %d changes; the ratio compares rates", r.SampleRows))
	}
	if r.Note != "" {
		notes = append(notes, r.Note)
	}
	return notes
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
