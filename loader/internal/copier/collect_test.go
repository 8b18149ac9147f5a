package copier

import (
	"slices"
	"testing"
)

func TestEarlyCommitsAreFewAndOnlyForManyTables(t *testing.T) {
	for tables, want := range map[int][]int{10: nil, 149: nil, 150: {50}, 1000: {50, 50, 100, 200, 400}} {
		var commits []int
		var ready, committed int
		for left := tables - 1; left >= 0; left-- {
			ready++
			if worthCommitting(ready, committed, left) {
				commits = append(commits, ready)
				committed += ready
				ready = 0
			}
		}
		if !slices.Equal(commits, want) {
			t.Errorf("%d tables make early commits of %v, want %v", tables, commits, want)
		}
	}
}
