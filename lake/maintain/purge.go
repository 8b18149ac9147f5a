package maintain

import (
	"context"
	"fmt"
	"slices"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/internal/term"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/lake/internal/meta"
)

// mostPasses limits how often Purge goes after the rows that other writers have moved.
const mostPasses = 5

// Purge is a thorough Compact that also rewrites each file with a deleted row or a dropped column, however few. Unless it
// fails, no current file of an allowed table has a value that had left the table when it began.
func Purge(ctx context.Context, l *lake.Lake, opts CompactOptions) (done []Compaction, err error) {
	due, err := taintedFiles(ctx, l, opts.Tables)
	if err != nil {
		return nil, err
	}
	opts.Thorough = true
	for pass := 1; ; pass++ {
		opts.Outdated = map[string]bool{}
		for name := range due {
			opts.Outdated[name] = true
		}
		c := newCompactor(l, opts)
		compacted, err := c.compact(ctx)
		done = addUp(done, compacted)
		if err != nil || opts.DryRun {
			return done, err
		}
		if due, err = stillTainted(ctx, c, due); err != nil || len(due) == 0 {
			return done, err
		}
		if pass == mostPasses {
			return done, unpurged(due, compacted)
		}
		opts.Thorough = false
	}
}

// taintedFile is a current data file that holds values which its table no longer shows.
type taintedFile struct {
	table lake.Name
	// stale is set if the commit that added it also deleted from it, as a compaction does with the rows that went meanwhile.
	stale bool
	// partitioned is set if somebody has given its table DuckLake's own partitioning.
	partitioned bool
}

// taintedFiles returns those of some tables by their names. It reads only the catalog.
func taintedFiles(ctx context.Context, l *lake.Lake, tables []lake.Name) (map[string]taintedFile, error) {
	wanted := map[lake.Name]bool{}
	for _, name := range tables {
		wanted[name.Folded()] = true
	}
	found := map[string]taintedFile{}
	var name string
	var f taintedFile
	err := l.Each(ctx, fmt.Sprintf(`
		WITH dropped AS (
			SELECT table_id, min(begin_snapshot) AS came, max(end_snapshot) AS went FROM %[1]s.ducklake_column
			GROUP BY table_id, column_id HAVING count(end_snapshot) = count(*)
		)
		SELECT schema_name, table_name, parse_filename(f.path), coalesce(d.begin_snapshot = f.begin_snapshot, false), t.table_id IN (%[2]s)
		FROM %[1]s.ducklake_schema s
		JOIN %[1]s.ducklake_table t USING (schema_id)
		JOIN %[1]s.ducklake_data_file f ON f.table_id = t.table_id
		LEFT JOIN (FROM %[1]s.ducklake_delete_file WHERE end_snapshot IS NULL) d USING (data_file_id)
		WHERE s.end_snapshot IS NULL AND t.end_snapshot IS NULL AND f.end_snapshot IS NULL AND (d.delete_file_id IS NOT NULL OR
			EXISTS (FROM dropped c WHERE c.table_id = f.table_id AND f.begin_snapshot >= c.came AND f.begin_snapshot < c.went))`,
		meta.Schema, meta.PartitionedTables),
		[]any{&f.table.Schema, &f.table.Table, &name, &f.stale, &f.partitioned}, func() {
			if wanted[f.table.Folded()] {
				found[name] = f
			}
		})
	if err != nil {
		return nil, fmt.Errorf("list the files with deleted rows: %w", err)
	}
	return found, nil
}

// stillTainted returns those of the due files that a pass has left, and the files to which another compaction may have
// moved their deleted rows. Rows that were deleted meanwhile are for the next purge, or a busy table would never be done.
func stillTainted(ctx context.Context, c *compactor, due map[string]taintedFile) (map[string]taintedFile, error) {
	now, err := taintedFiles(ctx, c.lake, c.opts.Tables)
	if err != nil {
		return nil, err
	}
	for name, f := range now {
		_, left := due[name]
		allowed := left || f.stale && !c.added[name]
		if allowed {
			if allowed, err = c.opts.allows(ctx, f.table); err != nil {
				return nil, err
			}
		}
		if !allowed {
			delete(now, name)
		}
	}
	return now, nil
}

// addUp adds a pass's compactions to those of the earlier ones.
func addUp(sum, pass []Compaction) []Compaction {
	for _, c := range pass {
		at := slices.IndexFunc(sum, func(earlier Compaction) bool { return earlier.Table == c.Table })
		if at < 0 {
			sum = append(sum, c)
			continue
		}
		sum[at].FilesAfter = c.FilesAfter
		sum[at].Rewritten += c.Rewritten
		sum[at].Purged += c.Purged
	}
	return sum
}

// unpurged explains the first table that the last pass has left with tainted files.
func unpurged(left map[string]taintedFile, pass []Compaction) error {
	var f taintedFile
	for _, other := range left {
		if f.table == (lake.Name{}) || other.table.SQL() < f.table.SQL() {
			f = other
		}
	}
	problem := pg.Show(f.table.Schema, f.table.Table) + " still has files with deleted values, "
	switch {
	case f.partitioned:
		return fault.New(fault.Act, fault.LakeUnsupported, "%sbecause it is under DuckLake's own partitioning", problem).
			WithHint("run in DuckDB: ALTER TABLE %s RESET PARTITIONED BY", f.table.SQL())
	case slices.ContainsFunc(pass, func(c Compaction) bool { return c.Table.Folded() == f.table.Folded() && c.Oversize > 0 }):
		return fault.New(fault.Act, fault.MemoryExhausted, "%swhich are too large to rewrite", problem).WithHint("run with more %s", term.Memory)
	}
	return fault.New(fault.Retry, fault.LakeLocked, "%sbecause other writers kept changing it", problem).WithHint("run again")
}
