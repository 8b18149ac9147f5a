package bench

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/lakeferry/lakeferry/bench/internal/scratch"
)

func TestOnlyAGroupDoesWithoutAnExtension(t *testing.T) {
	// Whatever the server has installed, this role may not create an extension.
	config := tiny(t, "vectors", "none")
	config.Source = strings.Replace(server, "//postgres@", "//plain@", 1)
	report, err := Run(t.Context(), config)
	wantFailure(t, report, err, "usage", 2)
	if !strings.Contains(report.Error.Message, "extension vector") {
		t.Errorf("the error is %q", report.Error.Message)
	}

	var log strings.Builder
	b := &benchmark{Config: Config{Workloads: []string{"all"}, Scale: 1, Logger: slog.New(slog.NewTextHandler(&log, nil))}, space: &scratch.Space{}}
	all, err := b.workloads()
	if err != nil {
		t.Fatal(err)
	}
	possible, err := b.addExtensions(t.Context(), all)
	if err != nil || len(possible) != len(all)-1 || !strings.Contains(log.String(), "workload vectors needs") {
		t.Errorf("%d of %d workloads are left, with the error %v and the log %q", len(possible), len(all), err, &log)
	}
}
