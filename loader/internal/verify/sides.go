package verify

import (
	"context"
	"fmt"
	"sync"

	"github.com/jackc/pgx/v5"

	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/canon"
	"github.com/lakeferry/lakeferry/loader/internal/journal"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// sides runs the queries of all tables, at the source and in the lake.
type sides struct {
	Options
	// hashFunction is the name of canon.HashRows in DuckDB, and hashesAlike is set if Postgres's hashes agree with it.
	hashFunction string
	hashesAlike  bool
	sessions     *source.Pool
	// inLake lets one query of a large table run at a time, since each uses all of DuckDB's threads and may use all of its memory.
	inLake sync.Mutex
}

// openSides returns sides that must be closed.
func openSides(ctx context.Context, opts Options) (s *sides, err error) {
	s = &sides{Options: opts, sessions: opts.Database.NewPool(opts.Workers)}
	if s.hashesAlike, err = canon.HashesAlike(ctx, opts.Snapshot.Control); err != nil {
		return nil, err
	}
	s.hashFunction, err = opts.Lake.Define(ctx, canon.HashRows)
	return s, err
}

func (s *sides) close(ctx context.Context) { s.sessions.Close(ctx) }

// rangeQuery returns the query for one range. rangeFunc consumes its result, and says how many of the table's rows that stands for.
type (
	rangeQuery func(source.Range) string
	rangeFunc  func(context.Context, *source.Rows) (int64, error)
)

// scan runs a query for each range of the source, under the snapshot and in parallel. read may be called by many goroutines.
func (s *sides) scan(ctx context.Context, ranges []source.Range, query rangeQuery, count countFunc, read rangeFunc) error {
	return s.sessions.Each(ctx, len(ranges), func(ctx context.Context, conn *pgx.Conn, i int) error {
		r := ranges[i]
		return s.Snapshot.CopyQuery(ctx, conn, r, query(r), func(rows *source.Rows) error {
			n, err := read(ctx, rows)
			if err == nil {
				count(r.Bytes, n)
			}
			return err
		})
	})
}

// damageError is a failure to read a lake table that a new copy would mend.
type damageError struct{ error }

// eachInLake runs a query over the lake table's rows, and calls row after it has scanned each row of the result into dest.
func (c *comparison) eachInLake(ctx context.Context, query string, dest []any, row func()) error {
	if !c.small {
		c.sides.inLake.Lock()
		defer c.sides.inLake.Unlock()
	}
	err := c.sides.Lake.Each(ctx, query, dest, row)
	switch {
	case err == nil:
		return nil
	case lake.IsDamage(err):
		return damageError{err}
	}
	return fmt.Errorf("read the lake table of %s: %w", c.table.record.Source, err)
}

func (s *sides) begin(record state.Record, ranges []source.Range) *journal.Task {
	return s.Journal.Begin(journal.Verify, record.Source.String(), totalBytes(ranges))
}

func totalBytes(ranges []source.Range) (bytes int64) {
	for _, r := range ranges {
		bytes += r.Bytes
	}
	return bytes
}
