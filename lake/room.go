package lake

import (
	"math"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// TempRoom returns how many more bytes the disk of the temporary files can take. One that does not tell has no limit.
func (l *Lake) TempRoom() int64 {
	var disk unix.Statfs_t
	if err := unix.Statfs(filepath.Dir(l.engine.Spill()), &disk); err != nil || disk.Blocks == 0 {
		return math.MaxInt64
	}
	return int64(min(disk.Bavail, math.MaxInt64/uint64(disk.Bsize))) * int64(disk.Bsize) //nolint:unconvert // its type differs on macOS
}
