package metrics

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"
)

// cron records reports as one process would, and returns the file.
func cron(t *testing.T, path, pipeline string, runs ...Run) string {
	t.Helper()
	m, err := Start("", path)
	if err != nil {
		t.Error(err)
		return ""
	}
	defer m.Close()
	for _, run := range runs {
		if err := m.Record(pipeline, run); err != nil {
			t.Error(err)
		}
	}
	text, err := os.ReadFile(path)
	if err != nil {
		t.Error(err)
	}
	return string(text)
}

func expect(t *testing.T, text string, lines ...string) {
	t.Helper()
	for _, line := range lines {
		if !strings.Contains(text, "\nlakeferry_"+line+"\n") {
			t.Errorf("no %s in\n%s", line, text)
		}
	}
}

func inserted(n int64) Run {
	return Run{Ended: time.Unix(100, 0), AsOf: time.Unix(90, 0), Tables: []Table{{Name: "t", Mode: "stream", Rows: [4]int64{1: n}}}}
}

func TestAFailureKeepsWhatItDoesNotKnow(t *testing.T) {
	path := filepath.Join(t.TempDir(), "m.prom")
	failed := Run{Ended: time.Unix(200, 0), ErrorCode: "slot_lost", ExitCode: 3}
	expect(t, cron(t, path, "p", failed), `last_success_timestamp_seconds{pipeline="p"} 0`)
	cron(t, path, "p", inserted(5))
	expect(t, cron(t, path, "p", Run{Ended: time.Unix(150, 0), ErrorCode: "busy", ExitCode: 4, Overlapped: true}),
		`last_run_success{pipeline="p"} 1`, `failures_total{code="busy",pipeline="p"} 1`)
	expect(t, cron(t, path, "p", failed),
		`last_success_timestamp_seconds{pipeline="p"} 100`, `as_of_timestamp_seconds{pipeline="p"} 90`, `tables{mode="stream",pipeline="p"} 1`,
		`last_run_timestamp_seconds{pipeline="p"} 200`, `last_run_exit_code{pipeline="p"} 3`, `failures_total{code="slot_lost",pipeline="p"} 2`)
}

func TestRowsAreCountedOnce(t *testing.T) {
	path := filepath.Join(t.TempDir(), "m.prom")
	cron(t, path, "p", inserted(5), inserted(5), Run{ErrorCode: "failed"}, inserted(7))
	expect(t, cron(t, path, "p", inserted(10)), `rows_total{operation="inserted",pipeline="p"} 17`)
}

func TestJobsShareAFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "m.prom")
	var jobs sync.WaitGroup
	for i := range 8 {
		jobs.Go(func() { cron(t, path, fmt.Sprint("p", i), inserted(1), inserted(2)) })
	}
	jobs.Wait()
	text := cron(t, path, "")
	for i := range 8 {
		expect(t, text, fmt.Sprintf(`rows_total{operation="inserted",pipeline="p%d"} 2`, i))
	}
}

func TestADamagedFileDoesNotStopTheNextRun(t *testing.T) {
	path := filepath.Join(t.TempDir(), "m.prom")
	whole := cron(t, path, "p", inserted(5))
	for _, damaged := range []string{"", "\x00\x00\x00", whole[:len(whole)/2], whole + "}{\n"} {
		if err := os.WriteFile(path, []byte(damaged), 0o600); err != nil {
			t.Fatal(err)
		}
		expect(t, cron(t, path, "p", inserted(1)), `last_run_success{pipeline="p"} 1`)
	}
}

func TestALastingFailureIsCountedOnce(t *testing.T) {
	aside := Run{ErrorCode: "aside", Lasting: true}
	text := cron(t, filepath.Join(t.TempDir(), "m.prom"), "p", aside, aside, aside, inserted(1), aside)
	expect(t, text, `failures_total{code="aside",pipeline="p"} 2`)
}
