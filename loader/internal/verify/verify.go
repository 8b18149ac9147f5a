// Package verify compares lake tables with their source, value by value, under a snapshot at the lake's position.
//
// It must find a fault in the decoders that filled the lake, so it uses none: each database hashes its own rows in SQL.
// The hashes are summed in buckets, and only the rows of the buckets that differ are looked at one by one.
package verify

import (
	"context"

	"golang.org/x/sync/errgroup"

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
	// Begin announces a table and its size. All are announced before the first is read, and one again if it starts over.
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

// Compare returns a result for each record. The error wraps source.ErrChanged if DDL has spoilt the snapshot.
func Compare(ctx context.Context, opts Options, records []state.Record) ([]Result, error) {
	ranges, err := split(ctx, opts, records)
	if err != nil {
		return nil, err
	}
	progress := make([]Progress, len(records))
	for i, record := range records {
		progress[i] = opts.Begin(record, totalBytes(ranges[i]))
	}
	atSource := newSourceReader(opts)
	defer atSource.close(ctx)
	inLake := &lakeReader{lake: opts.Lake}

	results := make([]Result, len(records))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(opts.Workers)
	for i, record := range records {
		group.Go(func() (err error) {
			t := newTable(record, opts.Nulled, opts.Encoding.Name())
			c := comparison{table: t, source: atSource, ranges: ranges[i], lake: inLake, lakeRows: t.mirrorRows(), sourceHash: t.sourceHash}
			results[i], err = c.run(ctx, progress[i], func() Progress { return opts.Begin(record, totalBytes(ranges[i])) })
			return err
		})
	}
	return results, group.Wait()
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
	}
	return ranges, nil
}

func totalBytes(ranges []source.Range) (bytes int64) {
	for _, r := range ranges {
		bytes += r.Bytes
	}
	return bytes
}
