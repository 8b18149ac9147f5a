//go:build !linux

package turn

// lockedBy knows no holder, because only Linux lists its locks.
func lockedBy(string) Party { return Party{} }
