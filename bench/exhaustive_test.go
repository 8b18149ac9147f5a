//go:build exhaustive

package bench

import (
	"testing"
	"time"

	"github.com/lakeferry/lakeferry/bench/internal/workload"
	"github.com/lakeferry/lakeferry/internal/rig/pgserver"
	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

func TestEveryWorkload(t *testing.T) {
	config := tiny(t, "all,growth", "default")
	config.Source = testenv.StartPostgres(t, pgserver.Options{Extended: true}).URL("postgres")
	server := testenv.S3(t)
	config.Catalog = config.Source
	config.Bucket = server.Folder()
	config.S3.Endpoint = server.Endpoint()
	config.Soak = time.Second
	report, err := Run(t.Context(), config)
	if err != nil || len(report.Workloads) != len(workload.All(1)) {
		t.Fatalf("%v, with %d workloads", err, len(report.Workloads))
	}
	own := map[string]Result{}
	for _, w := range report.Workloads {
		own[w.Name] = w.Results[0]
		for _, r := range w.Results {
			checkFigures(t, w, r)
		}
	}
	// No encoding makes 60 vectors of random floats much smaller.
	if vectors := own["vectors"]; vectors.LakeBytes < 60*768*3 {
		t.Errorf("got %+v", vectors)
	}
	// A thousand rows in 83 files are mostly footers, which shows that the settings took effect.
	if partitioned := own["partitioned"]; partitioned.LakeBytes < 2*own["lineitem"].LakeBytes || partitioned.QuerySeconds <= 0 {
		t.Errorf("got %+v, beside %+v", partitioned, own["lineitem"])
	}
}
