package workload

import (
	"fmt"

	"github.com/lakeferry/lakeferry/internal/extension"
)

// MaskKey is the key of the masks. It has the length of one of SHA-256's blocks, so hmac need not pad it.
const MaskKey = "the benchmark masks only rows that it has made up, with this key"

var (
	partitioned = Shape{Settings: "partition_by: ['month(shipped)']"}
	vortex      = Shape{Settings: "mode: append, format: vortex"}
	published   = Shape{Settings: "iceberg: true"}
	history     = Shape{
		Settings: "history: true",
		Lake:     []string{"FROM {schema}.lineitem", "FROM {schema}.lineitem__history WHERE _valid_to IS NULL"},
	}
	softDelete = Shape{Settings: "soft_delete: true", Lake: []string{"FROM {schema}.lineitem WHERE _deleted_at IS NULL"}}
	masked     = Shape{
		Settings: "mask_hmac: [note], mask_null: [promised]",
		Source:   "SELECT * REPLACE (" + hmac("note") + " AS note, NULL AS promised) FROM {schema}.lineitem",
	}
	// Few rows have the same inputs for this filter, and an update moves some into it.
	filtered = filter("quantity > 10 AND price > 5000")
)

func filter(condition string) Shape {
	return Shape{Settings: "filter: " + condition, Source: "FROM {schema}.lineitem WHERE " + condition}
}

// hmac spells RFC 2104 out in DuckDB's SQL.
func hmac(column string) string {
	pad := func(with byte) []byte {
		key := []byte(MaskKey)
		for i := range key {
			key[i] ^= with
		}
		return key
	}
	return fmt.Sprintf("sha256(unhex('%x') || unhex(sha256(unhex('%x') || encode(%s))))", pad(0x5c), pad(0x36), column)
}

const readParquet = "FROM read_parquet({out} || '/**/*.parquet')"

var (
	exportParquet = Command{
		Args: []string{"export", "{out}"}, Output: readParquet,
		Stock: "COPY {schema}.lineitem TO {out} (FORMAT parquet, PER_THREAD_OUTPUT)",
	}
	exportIceberg = Command{Args: []string{"export", "{out}", "--format", "iceberg"}, Output: readParquet}
	exportVortex  = Command{
		Args:   []string{"export", "{out}", "--format", "vortex"},
		Output: "FROM read_vortex({out} || '/*/*/*.vortex')", Extension: extension.Vortex,
	}
	queryAll = Command{
		Args: []string{"query", "FROM {schema}.lineitem", "--format", "csv"}, Prints: true,
		Output: "FROM read_csv({out}, header = true, all_varchar = true)",
		Stock:  "COPY {schema}.lineitem TO {out} (FORMAT csv)",
	}
	maintain = Command{Args: []string{"maintain"}}
	purge    = Command{Args: []string{"maintain", "--keep", "0s", "--grace", "0s", "--purge"}}
	check    = Command{Args: []string{"check"}, Lists: true}
	status   = Command{Args: []string{"status"}, Lists: true}
)
