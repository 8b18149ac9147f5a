// Package datafile holds the rules for data files that those who write them and those who maintain them must agree on.
package datafile

import (
	"regexp"
	"strings"
)

const (
	// FewPartitions is the most partitions of which a write gives each a file, however small.
	FewPartitions = 100
	// TinyRows is the size below which a partition shares a file if there are more.
	TinyRows = 4096
)

// Suffix ends the name of a new Parquet file. It tells compaction the file's layout and partition. Both are hashes, so
// that no value of the user's gets into a path.
func Suffix(layout, partition string) string {
	if layout == "" {
		return ".parquet"
	}
	return "_" + layout + "_" + partition + ".parquet"
}

// Place reads from a file's name what Suffix has put there.
func Place(name string) (layout, partition string) {
	if parts := strings.Split(strings.TrimSuffix(name, ".parquet"), "_"); len(parts) == 3 {
		return parts[1], parts[2]
	}
	return "", ""
}

var written = regexp.MustCompile(
	`^(?:lakeferry-([0-9A-Za-z]+)|ducklake)-[0-9a-f-]{36}(?:-delete|_[0-9a-f]{8}_[0-9a-f]*)?\.(?:parquet|vortex)$`)

// Owner returns the owner in the name of a file that lakeferry has written, and "" for one of DuckLake's. It returns
// false for any other file, which is somebody's own.
func Owner(name string) (string, bool) {
	match := written.FindStringSubmatch(name)
	if match == nil {
		return "", false
	}
	return match[1], true
}
