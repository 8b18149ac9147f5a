// Package verify compares lake tables with their source, value by value, under a snapshot at the lake's position.
//
// It must find a fault in the decoders that filled the lake, so it uses none: each database hashes its own rows in SQL.
// The hashes are summed in buckets, and only the rows of the buckets that differ are looked at one by one.
package verify

import (
	"context"
	"errors"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// Options says where the two sides are, and how to read them.
type Options struct {
	Database *source.Source
	Snapshot *source.Snapshot
	Encoding *source.Encoding
	Lake     *lake.Lake

	// Nulled is set if the lake may hold NULL in place of a value that does not fit.
	Nulled bool
	// Workers limits the sessions at the source, and RangeBytes what one of their queries reads.
	Workers    int
	RangeBytes int64
	// Begin announces a table and its size. All are announced before the first is read.
	Begin func(t state.Record, bytes int64) Progress
}

// Progress follows one table. Add is called by many goroutines.
type Progress struct {
	Add    func(bytes, rows int64)
	Finish func()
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
}

// Equal reports whether no row differs.
func (r Result) Equal() bool { return r.Missing+r.Extra+r.Changed == 0 && r.Damage == "" }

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

// comparer is one call of Compare.
type comparer struct {
	Options
	sessions sessions
	// lakeMu has lake queries take turns, since each uses all of DuckDB's threads and may use all of its memory.
	lakeMu sync.Mutex
}

// Compare returns a result for each record. The error wraps source.ErrChanged if DDL has spoilt the snapshot.
func Compare(ctx context.Context, opts Options, records []state.Record) ([]Result, error) {
	c := &comparer{Options: opts, sessions: newSessions(opts.Workers)}
	defer c.sessions.close(ctx)
	ranges, err := c.split(ctx, records)
	if err != nil {
		return nil, err
	}
	progress := make([]Progress, len(records))
	for i, record := range records {
		progress[i] = c.Begin(record, totalBytes(ranges[i]))
	}
	results := make([]Result, len(records))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(c.Workers)
	for i, record := range records {
		group.Go(func() (err error) {
			t := c.newTable(record)
			t.ranges, t.progress = ranges[i], progress[i]
			if results[i], err = t.compare(ctx); err == nil && results[i].Equal() && t.KeepsHistory() {
				t.lakeTable, t.live, t.progress = t.History.Name(), lake.OpenVersions, Progress{Add: func(_, _ int64) {}, Finish: t.progress.Finish}
				results[i], err = t.compare(ctx)
				results[i].InHistory = true
			}
			if damage, ok := errors.AsType[damageError](err); ok {
				results[i], err = Result{Damage: damage.Error(), InHistory: results[i].InHistory}, nil
			}
			if err == nil {
				t.progress.Finish()
			}
			return err
		})
	}
	return results, group.Wait()
}

// split cuts each table into ranges.
func (c *comparer) split(ctx context.Context, records []state.Record) ([][]source.Range, error) {
	var leaves []source.Relation
	for _, record := range records {
		leaves = append(leaves, record.Source.Leaves()...)
	}
	sizes, err := source.Sizes(ctx, c.Snapshot.Control, leaves)
	if err != nil {
		return nil, err
	}
	ranges := make([][]source.Range, len(records))
	for i, record := range records {
		for _, leaf := range record.Source.Leaves() {
			ranges[i], sizes = append(ranges[i], source.Split(leaf, sizes[0], 0, c.Workers, c.RangeBytes)...), sizes[1:]
		}
	}
	return ranges, nil
}

func totalBytes(ranges []source.Range) (bytes int64) {
	for _, r := range ranges {
		bytes += r.Bytes
	}
	return bytes
}

// compare looks at single rows only where it must: in buckets that differ, or if Postgres cannot convert some text.
func (t *table) compare(ctx context.Context) (Result, error) {
	if t.sourceHash != "" {
		rows, suspects, err := t.compareBuckets(ctx)
		if code := pg.Code(err); code != pg.Untranslatable && code != pg.InvalidBytes {
			if err != nil || len(suspects) == 0 {
				return Result{Rows: rows}, err
			}
			return t.drillDown(ctx, rows, suspects)
		}
		t.sourceHash, t.progress = "", t.Begin(t.Record, totalBytes(t.ranges))
	}
	return t.compareRows(ctx, nil)
}

// drillDown finds the rows that make the buckets differ.
func (t *table) drillDown(ctx context.Context, rows int64, suspects []hash) (Result, error) {
	result, err := t.compareRows(ctx, suspects)
	if err == nil && result.Equal() {
		return Result{}, fault.New(fault.Retry, fault.SourceChanging, "%s differs from its lake table in one reading and not in the next", t.Source).
			WithHint("if it is a view whose rows are not the same in every query, leave it out with --tables")
	}
	result.Rows = rows
	return result, err
}
