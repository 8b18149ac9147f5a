//go:build exhaustive

package bench

import (
	"slices"
	"testing"
	"time"

	"github.com/lakeferry/lakeferry/bench/internal/workload"
	"github.com/lakeferry/lakeferry/internal/rig/pgserver"
	"github.com/lakeferry/lakeferry/internal/rig/testenv"
	"github.com/lakeferry/lakeferry/internal/store"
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

func TestObjectStore(t *testing.T) {
	config, server := tiny(t, "object-store,object-store-few", "duckdb,appender"), testenv.S3(t)
	config.Catalog, config.Bucket, config.S3.Endpoint = config.Source, server.Folder(), server.Endpoint()
	files, err := store.Open(t.Context(), config.Bucket, store.Options{Endpoint: server.Endpoint(), Stall: time.Minute})
	if err != nil {
		t.Fatal(err)
	}
	defer files.Close()
	bystander := config.Bucket + "lakeferry_bench_other/a.parquet"
	if err := files.Put(t.Context(), bystander, []byte("a")); err != nil {
		t.Fatal(err)
	}
	report, err := Run(t.Context(), config)
	if err != nil || len(report.Workloads[0].Results) != 2 {
		t.Fatalf("got %+v, %v", report, err)
	}
	for _, w := range report.Workloads {
		for _, r := range w.Results {
			checkFigures(t, w, r)
		}
	}
	var left []string
	err = files.List(t.Context(), config.Bucket, func(o store.File) { left = append(left, o.Path) })
	if err != nil || !slices.Equal(left, []string{bystander}) {
		t.Errorf("the bucket holds %v, %v", left, err)
	}
}
