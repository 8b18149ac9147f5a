package loader

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/rig/engines"
	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

func TestAnIcebergCatalogListsTheTables(t *testing.T) {
	t.Parallel()
	r := rigAt(t, backend{catalog: "postgres", inS3: true})
	url, prefix := testenv.S3(t).IcebergCatalog(t)
	proxy, through := testenv.ProxyURL(t, url)
	r.cfg.Iceberg = new(true)
	r.cfg.IcebergCatalog = IcebergCatalog{URL: through, Prefix: prefix, SigV4: "s3"}
	tables := url + "/v1/" + prefix + "/namespaces/public/tables"
	// listed returns the catalog's own metadata file, or "".
	listed := func(table string) string {
		var found struct {
			Location string `json:"metadata-location"`
		}
		if _, answer := testenv.Signed(t, http.MethodGet, tables+"/"+table, ""); json.Unmarshal(answer, &found) != nil {
			t.Fatalf("the catalog answers %s", answer)
		}
		return found.Location
	}
	r.sync(createOrders)
	r.publish("DELETE FROM orders WHERE id = 7; ALTER TABLE orders DROP paid, ADD weight float8")
	r.wantRead(engines.Iceberg(t, listed("orders")), "@orders")

	// What the catalog names outlasts all that the lake lets go.
	proxy.Down()
	r.exec("DELETE FROM orders WHERE id > 1000")
	r.note(wantFailure(t, r.cfg, 1, string(fault.IcebergCatalog), "up to date"))
	r.wantRead(engines.Iceberg(t, tableNamed(t, r.report, "orders").IcebergMetadata), "@orders")
	if _, err := Check(t.Context(), r.cfg); err == nil || !strings.Contains(err.Error(), "Iceberg catalog") {
		t.Errorf("check finds %v", err)
	}
	mistaken := r.cfg
	mistaken.IcebergCatalog.URL += "/other"
	wantFailure(t, mistaken, 1, string(fault.IcebergCatalog), "up to date")
	without := keepNothing(r.cfg)
	without.IcebergCatalog = IcebergCatalog{}
	if report, err := Maintain(t.Context(), without); err != nil || len(report.Warnings) != 1 || report.Waiting == 0 {
		t.Errorf("maintain reports %+v, %v", report, err)
	}
	r.wantRead(engines.Iceberg(t, listed("orders")), `(SELECT g::INT AS id, [g::INT, NULL] AS tags, (g / 4 - 99)::DECIMAL(9,2) AS total,
		md5(g::VARCHAR) AS note, TIMESTAMPTZ '2024-01-01 00:00:00+00' AS due, NULL::DOUBLE AS weight FROM range(1, 2001) r(g) WHERE g <> 7)`)

	// A catalog that hangs holds up neither a follower's commits nor its metadata.
	proxy.Thaw()
	proxy.Freeze()
	r.cfg.IcebergInterval = 50 * time.Millisecond
	follower := startFollower(t, r.cfg)
	before := tableNamed(t, follower.until("it had published", hasPublished("orders", "")), "orders").IcebergMetadata
	r.exec("DELETE FROM orders WHERE id = 8")
	if report := follower.until("it had published again", hasPublished("orders", before)); report.Error != nil {
		t.Errorf("the follower has waited for the catalog: %v", report.Error)
	}
	proxy.Thaw()
	r.exec("ALTER TABLE orders RENAME TO sales")
	follower.until("the catalog had the new name", func(Report) bool { return listed("sales") != "" && listed("orders") == "" })
	r.note(follower.stop())
	if report := mustMaintain(t, keepNothing(r.cfg)); report.Waiting > 0 || report.Dead.Files == 0 {
		t.Errorf("maintain reports %+v", report)
	}
	r.wantRead(engines.Iceberg(t, listed("sales")), "@sales")

	// A purge takes a deleted row out of what the catalog names too.
	r.publish("INSERT INTO sales (id, note) VALUES (7, 'CLASSIFIED')")
	r.publish("DELETE FROM sales WHERE id = 7")
	r.wantErased()
	r.wantRead(engines.Iceberg(t, listed("sales")), "@sales")

	const theirs = `{"name": "theirs", "schema": {"type": "struct", "fields": [{"id": 1, "name": "x", "required": false, "type": "int"}]}}`
	testenv.Signed(t, http.MethodPost, tables, theirs)
	made := listed("theirs")
	r.exec("CREATE TABLE theirs (id int PRIMARY KEY)")
	wantFailure(t, r.cfg, 3, string(fault.IcebergCatalog), "public.theirs", "not of this lake")
	_, err := Destroy(t.Context(), DestroyConfig{Config: r.cfg, DropData: true})
	if err != nil || made == "" || listed("theirs") != made || listed("sales") != "" {
		t.Errorf("after destroy (%v), the catalog has %q for %q, and %q", err, listed("theirs"), made, listed("sales"))
	}
}

// hasPublished is for a report in which a table has metadata other than some.
func hasPublished(table, other string) func(Report) bool {
	return func(report Report) bool {
		return slices.ContainsFunc(report.Tables, func(t TableReport) bool {
			return t.LakeTable == table && t.IcebergMetadata != "" && t.IcebergMetadata != other
		})
	}
}
