package bench

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/lakeferry/lakeferry/bench/internal/child"
	"github.com/lakeferry/lakeferry/bench/internal/scratch"
)

func TestOnlyASlowSyncIsLoggedAndWithoutThePassword(t *testing.T) {
	var log strings.Builder
	b := &benchmark{space: &scratch.Space{URL: "postgres://ferry:sesame@127.0.0.1/shop"}}
	b.Logger = slog.New(slog.NewTextHandler(&log, nil))
	var syncs []sample
	for _, seconds := range []float64{0.3, 2, 120, 0.2, 0.3} {
		exit := child.Exit{Seconds: seconds, Stderr: []byte("trying again with sesame")}
		syncs = append(syncs, sample{Exit: exit, stages: map[string]float64{"open": seconds, "commit": 0.1}})
	}
	(&trial{benchmark: b}).logSlow(syncs)
	got := log.String()
	for _, want := range []string{"sync=3 seconds=120 usual=0.30", `stages="commit 0.10, open 120.00"`, `log="trying again with ***"`} {
		if strings.Count(got, "\n") != 1 || !strings.Contains(got, want) {
			t.Errorf("the log is not one line with %s:\n%s", want, got)
		}
	}
}
