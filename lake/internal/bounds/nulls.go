package bounds

import "slices"

// Unbounded is the condition for the rows of ducklake_table_column_stats that must be deleted after a table's first
// files are committed, and before any more are. Readers can bear such a row, but the next commit takes the column for
// empty, and gives it the bounds of the new files alone. A deleted row does not come back, and files are still pruned.
const Unbounded = "(min_value IS NULL OR max_value IS NULL)"

// boundNulls lends the bounds of a neighbour to each chunk of NULLs, of which any bounds are true. A column without any
// value stays without: DuckDB would answer min and max from made-up bounds, and other engines refuse inverted ones.
func boundNulls(chunks []chunk) {
	neighbour := slices.IndexFunc(chunks, func(c chunk) bool { return c.bounded })
	if neighbour < 0 {
		return
	}
	for i := range chunks {
		if c := &chunks[i]; !c.bounded && !c.hasValues {
			c.span = chunks[neighbour].span
			c.bounded = true
		}
	}
}
