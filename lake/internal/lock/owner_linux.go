package lock

import (
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// lockedBy asks the kernel for the holder of a file's lock, which finds one that has left no note.
func lockedBy(path string) Process {
	var stat unix.Stat_t
	locks, err := os.ReadFile("/proc/locks")
	if err != nil || unix.Stat(path, &stat) != nil {
		return Process{}
	}
	file := fmt.Sprintf("%02x:%02x:%d", unix.Major(stat.Dev), unix.Minor(stat.Dev), stat.Ino)
	for line := range strings.Lines(string(locks)) {
		// A line reads "1: FLOCK ADVISORY WRITE 4242 08:01:131 0 EOF".
		fields := strings.Fields(line)
		if len(fields) < 6 || fields[1] != "FLOCK" || fields[5] != file {
			continue
		}
		if pid, _ := strconv.Atoi(fields[4]); pid > 0 {
			return Process{Host: hostname(), PID: pid}
		}
	}
	return Process{}
}
