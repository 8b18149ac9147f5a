package bench

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/lakeferry/lakeferry/bench/internal/workload"
)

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
	return fmt.Sprintf("%s × %s; Postgres %s, fsync %s; DuckDB %s; scale %g; median of %s",
		m["cpus"], cmp.Or(m["cpu"], m["platform"]), postgres, m["fsync"], m["duckdb"], r.Scale, english.Plural(r.Repeat, "run", ""))
}
