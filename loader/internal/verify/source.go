package verify

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/lakeferry/lakeferry/internal/source"
)

// sourceReader runs queries under the snapshot, on a limited number of sessions that all tables share.
type sourceReader struct {
	database *source.Source
	snapshot *source.Snapshot
	encoding *source.Encoding
	// idle holds each session that is not in use. A session is nil until it is first needed.
	idle chan *pgx.Conn
}

func newSourceReader(opts Options) *sourceReader {
	s := &sourceReader{database: opts.Database, snapshot: opts.Snapshot, encoding: opts.Encoding, idle: make(chan *pgx.Conn, opts.Workers)}
	for range opts.Workers {
		s.idle <- nil
	}
	return s
}

func (s *sourceReader) close(ctx context.Context) {
	for range cap(s.idle) {
		if conn := <-s.idle; conn != nil {
			source.Close(ctx, conn.PgConn())
		}
	}
}

// rangeQuery returns the query for one range, and rangeFunc consumes its rows.
type (
	rangeQuery func(source.Range) string
	rangeFunc  func(context.Context, source.Range, *source.Rows) error
)

// scan runs a query for each range, in parallel. read may be called by many goroutines.
func (s *sourceReader) scan(ctx context.Context, ranges []source.Range, query rangeQuery, read rangeFunc) error {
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
				if conn, err = s.database.Connect(ctx); err != nil {
					return err
				}
			}
			return s.snapshot.CopyQuery(ctx, conn, r, query(r), func(rows *source.Rows) error { return read(ctx, r, rows) })
		})
	}
	return group.Wait()
}

// converter returns one for a single goroutine.
func (s *sourceReader) converter(ctx context.Context) converter {
	return s.encoding.Options(ctx).Convert
}

var errTuple = errors.New("a row of a binary COPY is malformed")

// eachTuple passes on the n fields of each row, which are valid only during the call. NULL is empty.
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
			if len(tuple) < 4 {
				return errTuple
			}
			end := 4 + max(int(int32(binary.BigEndian.Uint32(tuple))), 0)
			if end > len(tuple) {
				return errTuple
			}
			fields[i] = tuple[4:end]
			tuple = tuple[end:]
		}
		if err := visit(fields); err != nil {
			return err
		}
	}
}

// sourceRow is a row's forms, in UTF-8, and their hashes. It is valid until the next is read.
type sourceRow struct {
	forms     [][]byte
	hash, key hash
	// label is in the database's encoding.
	label []byte
}

// formsQuery selects the forms and a label of the rows that meet a condition.
func (t *table) formsQuery(label, condition string) rangeQuery {
	forms := strings.Join(t.sourceForms, ")::text, (")
	return func(r source.Range) string {
		return fmt.Sprintf("SELECT (%s)::text, %s FROM %s WHERE %s", forms, label, t.sourceRows(r), condition)
	}
}

// eachRow reads the rows of a formsQuery, and hashes them.
func (t *table) eachRow(rows *source.Rows, convert converter, visit func(*sourceRow) error) error {
	columns := t.record.Columns
	var joined []byte
	var row sourceRow
	return eachTuple(rows, len(columns)+1, func(fields [][]byte) (err error) {
		row.forms = fields[:len(columns)]
		row.label = fields[len(columns)]
		joined = joined[:0]
		for i, c := range columns {
			if key := t.maskKeys[i]; key != "" {
				row.forms[i], err = convert.masked(row.forms[i], key)
			} else {
				row.forms[i], err = convert.form(row.forms[i], c.Type.Escaped, t.nulled)
			}
			if err != nil {
				return err
			}
			joined = append(append(joined, row.forms[i]...), ',')
		}
		row.hash = hashOf(joined[:len(joined)-1])
		row.key = row.hash
		if len(t.key) > 0 {
			joined = joined[:0]
			for _, column := range t.key {
				joined = append(append(joined, row.forms[column]...), ',')
			}
			row.key = hashOf(joined[:len(joined)-1])
		}
		return visit(&row)
	})
}
