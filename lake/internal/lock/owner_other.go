//go:build !linux

package lock

// lockedBy knows no holder, because only Linux lists its locks.
func lockedBy(string) Process { return Process{} }
