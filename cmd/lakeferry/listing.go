package main

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/mattn/go-runewidth"
)

// listing lays rows out in columns, without borders so that grep and awk can read them. The columns in numeric are
// aligned to the right. If width is not 0, the first column is shortened to fit.
func listing(header []string, rows [][]string, width int, numeric ...int) string {
	if len(rows) == 0 {
		return ""
	}
	const gap, leastNameWidth = "  ", 16
	rows = slices.Concat([][]string{header}, rows)
	widths := make([]int, len(header))
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], runewidth.StringWidth(printable(cell)))
		}
	}
	if room := width; width > 0 {
		for _, other := range widths[1:] {
			room -= len(gap) + other
		}
		widths[0] = min(widths[0], max(room, leastNameWidth))
	}
	var out strings.Builder
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cell = shorten(cell, widths[i])
			if slices.Contains(numeric, i) {
				cells[i] = runewidth.FillLeft(cell, widths[i])
			} else {
				cells[i] = runewidth.FillRight(cell, widths[i])
			}
		}
		fmt.Fprintln(&out, strings.TrimRight(strings.Join(cells, gap), " "))
	}
	return out.String()
}

func writeLabelled(w io.Writer, label string, lines []string) {
	for _, line := range lines {
		fmt.Fprintln(w, label, oneLine(line))
	}
}

func size(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) }
