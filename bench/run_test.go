package bench

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lakeferry/lakeferry/bench/internal/child"
	"github.com/lakeferry/lakeferry/bench/internal/workload"
)

// TestEveryBaseline runs a workload of each kind. Package workload tests the statements of the others, and
// TestEveryWorkload runs them.
func TestEveryBaseline(t *testing.T) {
	config := tiny(t, "shop,aged,pgbench,no-slot-idle,query,follow", "all")
	config.Soak = time.Second
	report, err := Run(t.Context(), config)
	if err != nil || report.Status != statusOK {
		t.Fatalf("got %v and %+v", err, report)
	}
	hasDLT := exec.Command("python3", "-c", "import dlt").Run() == nil
	var got []string
	for _, w := range report.Workloads {
		got = append(got, w.Name+":")
		for _, r := range w.Results {
			if got = append(got, r.Name); r.Name != "dlt" || hasDLT {
				checkFigures(t, w, r)
			} else if r.Status != statusNotInstalled || r.Seconds != 0 {
				t.Errorf("got %+v, want dlt as not installed", r)
			}
		}
	}
	want := "shop: lakeferry floor duckdb appender dlt api aged: lakeferry fresh pgbench: lakeferry floor walsender statements one-decoder api " +
		"no-slot-idle: lakeferry first-copy query: lakeferry duckdb follow: lakeferry"
	if got := strings.Join(got, " "); got != want {
		t.Fatalf("got results of\n%s\nwant\n%s", got, want)
	}
	if a := report.Workloads[1].Aging; a == nil || a.Syncs != 1 || a.ChangedBytes <= 0 || a.WrittenBytes <= 0 {
		t.Errorf("got %+v", a)
	}
	f := report.Workloads[5].Results[0].Following
	if f == nil || f.TransactionsPerSecond < 1 || f.MedianLagSeconds <= 0 || f.P99LagSeconds < f.MedianLagSeconds || len(f.RSS) == 0 {
		t.Errorf("got %+v", f)
	}
	var table strings.Builder
	if err := report.WriteTable(&table); err != nil || !strings.Contains(table.String(), "p99") || !strings.Contains(table.String(), "aged table") {
		t.Errorf("got %v and\n%s", err, &table)
	}
}

func TestSummarizeSoak(t *testing.T) {
	var lags []time.Duration
	var sizes []int64
	for i := range 200 {
		lags, sizes = append(lags, time.Duration(i+1)*time.Second), append(sizes, int64(200-i))
	}
	want := &Following{20, 100, 198, 200, []int64{200, 180, 160, 140, 120, 100, 80, 60, 40, 20}}
	if got := summarizeSoak(10*time.Second, lags, sizes); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func checkFigures(t *testing.T, w Workload, r Result) {
	t.Helper()
	own := r.Name == ours || r.Name == freshName || r.Name == firstCopyName || r.Name == oneDecoderName || r.Name == apiName
	command := w.Group == workload.Commands
	copies := w.Group == workload.Copy || r.Name == firstCopyName
	lakeless := w.rival(r).floor || command && w.Name != "maintain" && w.Name != "purge"
	for what, holds := range map[string]bool{
		"status":  r.Status == statusOK,
		"times":   r.Seconds > 0 && r.CPUSeconds > 0,
		"memory":  r.PeakRSS > 1<<20 && r.PeakRSS < 4<<30,
		"rates":   (r.RowsPerSecond > 0 && r.BytesPerSecond > 0) == (w.Rows > 0),
		"speedup": (r.Speedup > 0) != (r.Name == ours),
		"stages":  (len(r.Stages) > 0) == (own && !command),
		"verify":  (r.VerifySeconds > 0) == (r.Name == ours && !command && w.Name != "vortex"),
		"lake":    (r.LakeBytes > 0 && r.ScanSeconds > 0) != lakeless,
		"written": !own || lakeless || (r.WrittenBytes > 0 || w.Rows == 0) && (r.WrittenBytes == r.LakeBytes) == copies,
		"read":    (r.ReadBytes > 0) == (own && !command),
		"sample":  (r.SampleRows > 0) == (r.Name == "statements"),
	} {
		if !holds {
			t.Errorf("%s has wrong %s in %+v", w.Name, what, r)
		}
	}
}

func TestRepeatsInASchema(t *testing.T) {
	elsewhere := t.TempDir()
	t.Setenv("LAKEFERRY_DATA", elsewhere)
	config := tiny(t, "scattered,filtered-changes", "floor")
	config.Source = strings.Replace(config.Source, "postgres@", "plain@", 1)
	config.Repeat, config.ProfileDir = 2, filepath.Join(t.TempDir(), "profiles")
	var log strings.Builder
	config.Logger = slog.New(slog.NewTextHandler(&log, nil))
	report, err := Run(t.Context(), config)
	if err != nil {
		t.Fatal(err)
	}
	if !strings.Contains(log.String(), "scratch schema") {
		t.Errorf("the log does not name a scratch schema:\n%s", &log)
	}
	var order []string
	for field := range strings.FieldsSeq(log.String()) {
		if name, ok := strings.CutPrefix(field, "run="); ok {
			order = append(order, name)
		}
	}
	// The two workloads share the floor's runs.
	if want := []string{"lakeferry", "floor", "lakeferry", "floor", "lakeferry", "lakeferry"}; !slices.Equal(order, want) {
		t.Errorf("the runs came in the order %v, want %v", order, want)
	}
	if w := report.Workloads[1]; len(w.Results[0].Runs) != 2 || len(w.Results[1].Runs) != 2 || w.Against == nil {
		t.Errorf("got %+v, want two runs of each, and a ratio to scattered", w)
	}
	for _, name := range []string{"scattered-1.pprof", "scattered-2.pprof"} {
		if info, err := os.Stat(filepath.Join(config.ProfileDir, name)); err != nil || info.Size() == 0 {
			t.Errorf("profile %s: %v", name, err)
		}
	}
	if files, _ := os.ReadDir(elsewhere); len(files) > 0 {
		t.Errorf("a run wrote to the user's LAKEFERRY_DATA: %v", files)
	}
}

func TestAWrongLakeDoesNotCount(t *testing.T) {
	for script, note := range map[string]string{
		`"$real" "$@" && if [ "$1" = sync ]; then find "$LAKEFERRY_LAKE" -name '*.parquet' -path '*/narrow/*' -delete; fi`: "table narrow cannot be read",
		`[ "$1" = verify ] || exec "$real" "$@"; echo '{"error": {"code": "differs", "message": "row 1"}}'; exit 5`:        "verify on narrow: row 1",
	} {
		config := tiny(t, "narrow", "floor")
		config.Program = wrapped(t, script)
		report, err := Run(t.Context(), config)
		wantFailure(t, report, err, "bench_differs", 5)
		results := report.Workloads[0].Results
		if wantVoid(t, results[0], note); results[1].Status != statusOK || results[1].Speedup != 0 {
			t.Errorf("got %+v, want the floor without a ratio", results[1])
		}
	}
}

func TestAWrongCommandDoesNotCount(t *testing.T) {
	config := tiny(t, "query,status", "none")
	config.Program = wrapped(t, `case "$1" in
		query) "$real" "$@" | sed 2d;;
		status) echo '{"tables": [{}]}';;
		*) exec "$real" "$@";; esac`)
	report, err := Run(t.Context(), config)
	wantFailure(t, report, err, "bench_differs", 5)
	wantVoid(t, report.Workloads[0].Results[0], "999 rows")
	wantVoid(t, report.Workloads[1].Results[0], "it lists 1 of 12 tables")
}

func TestAWrongBaselineDoesNotCount(t *testing.T) {
	config := tiny(t, "narrow", "floor,duckdb")
	config.Source = strings.Replace(config.Source, "postgres@", "postgres:hunter2@", 1)
	config.Program = wrapped(t, `case "$*" in
		*copy-floor*) printf 'noise\n 50%% done\r{"rows": 7}\n';;
		"bench baseline"*) echo "cannot reach $LAKEFERRY_SOURCE as hunter2" >&2; exit 9;;
		*) exec "$real" "$@";; esac`)
	report, err := Run(t.Context(), config)
	wantFailure(t, report, err, "bench_failed", 1)
	results := report.Workloads[0].Results
	wantVoid(t, results[1], "it read 7 rows or changes instead of 3000")
	wantVoid(t, results[2], "exit status 9: cannot reach *** as ***")
	if results[0].Status != statusOK {
		t.Errorf("got %+v, want lakeferry's figures", results[0])
	}
}

func wantVoid(t *testing.T, r Result, note string) {
	t.Helper()
	if r.Status != statusFailed || !strings.Contains(r.Note, note) || r.Seconds != 0 || r.Runs != nil || r.Speedup != 0 {
		t.Errorf("got %+v, want no figures and the note %q", r, note)
	}
}

func TestVerifyMustFindAllEqualAndNothingToDo(t *testing.T) {
	trial := &trial{workload: workload.Workload{Dataset: &workload.Dataset{Tables: 1}}}
	for output, want := range map[string]string{
		`{"tables": [{"deleted": 1}], "verified": [{"result": "equal"}]}`: "0 rows to copy and 1 changes to merge",
		`{"verified": [{"result": "not_compared"}]}`:                      "0 of 1 tables equal",
	} {
		err := trial.checkVerified(child.Exit{Stdout: []byte(output)})
		if _, ok := errors.AsType[void](err); !ok || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want a run that does not count because of %q", err, want)
		}
	}
}

func TestFailedSyncCleansUp(t *testing.T) {
	config := tiny(t, "scattered", "none")
	config.Program = wrapped(t, `"$real" "$@" >/dev/null; echo '{"error": {"code": "slot_lost", "message": "m", "hint": "h"}}'; exit 3`)
	report, err := Run(t.Context(), config)
	wantFailure(t, report, err, "slot_lost", 3)
}

func TestInterruptCleansUp(t *testing.T) {
	for _, role := range []string{"postgres", "plain"} {
		t.Run(role, func(t *testing.T) {
			config := tiny(t, "scattered", "none")
			config.Source = strings.Replace(config.Source, "postgres@", role+"@", 1)
			synced := filepath.Join(t.TempDir(), "synced")
			config.Program = wrapped(t, `"$real" "$@"; touch '`+synced+`'; exec sleep 600`)
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			go func() {
				for ctx.Err() == nil {
					if _, err := os.Stat(synced); err == nil {
						cancel()
					}
					time.Sleep(10 * time.Millisecond)
				}
			}()
			report, err := Run(ctx, config)
			wantFailure(t, report, err, "interrupted", 130)
		})
	}
}

func TestRefusals(t *testing.T) {
	base := tiny(t, "narrow", "none")
	const secret = "postgres://u:hunter2@h/d"
	for want, change := range map[string]func(*Config){
		"Scale":              func(c *Config) { c.Scale = -1 },
		"Repeat":             func(c *Config) { c.Repeat = -1 },
		"Soak":               func(c *Config) { c.Soak = -1 },
		"Catalog and Bucket": func(c *Config) { c.Catalog = secret },
		"object-store":       func(c *Config) { c.Workloads = []string{"object-store"} },
		"Bucket is":          func(c *Config) { c.Workloads, c.Catalog, c.Bucket = []string{"object-store"}, c.Source, secret },
		"Workers":            func(c *Config) { c.Workers = -1 },
		"Decoders":           func(c *Config) { c.Decoders = -1 },
		"Memory":             func(c *Config) { c.Memory = 1 << 20 },
		"Workloads":          func(c *Config) { c.Workloads = []string{"narrow," + secret} },
		"Baselines":          func(c *Config) { c.Baselines = []string{secret} },
		"Dir":                func(c *Config) { c.Dir = secret },
		"ProfileDir":         func(c *Config) { c.ProfileDir = secret },
		"Program":            func(c *Config) { c.Program = filepath.Join(c.Dir, "missing") },
	} {
		config := base
		change(&config)
		report, err := Run(t.Context(), config)
		wantFailure(t, report, err, "usage", 2)
		if text := report.Error.Message + report.Error.Hint; !strings.Contains(text, want) || strings.Contains(text, "hunter2") {
			t.Errorf("got %q, want it to name %s and no password", text, want)
		}
	}
}
