package loader

import (
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// TableSettings shapes the lake tables of the source tables that it matches. A field that is nil or empty has no say.
// Of several entries for a table the last with a say decides, except that Omit and Masks add up. What a run has omitted,
// masked or filtered stays so until an entry takes it back.
type TableSettings struct {
	// Match holds patterns, which are written as in Config.Tables.
	Match []string
	// History keeps every committed version of every row, in a lake table whose name ends in __history.
	History *bool
	// SoftDelete keeps a deleted row, with the time of its deletion in the column _deleted_at.
	SoftDelete *bool
	// Omit names columns to leave out.
	Omit []string
	// Masks holds, by column, "null", "hmac" (under Config.MaskKey), or "none" to show a column that an earlier entry
	// or an earlier run masks or omits.
	Masks map[string]string
	// Filter is a condition in Postgres's SQL. Only the rows that meet it are mirrored. An empty one takes back an earlier one.
	Filter *string
	// PartitionBy holds columns, or terms such as month(created_at), by which the lake divides its files.
	PartitionBy []string
	// SortBy holds the columns, each with an optional DESC, by which the rows of each file are sorted.
	SortBy []string
	// Compression is that of the Parquet files, such as "zstd".
	Compression string
	// FileBytes is the size at which a file is ended, and up to which small ones are merged.
	FileBytes int64
	// Format is "parquet", or "vortex" for a table in append or refresh mode.
	Format string
}

func rulesOf(settings []TableSettings) []state.Rule {
	if settings == nil {
		return nil
	}
	rules := make([]state.Rule, len(settings))
	for i, s := range settings {
		rules[i] = state.Rule(s)
	}
	return rules
}
