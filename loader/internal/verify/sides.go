package verify

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"regexp"
	"sync"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/loader/internal/journal"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// sides runs the queries of all tables, at the source and in the lake.
type sides struct {
	Options
	// hashFunction is the name of hashRows in DuckDB, and hashesAlike is set if Postgres's hashes agree with it.
	hashFunction string
	hashesAlike  bool
	// idle holds each session at the source that is not in use. A session is nil until it is first needed.
	idle chan *pgx.Conn
	// inLake lets one query of a large table run at a time, since each uses all of DuckDB's threads and may use all of its memory.
	inLake sync.Mutex
}

// openSides returns sides that must be closed.
func openSides(ctx context.Context, opts Options) (s *sides, err error) {
	s = &sides{Options: opts, idle: make(chan *pgx.Conn, opts.Workers)}
	for range opts.Workers {
		s.idle <- nil
	}
	if s.hashesAlike, err = hashesAlike(ctx, opts.Snapshot.Control); err != nil {
		return nil, err
	}
	s.hashFunction, err = opts.Lake.Define(ctx, hashRows)
	return s, err
}

func (s *sides) close(ctx context.Context) {
	for range cap(s.idle) {
		if conn := <-s.idle; conn != nil {
			source.Close(ctx, conn.PgConn())
		}
	}
}

// rangeQuery returns the query for one range. rangeFunc consumes its result, and says how many of the table's rows that stands for.
type (
	rangeQuery func(source.Range) string
	rangeFunc  func(context.Context, *source.Rows) (int64, error)
)

// scan runs a query for each range of the source, under the snapshot and in parallel. read may be called by many goroutines.
func (s *sides) scan(ctx context.Context, ranges []source.Range, query rangeQuery, count countFunc, read rangeFunc) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(cap(s.idle))
	for _, r := range ranges {
		group.Go(func() (err error) {
			conn := <-s.idle
			defer func() { s.idle <- conn }()
			if err := ctx.Err(); err != nil {
				return err
			}
			if conn == nil || conn.IsClosed() {
				if conn, err = s.Database.Connect(ctx); err != nil {
					return err
				}
			}
			return s.Snapshot.CopyQuery(ctx, conn, r, query(r), func(rows *source.Rows) error {
				n, err := read(ctx, rows)
				if err == nil {
					count(r.Bytes, n)
				}
				return err
			})
		})
	}
	return group.Wait()
}

var errTuple = errors.New("a row of a binary COPY is malformed")

// eachTuple passes on the n fields of each row, which are valid only during the call. NULL is nil.
func eachTuple(rows *source.Rows, n int, visit func(fields [][]byte) error) error {
	fields := make([][]byte, n)
	for {
		tuple, err := rows.Next()
		if tuple == nil {
			return err
		}
		if len(tuple) < 2 || int(binary.BigEndian.Uint16(tuple)) != n {
			return errTuple
		}
		tuple = tuple[2:]
		for i := range fields {
			if fields[i], tuple, err = cutField(tuple); err != nil {
				return err
			}
		}
		if err := visit(fields); err != nil {
			return err
		}
	}
}

// cutField cuts off a value that follows its length, as in a row or an array. NULL is nil.
func cutField(data []byte) (field, rest []byte, err error) {
	if len(data) < 4 {
		return nil, nil, errTuple
	}
	length := int(int32(binary.BigEndian.Uint32(data)))
	data = data[4:]
	switch {
	case length < 0:
		return nil, data, nil
	case length > len(data):
		return nil, nil, errTuple
	}
	return data[:length], data[length:], nil
}

// damageError is a failure to read a lake table that a new copy would mend.
type damageError struct{ error }

// damaged matches what DuckDB says of a data file that is gone or spoilt, as opposed to one that is out of reach.
var damaged = regexp.MustCompile(`(?i)\.parquet.*(No such file|HTTP 404|too small to be)|magic bytes|TProtocolException|footer length|` +
	`decompression failure|Could not read enough bytes`)

// aboutTheQuery matches the types of error that concern no file, and whose text may quote names and values.
var aboutTheQuery = regexp.MustCompile(`^(Binder|Catalog|Conversion|Parser) Error`)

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
	case !fault.Transient(err) && !aboutTheQuery.MatchString(err.Error()) && damaged.MatchString(err.Error()):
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
