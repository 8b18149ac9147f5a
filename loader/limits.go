package loader

import (
	"cmp"

	"github.com/dustin/go-humanize"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/source"
)

// DuckLake reads its catalog several times for each table that a commit changes, so a commit's time grows with the square
// of their number. A partition costs only a file and a fingerprint.
const maxTables, maxPartitions = 20_000, 50_000

// checkLimits refuses a selection that would hold the lake's catalog for hours.
func (r *run) checkLimits(tables []source.Table) error {
	partitions := 0
	for _, t := range tables {
		partitions += len(t.Parts)
	}
	tooMany := func(what string, found, limit int) error {
		if found <= limit {
			return nil
		}
		return fault.New(fault.Act, fault.TooManyTables, "the selection has %s %s, and a pipeline takes up to %s",
			humanize.Comma(int64(found)), what, humanize.Comma(int64(limit))).
			WithHint("choose fewer with --tables, and sync the others into another lake")
	}
	return cmp.Or(tooMany("tables", len(tables), cmp.Or(r.cfg.maxTables, maxTables)),
		tooMany("partitions", partitions, cmp.Or(r.cfg.maxPartitions, maxPartitions)))
}
