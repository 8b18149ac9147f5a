// Package verify compares lake tables with their source, value by value, under a snapshot at the lake's position.
//
// It must find a fault in the decoders that filled the lake, so it uses none: each database puts its own values into a
// canonical form in SQL. The rows' hashes are summed in buckets, and only the rows of the buckets that differ are looked
// at one by one.
package verify

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/internal/term"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/history"
	"github.com/lakeferry/lakeferry/loader/internal/journal"
	"github.com/lakeferry/lakeferry/loader/internal/kept"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// Options says where the two sides are, and how to read them.
type Options struct {
	Database *source.Source
	Snapshot *source.Snapshot
	Encoding *source.Encoding
	Lake     *lake.Lake
	// Version is the snapshot of the lake to read, or 0 for the latest.
	Version int64

	// Nulled is set if the lake may hold NULL in place of a value that does not fit.
	Nulled bool
	// Workers limits the sessions at the source, and RangeBytes what one of their queries reads.
	Workers    int
	RangeBytes int64
	// Journal is told of all tables before the first is read, and of one again if it starts over.
	Journal *journal.Journal
}

// from names a lake table in a FROM clause.
func (o Options) from(name lake.Name) string {
	if o.Version == 0 {
		return name.SQL()
	}
	return fmt.Sprintf("%s AT (VERSION => %d)", name.SQL(), o.Version)
}

// Result says how a lake table differs from its source.
type Result struct {
	// Rows counts the source's rows.
	Rows                    int64
	Missing, Extra, Changed int64
	// Sample holds up to sampleSize differences of each kind.
	Sample []Difference
	// Damage is DuckDB's message if a file of the lake table is lost or is no longer Parquet. Nothing else is then set.
	Damage string
	// InHistory is set if the mirror is equal, and all else describes the open versions of its history.
	InHistory bool
	// Spoilt wraps source.ErrChanged if DDL has taken the table from the snapshot. Nothing else is then set.
	Spoilt error
}

// Equal reports whether all rows were compared, and none differs.
func (r Result) Equal() bool {
	return r.Missing+r.Extra+r.Changed == 0 && r.Damage == "" && r.Spoilt == nil
}

// Difference is a row that differs.
type Difference struct {
	Kind Kind
	// Key reads as (id, part)=(1, a).
	Key string
	// Columns holds the source's names of a changed row's columns that differ.
	Columns []string
}

// Kind says how a row differs.
type Kind string

// A row is missing from the lake, extra in it, or there under its key with other values.
const (
	Changed Kind = "changed"
	Extra   Kind = "extra"
	Missing Kind = "missing"
)

// Compare returns a result for each record.
func Compare(ctx context.Context, opts Options, records []state.Record) ([]Result, error) {
	ranges, err := split(ctx, opts, records)
	if err != nil {
		return nil, err
	}
	both, err := openSides(ctx, opts)
	if err != nil {
		return nil, err
	}
	defer both.close(ctx)
	results := make([]Result, len(records))
	var small, large []*comparison
	for i, record := range records {
		c := &comparison{table: newTable(record, both), sides: both, ranges: ranges[i], task: both.begin(record, ranges[i]), result: &results[i]}
		c.small = isSmall(ranges[i], opts.RangeBytes)
		if c.small {
			small = append(small, c)
		} else {
			large = append(large, c)
		}
	}
	// A small table's time goes to DuckLake's queries on its catalog, which take twice as long on several threads.
	allThreads := opts.Lake.Serially(ctx)
	err = runAll(ctx, small, opts.Workers)
	allThreads()
	if err != nil {
		return results, err
	}
	return results, runAll(ctx, large, opts.Workers)
}

func runAll(ctx context.Context, comparisons []*comparison, workers int) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(workers)
	for _, c := range comparisons {
		group.Go(func() (err error) {
			*c.result, err = c.run(ctx)
			return err
		})
	}
	return group.Wait()
}

// smallTableBytes is about what one row group of the lake takes at the source, and one thread reads a row group.
const smallTableBytes = 8 << 20

// isSmall takes a view, which has no size, for large.
func isSmall(ranges []source.Range, rangeBytes int64) bool {
	isView := func(r source.Range) bool { return r.Relation.Kind == source.View }
	return totalBytes(ranges) <= min(smallTableBytes, rangeBytes) && !slices.ContainsFunc(ranges, isView)
}

// split cuts each table into ranges.
func split(ctx context.Context, opts Options, records []state.Record) ([][]source.Range, error) {
	var leaves []source.Relation
	for _, record := range records {
		leaves = append(leaves, record.Source.Leaves()...)
	}
	sizes, err := source.Sizes(ctx, opts.Snapshot.Control, leaves)
	if err != nil {
		return nil, err
	}
	ranges := make([][]source.Range, len(records))
	for i, record := range records {
		for _, leaf := range record.Source.Leaves() {
			ranges[i] = append(ranges[i], source.Split(leaf, sizes[0], 0, opts.Workers, opts.RangeBytes)...)
			sizes = sizes[1:]
		}
		if ranges[i], err = record.Source.Fit(ctx, opts.Snapshot.Control, ranges[i], record.ReadColumns()); err != nil {
			return nil, err
		}
	}
	return ranges, nil
}

// comparison pairs the rows of one source table with those of one lake table.
type comparison struct {
	table  *table
	sides  *sides
	ranges []source.Range
	// small is set for a table that the lake reads on one thread, beside others.
	small bool
	// lakeRows is the relation of the lake's rows that the source should have.
	lakeRows string
	task     *journal.Task
	result   *Result
}

// countFunc is told of the bytes and rows that have been read at the source.
type countFunc func(bytes, rows int64)

func countNothing(_, _ int64) {}

// run compares the mirror and, if that is equal, the open versions of its history.
func (c *comparison) run(ctx context.Context) (Result, error) {
	t := c.table
	c.lakeRows = t.lakeRows(c.sides.from(t.record.Name()), kept.Live(t.record.SoftDelete))
	result, err := c.compare(ctx, c.task.Add)
	if code := pg.Code(err); t.sourceHash != "" && (code == pg.Untranslatable || code == pg.InvalidBytes) {
		t.sourceHash = ""
		c.task = c.sides.begin(t.record, c.ranges)
		result, err = c.compare(ctx, c.task.Add)
	}
	if err == nil && result.Equal() && t.record.KeepsHistory() {
		c.lakeRows = t.lakeRows(c.sides.from(t.record.History.Name()), history.OpenVersions)
		result, err = c.compare(ctx, countNothing)
		result.InHistory = true
	}
	if damage, ok := errors.AsType[damageError](err); ok {
		result = Result{Damage: damage.Error(), InHistory: result.InHistory}
	} else if errors.Is(err, source.ErrChanged) {
		return Result{Spoilt: err}, nil
	} else if err != nil {
		return result, err
	}
	c.task.Finish()
	return result, nil
}

// compare looks at single rows only in the buckets that differ.
func (c *comparison) compare(ctx context.Context, count countFunc) (Result, error) {
	rows, suspects, err := c.compareBuckets(ctx, count)
	if err != nil || len(suspects) == 0 {
		return Result{Rows: rows}, err
	}
	result, err := c.compareRows(ctx, suspects)
	if err == nil && result.Equal() {
		return Result{}, fault.New(fault.Retry, fault.SourceChanging,
			"%s differs from its lake table in one reading and not in the next", c.table.record.Source).
			WithHint("if it is a view whose rows are not the same in every query, leave it out with %s", term.Tables)
	}
	result.Rows = rows
	return result, err
}
