// Package meta holds what those who write a lake and those who maintain or read it must agree on: DuckLake's own tables,
// what lakeferry puts in them, and the names and sizes of data files.
package meta

import (
	"context"
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/lakeferry/lakeferry/internal/duck"
)

// Alias is the name under which the lake is attached.
const Alias = "lake"

// Schema holds the catalog's own tables.
const Schema = "__ducklake_metadata_" + Alias

// CompactionMessage marks the snapshots that change no value. Readers of the change feed rely on it.
const CompactionMessage = "compaction"

// VortexMark is in the text of each view that stands for a Vortex table.
const VortexMark = "Vortex file of this table"

// PartitionedTables is a query for the ids of the tables that DuckLake partitions. RESET PARTITIONED BY leaves a partitioning without columns.
const PartitionedTables = "SELECT table_id FROM " + Schema + ".ducklake_partition_info JOIN " + Schema +
	".ducklake_partition_column USING (partition_id, table_id) WHERE end_snapshot IS NULL"

// VortexFiles is a query for the Vortex files that the views of the remaining snapshots name: each one's path, and
// the snapshot in which the last of those views ended, or NULL while one is current.
const VortexFiles = `
	SELECT replace(quoted, '''''', '''') AS path, if(bool_or(end_snapshot IS NULL), NULL, max(end_snapshot)) AS ended
	FROM (SELECT unnest(regexp_extract_all(sql, '''((?:[^'']|'''')*)''', 1)) AS quoted, end_snapshot FROM ` + Schema + `.ducklake_view
		WHERE contains(sql, '.vortex'))
	WHERE ends_with(quoted, '.vortex') GROUP BY ALL`

// Counter is the part of a lake's session that LastSnapshotBy needs.
type Counter interface {
	Count(ctx context.Context, statement string) (int64, error)
}

// LastSnapshotBy returns the snapshot that was current at a time, or -1 if there is none.
func LastSnapshotBy(ctx context.Context, c Counter, at time.Time) (int64, error) {
	return c.Count(ctx, fmt.Sprintf(`SELECT coalesce(max(snapshot_id), -1) FROM %s.ducklake_snapshot
		WHERE epoch_us(snapshot_time::TIMESTAMPTZ) <= %d`, Schema, at.UnixMicro()))
}

const (
	// FewPartitions is the most partitions of which a write gives each a file, however small.
	FewPartitions = 100
	// TinyRows is the size below which a partition shares a file if there are more.
	TinyRows = 4096
)

// FileSuffix ends the name of a new Parquet file. It tells compaction the file's layout and partition. Both are hashes, so
// that no value of the user's gets into a path.
func FileSuffix(layout, partition string) string {
	if layout == "" {
		return ".parquet"
	}
	return "_" + layout + "_" + partition + ".parquet"
}

// FilePlace reads from a file's name what FileSuffix has put there.
func FilePlace(name string) (layout, partition string) {
	if parts := strings.Split(strings.TrimSuffix(name, ".parquet"), "_"); len(parts) == 3 {
		return parts[1], parts[2]
	}
	return "", ""
}

var written = regexp.MustCompile(
	`^(?:lakeferry-([0-9A-Za-z]+)|ducklake)-[0-9a-f-]{36}(?:-delete|_[0-9a-f]{8}_[0-9a-f]*)?\.(?:parquet|vortex)$`)

// Nobody stands for the owner in the names of the files of a process that has none.
const Nobody = "0"

// FileOwner returns the owner in the name of a file that lakeferry has written, and "" for one of Nobody's or DuckLake's.
// It returns false for any other file, which is somebody's own.
func FileOwner(name string) (string, bool) {
	match := written.FindStringSubmatch(name)
	if match == nil || match[1] == Nobody {
		return "", match != nil
	}
	return match[1], true
}

var oddInFolder = regexp.MustCompile(`[^A-Za-z0-9_-]+`)

// FolderName gives different names different folders, which every store and reader takes as they are. Percent signs
// would not do, since some readers decode them.
func FolderName(name string) string {
	escaped := oddInFolder.ReplaceAllStringFunc(name, func(odd string) string {
		return "~" + strings.ReplaceAll(fmt.Sprintf("% X", odd), " ", "~")
	})
	if len(escaped) > 200 {
		return fmt.Sprintf("%s~~%.8x", escaped[:180], sha256.Sum256([]byte(name)))
	}
	return escaped
}

// FullPath is the expression for the whole path of a file in the catalog, whose table and schema go by t and s.
func FullPath(file, dataPath string) string {
	return fmt.Sprintf(`if(NOT %[1]s.path_is_relative::BOOLEAN, '', if(NOT t.path_is_relative::BOOLEAN, '',
		if(s.path_is_relative::BOOLEAN, %[2]s, '') || coalesce(s.path, '')) || coalesce(t.path, '')) || %[1]s.path`, file, duck.Literal(dataPath))
}
