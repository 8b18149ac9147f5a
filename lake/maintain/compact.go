// Package maintain keeps a lake small and fast. Compact merges its files, and Purge rewrites all that hold deleted values.
// Clean expires its snapshots and removes the files that none needs, and Scrub clears its catalog of expired values.
// Other writers may be at work during each.
package maintain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/lake/maintain/internal/compaction"
)

// CompactOptions says which tables to compact, and how far.
type CompactOptions struct {
	Tables []lake.Name
	// Layouts holds those of the tables that have one.
	Layouts map[lake.Name]lake.Layout
	// Outdated, unless it is nil, holds the names of files that must be written again. Without Thorough, no others are then.
	Outdated map[string]bool
	// Thorough asks for the best layout. Without it, only work that later merges will repay is done.
	Thorough bool
	// Brief is for a lake that is committed to all the while. It keeps each hold of the catalog lock short.
	Brief bool
	// Await, if not nil, is called between writing files and taking the catalog lock, and returns when that suits.
	Await func(ctx context.Context)
	// Budget, if not zero, is the time after which no further rewrite begins.
	Budget time.Duration
	// DryRun changes nothing, and reports what would be done.
	DryRun bool
	// Allow, if not nil, is asked before a table's files are rewritten, and again when no other commit can come between.
	Allow func(ctx context.Context, table lake.Name) (bool, error)
}

// Compaction says what Compact did to one table.
type Compaction struct {
	Table                   lake.Name
	FilesBefore, FilesAfter int
	// Rewritten counts the rows that moved to new files, and Purged the deleted rows that were left behind.
	Rewritten, Purged int64
	// Oversize counts the rewrites that were left undone, or unsorted, because they need more memory.
	Oversize int
}

// Compact merges small files, and rewrites those with many deleted rows. It returns an entry for each table that needed
// it, also with an error. Every snapshot, old or new, shows the rows that it would have shown without.
//
// DuckLake's own compaction would spoil the statistics that package bounds has mended. So the rows are copied to a new
// file, and one commit deletes them and adds that file. DuckLake retires a file whose rows are all deleted.
func Compact(ctx context.Context, l *lake.Lake, opts CompactOptions) ([]Compaction, error) {
	return newCompactor(l, opts).compact(ctx)
}

// Result is what Compact returns.
type Result struct {
	Done []Compaction
	Err  error
}

// Start is Compact in the background, beside the caller's own use of the lake. The channel gets the result once no
// file is left waiting. The lake must stay open until then.
//
// DuckDB has one thread meanwhile, so each caller runs its own statements. With more, a commit that takes them away
// would wait for the one that copies the rows.
func Start(ctx context.Context, l *lake.Lake, opts CompactOptions) <-chan Result {
	result := make(chan Result, 1)
	allThreads := l.Serially(ctx)
	go func() {
		done, err := Compact(ctx, l, opts)
		allThreads()
		result <- Result{done, err}
	}()
	return result
}

// planRewrites returns the rewrites that are due, those that save the most files first.
func planRewrites(ctx context.Context, l *lake.Lake, opts CompactOptions) ([]*rewrite, []*Compaction, error) {
	if len(opts.Tables) == 0 {
		return nil, nil, nil
	}
	defer l.Serially(ctx)()
	found, err := survey(ctx, l, opts.Tables)
	for _, name := range opts.Tables {
		found[name.Folded()].countListed(ctx, l, opts.policy(l, name))
	}
	due := slices.DeleteFunc(slices.Clone(opts.Tables), func(name lake.Name) bool {
		return len(opts.policy(l, name).Choose(found[name.Folded()].files)) == 0
	})
	if len(due) == 0 {
		return nil, nil, err
	}
	shapes, shapesErr := readShapes(ctx, l)
	catalog, err := l.Catalog(ctx)
	if err := errors.Join(shapesErr, err); err != nil {
		return nil, nil, err
	}
	var queue []*rewrite
	var outcomes []*Compaction
	for _, name := range due {
		allowed, err := opts.allows(ctx, name)
		if err != nil {
			return nil, nil, err
		}
		entry, _ := catalog.Lookup(name)
		if !allowed || entry.Folder == "" {
			continue
		}
		table := found[name.Folded()]
		outcome := &Compaction{Table: name, FilesBefore: len(table.files), FilesAfter: len(table.files)}
		outcomes = append(outcomes, outcome)
		for _, files := range shapes[table.id].choose(opts.policy(l, name), table.files) {
			if files.Rows() > l.Engine().RetirableRows() {
				outcome.Oversize++
				continue
			}
			queue = append(queue, &rewrite{
				table: lake.Table{Name: name, Folder: entry.Folder, Layout: opts.Layouts[name]},
				id:    table.id, shape: shapes[table.id], files: files, outcome: outcome,
			})
		}
	}
	slices.SortStableFunc(queue, func(a, b *rewrite) int { return cmp.Compare(len(b.files), len(a.files)) })
	return queue, outcomes, nil
}

func (o CompactOptions) policy(l *lake.Lake, table lake.Name) compaction.Policy {
	wanted := o.Layouts[table]
	return compaction.Policy{
		Thorough: o.Thorough, Brief: o.Brief, MaxRows: l.Engine().DeletableRows(), Layout: wanted.Tag(), FileBytes: wanted.FileBytes,
		Outdated: o.Outdated,
	}
}

func (o CompactOptions) allows(ctx context.Context, table lake.Name) (bool, error) {
	if o.Allow == nil {
		return true, nil
	}
	allowed, err := o.Allow(ctx, table)
	if err != nil {
		return false, fmt.Errorf("compact %s.%s: %w", table.Schema, table.Table, err)
	}
	return allowed, nil
}
