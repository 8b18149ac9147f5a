package iceberg

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/internal/extension"
	"github.com/lakeferry/lakeferry/internal/rig/laketest"
	"github.com/lakeferry/lakeferry/internal/rig/testenv"
	"github.com/lakeferry/lakeferry/lake"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func publish(t *testing.T, l *lake.Lake, opts Options, table string) Result {
	t.Helper()
	opts.Tables = func(context.Context) ([]Table, error) {
		return []Table{{Name: lake.Name{Schema: "main", Table: table}, Claim: lake.Always}}, nil
	}
	result, err := Publish(t.Context(), l, opts)
	laketest.Must(t, err)
	laketest.Must(t, result.Tables[0].Err)
	return result
}

func TestTheCostFollowsTheFilesThatChanged(t *testing.T) {
	t.Parallel()
	laketest.NeedFormats(t)
	l := laketest.Fresh(t)
	folder := l.DataPath() + "main/many/"
	// So many files all fall into one manifest with a chance of less than one in 100,000.
	const files = 1500
	laketest.Exec(t, l, "CREATE TABLE lake.many (id BIGINT)", "COPY (FROM range(4) r(id)) TO "+duck.Literal(filepath.Join(t.TempDir(), "..", "f.parquet")))
	content, err := os.ReadFile(filepath.Join(t.TempDir(), "..", "f.parquet"))
	laketest.Must(t, errors.Join(err, os.MkdirAll(folder, 0o700)))
	for i := range files {
		laketest.Must(t, os.WriteFile(fmt.Sprintf("%s%04d.parquet", folder, i), content, 0o600))
	}
	laketest.Exec(t, l, "CALL ducklake_add_data_files('lake', 'many', "+duck.Literal(folder+"*.parquet")+")")
	manifests := func() []string {
		paths, _ := filepath.Glob(folder + "metadata/*-manifest.avro")
		return paths
	}
	publish(t, l, Options{Grace: time.Hour}, "many")
	before := manifests()

	laketest.Exec(t, l, "DELETE FROM lake.many WHERE filename = "+duck.Literal(folder+"0700.parquet")+" AND id = 1")
	// Neither the other files nor their manifests are opened.
	laketest.Must(t, os.Rename(folder+"0001.parquet", folder+"away"))
	laketest.Must(t, os.Rename(before[0], folder+"aside"))
	metadata := publish(t, l, Options{Grace: time.Hour}, "many").Tables[0].Metadata
	laketest.Must(t, errors.Join(os.Rename(folder+"away", folder+"0001.parquet"), os.Rename(folder+"aside", before[0])))
	added := slices.DeleteFunc(manifests(), func(path string) bool { return slices.Contains(before, path) })
	if len(before) < 2 || len(added) != 1 {
		t.Errorf("a delete has added %d manifests to %d", len(added), len(before))
	}
	laketest.Must(t, l.Engine().Load(t.Context(), extension.Iceberg()...))
	laketest.WantCount(t, l, "SELECT sum(id)::BIGINT FROM iceberg_scan("+duck.Literal(folder)+")", 6*files-1)
	// DuckLake's own cleaning leaves Iceberg's files alone.
	laketest.WantCount(t, l, "SELECT count(*) FROM ducklake_delete_orphaned_files('lake', cleanup_all => true, dry_run => true)", 0)

	laketest.Must(t, os.WriteFile(metadata, []byte("{}"), 0o600))
	result, err := Publish(t.Context(), l, Options{Thorough: true, Tables: func(context.Context) ([]Table, error) {
		return []Table{{Name: lake.Name{Schema: "main", Table: "many"}, Claim: lake.Always}}, nil
	}})
	laketest.Must(t, err)
	laketest.WantFault(t, result.Tables[0].Err, fault.Act, fault.StateDamaged)
}

func TestALedgerOfANewerFormatIsRefused(t *testing.T) {
	t.Parallel()
	l := laketest.Fresh(t)
	laketest.Must(t, l.Store().Put(t.Context(), l.DataPath()+ledgerName, []byte(`{"format": 2, "tables": {}}`)))
	_, err := Needed(t.Context(), l, nil)
	laketest.WantFault(t, err, fault.Act, fault.StateNewer)
}

// Iceberg's readers may rely on that.
func TestATwinHasItsPositionsInOrder(t *testing.T) {
	t.Parallel()
	l := laketest.Fresh(t)
	laketest.Exec(t, l, "CREATE TABLE lake.t AS FROM range(600000) r(id)", "DELETE FROM lake.t WHERE id % 3 = 1", "DELETE FROM lake.t WHERE id % 3 = 0")
	publish(t, l, Options{}, "t")
	laketest.WantAnswer(t, l, `SELECT [count(*), count(*) FILTER (pos <= before)] FROM (
		SELECT pos, lag(pos) OVER (PARTITION BY filename ORDER BY file_row_number) AS before
		FROM read_parquet(`+duck.Literal(l.DataPath()+"main/t/metadata/*-deletes")+"))", "[400000, 0]")
}

func TestAMovedLakeIsPublishedAnew(t *testing.T) {
	t.Parallel()
	laketest.NeedFormats(t)
	before, after := filepath.Join(t.TempDir(), "lake"), filepath.Join(t.TempDir(), "lake")
	l := laketest.Open(t, lake.Options{Location: before, Create: true})
	laketest.Exec(t, l, "CREATE TABLE lake.t AS FROM range(100) r(id)", "DELETE FROM lake.t WHERE id >= 10")
	publish(t, l, Options{Grace: time.Hour}, "t")
	laketest.Exec(t, l, "UPDATE "+l.MetadataTable("ducklake_metadata")+" SET value = "+duck.Literal(after+"/data/")+" WHERE key = 'data_path'")
	laketest.Must(t, errors.Join(l.Close(), os.Rename(before, after)))

	l = laketest.Open(t, lake.Options{Location: after})
	metadata := publish(t, l, Options{Grace: time.Hour}, "t").Tables[0].Metadata
	laketest.Must(t, l.Engine().Load(t.Context(), extension.Iceberg()...))
	laketest.WantCount(t, l, "SELECT sum(id)::BIGINT FROM iceberg_scan("+duck.Literal(metadata)+")", 45)
}
