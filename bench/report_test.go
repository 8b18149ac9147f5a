package bench

import (
	"encoding/json"
	"encoding/xml"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/lakeferry/lakeferry/bench/internal/child"
	"github.com/lakeferry/lakeferry/bench/internal/workload"
)

func runsOf(rows int64, seconds ...float64) (samples []sample) {
	for _, s := range seconds {
		samples = append(samples, sample{Exit: child.Exit{Seconds: s}, rows: rows})
	}
	return samples
}

func TestSummarize(t *testing.T) {
	w := Workload{Rows: 1000, Bytes: 8000}
	got := summarize("x", w, []sample{
		{Exit: child.Exit{Seconds: 9, CPUSeconds: 1, PeakRSS: 10}, rows: 1000, lakeBytes: 7, writtenBytes: 1, scanSeconds: 3, stages: map[string]float64{"a": 1, "b": 6}},
		{Exit: child.Exit{Seconds: 1, CPUSeconds: 2, PeakRSS: 30}, rows: 1000, lakeBytes: 5, writtenBytes: 2, scanSeconds: 5, stages: map[string]float64{"a": 8}},
		{Exit: child.Exit{Seconds: 2, CPUSeconds: 7, PeakRSS: 20}, rows: 1000, lakeBytes: 6, writtenBytes: 9, scanSeconds: 4, stages: map[string]float64{"a": 3, "b": 4}},
	})
	want := Result{
		Name: "x", Status: statusOK, Runs: []float64{9, 1, 2}, Seconds: 2, MinSeconds: 1, MaxSeconds: 9,
		RowsPerSecond: 500, BytesPerSecond: 4000, CPUSeconds: 2, PeakRSS: 30, WrittenBytes: 2, LakeBytes: 6, ScanSeconds: 4,
		Stages: map[string]float64{"a": 3, "b": 4},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
	if got := summarize("x", w, runsOf(1000, 8, 1, 2, 4)).Seconds; got != 3 {
		t.Errorf("the median of 8, 1, 2 and 4 is %v", got)
	}
}

// invented has every kind of result.
func invented() Report {
	w := Workload{Name: "scattered", Group: "catch-up", Tables: 1, Rows: 12000, Bytes: 6e6}
	w.Results = []Result{
		summarize("lakeferry", w, runsOf(12000, 3, 2, 4)),
		summarize("floor", w, runsOf(12000, 2, 2, 2)),
		summarize("walsender", w, runsOf(12000, 6, 5, 10)),
		summarize("statements", w, []sample{{Exit: child.Exit{Seconds: 50}, rows: 200, workSeconds: 10}}),
		{Name: "<other>", Status: statusFailed, Note: "it said \x1b[2J"},
	}
	w.compare()
	idle := Workload{Name: "idle-few", Group: "idle", Tables: 10}
	idle.Results = []Result{summarize("lakeferry", idle, runsOf(0, 0.5))}
	return Report{
		Status: statusOK, Scale: 1, Repeat: 3, Workers: 2, Decoders: 3, Memory: 1 << 30, Workloads: []Workload{w, idle},
		Machine: map[string]string{"cpus": "2", "cpu": "A & B", "server_version": "17.1 (x)", "fsync": "on", "duckdb": "1.5.5"},
	}
}

func TestTable(t *testing.T) {
	const want = `scattered: catch-up of 12,000 changes to 1 table, 6.00 MB of WAL
┌───────────────┬───────────┬────────────────┬───────────────┬──────────────┬─────────┐
│               │ lakeferry │          floor │     walsender │   statements │ <other> │
├───────────────┼───────────┼────────────────┼───────────────┼──────────────┼─────────┤
│ seconds       │      3.00 │           2.00 │          6.00 │         50.0 │  failed │
│ least to most │ 2.00–4.00 │      2.00–2.00 │     5.00–10.0 │              │         │
│ lakeferry     │           │ 1.50× the time │ 2.00× as fast │ 200× as fast │         │
│ rows/s        │     4,000 │          6,000 │         2,000 │         20.0 │         │
│ MB/s          │      2.00 │           3.00 │          1.00 │        0.010 │         │
└───────────────┴───────────┴────────────────┴───────────────┴──────────────┴─────────┘
statements: only the first 200 changes; the ratio compares rates
<other>: it said  [2J

idle-few: nothing to do in 10 tables
┌─────────┬───────────┐
│         │ lakeferry │
├─────────┼───────────┤
│ seconds │      0.50 │
└─────────┴───────────┘

2 × A & B; Postgres 17.1, fsync on; DuckDB 1.5.5; scale 1; median of 3 runs; --workers 2, --decoders 3, --memory 1024MiB
`
	var got strings.Builder
	if err := invented().WriteTable(&got); err != nil || got.String() != want {
		t.Errorf("got %v and\n%s", err, &got)
	}
}

func TestRatiosBetweenWorkloads(t *testing.T) {
	copied := func(name string, own, duckdb sample) Workload {
		w := Workload{Name: name, Group: workload.Copy}
		w.Results = []Result{summarize(ours, w, []sample{own}), summarize("duckdb", w, []sample{duckdb})}
		w.compare()
		return w
	}
	took := func(seconds, cpu, verify float64) sample {
		return sample{Exit: child.Exit{Seconds: seconds, CPUSeconds: cpu}, verifySeconds: verify}
	}
	chosen := []workload.Workload{{Name: "a"}, {Name: "b", Against: "a"}, {Name: "c", Against: "unchosen"}}
	aged := copied("c", took(1, 1, 0), took(1, 1, 0))
	aged.Aging = &Aging{Syncs: 4, Seconds: 2, MaxSeconds: 1, WrittenBytes: 9e6, ChangedBytes: 2e6}
	var report Report
	report.add([]Workload{aged, copied("b", took(6, 1, 0), took(3, 1, 0))}, chosen)
	report.add([]Workload{copied("a", took(4, 3, 10), took(5, 12, 0))}, chosen)
	var text strings.Builder
	if err := report.WriteTable(&text); err != nil {
		t.Fatal(err)
	}
	got := strings.Join(strings.Fields(text.String()), " ")
	for _, want := range []string{
		"│ lakeferry's CPU │ │ 0.25× this │",
		"lakeferry: 1.50× its time on a",
		"in 4 syncs before: 0.50 s on average and 1.00 s at most; 9.00 MB written, 4.50 bytes per byte changed",
		"│ a │ 4.00 │ │ duckdb 0.80 │ 2.50× the copy │ │ b │ 6.00 │ │ duckdb 2.00, a 1.50 │ │ │ c │ 1.00 │ │ duckdb 1.00 │ │",
	} {
		if !strings.Contains(got, want) {
			t.Errorf("%q is not in\n%s", want, &text)
		}
	}
}

func TestJSONKeepsEverything(t *testing.T) {
	var text strings.Builder
	var got Report
	if err := invented().WriteJSON(&text); err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal([]byte(text.String()), &got); err != nil || !reflect.DeepEqual(got, invented()) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestSVG(t *testing.T) {
	type rect struct {
		Class string  `xml:"class,attr"`
		Width float64 `xml:"width,attr"`
	}
	type line struct {
		From float64 `xml:"x1,attr"`
		To   float64 `xml:"x2,attr"`
	}
	var svg struct {
		Rects []rect   `xml:"rect"`
		Lines []line   `xml:"line"`
		Texts []string `xml:"text"`
	}
	var text strings.Builder
	if err := invented().WriteSVG(&text); err != nil {
		t.Fatal(err)
	}
	if err := xml.Unmarshal([]byte(text.String()), &svg); err != nil {
		t.Fatal(err)
	}
	// The slowest whole run, of 10 seconds, is 300 wide.
	if want := []rect{{"card", 799}, {"lakeferry", 90}, {"floor", 60}, {"floor", 180}, {"lakeferry", 300}}; !slices.Equal(svg.Rects, want) {
		t.Errorf("got bars %v, want %v", svg.Rects, want)
	}
	if want := []line{{barLeft + 60, barLeft + 120}, {barLeft + 150, barLeft + 300}}; !slices.Equal(svg.Lines, want) {
		t.Errorf("got spreads %v, want %v", svg.Lines, want)
	}
	for _, want := range []string{"3.00 s", "lakeferry: 1.50× the time", "20.0 changes a second, over the first 200", "<other>", "failed"} {
		if !slices.Contains(svg.Texts, want) {
			t.Errorf("%q is not among %q", want, svg.Texts)
		}
	}
}
