//go:build exhaustive

package bounds

import "testing"

// Only a new DuckDB or a change to this package can break these tests. `make test-traps` runs them.

// TestTrapsSpringWithoutDefence fails for each defence that DuckLake no longer needs.
func TestTrapsSpringWithoutDefence(t *testing.T) {
	checkTraps(t, "insert", byInsert, false)
	checkTraps(t, "file", byRawFile, false)
}

func TestReadersFindEveryValueOfTheOtherTypes(t *testing.T) {
	checkHistories(t, func(typ string) bool { return !isSampled(typ) })
}
