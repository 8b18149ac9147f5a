// Package backlog gathers one table's batches of changes on disk, and collapses them into a single one.
//
// Adding a batch only appends its records to files. To collapse, the keys that several batches have in common are found,
// and the events of those are replayed in order: a delete takes the rows that earlier batches have added, and a
// patch finds the row that has its missing values. Values are never sorted or hashed. They go from file to file.
package backlog

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/lakeferry/lakeferry/lake"
)

// Shape says what a backlog's rows are, and what its deletes mean.
type Shape struct {
	// Columns describes a whole row.
	Columns []lake.Column
	// Key lists the columns that identify a row. Without any, the rows are a multiset, and a delete takes the latest equal one.
	Key []int
	// Lenient says that a delete by key may find any number of rows.
	Lenient bool
	// SoftDelete says that the last column is NULL unless a row counts as deleted. No value is taken from such a row.
	SoftDelete bool
	// Filtered, with SoftDelete, leaves out a patch that counts as deleted itself and finds no row to replace.
	Filtered bool
	// EventWidth is 0 unless the rows are versions. A version ends with two events of so many columns, for its beginning and
	// its end, and a delete with one. An event's last column is its position, a BIGINT. A delete gives a version
	// its end, and takes it away only if it ends where it began.
	EventWidth int
}

// identity lists the columns of a row that a delete starts with.
func (s Shape) identity() []int {
	if len(s.Key) > 0 {
		return s.Key
	}
	return series(0, len(s.Columns)-2*s.EventWidth)
}

// origin lists the columns of a patch that hold the key of the row that it replaces.
func (s Shape) origin() []int { return series(len(s.Columns), len(s.Key)) }

// flag returns the column of a stored patch that says whether it lacks a value.
func (s Shape) flag(column int) int { return len(s.Columns) + len(s.Key) + column }

func series(first, n int) []int {
	numbers := make([]int, n)
	for i := range numbers {
		numbers[i] = first + i
	}
	return numbers
}

// Batch is the net effect of some changes, with the columns that a lake.Merge has. Its patches see the rows as they are
// before its deletes, and those come before its new rows. Any of its readers may be nil.
type Batch struct {
	Deletes, Inserts, Patches array.RecordReader
	// Unsent lists the columns for which Patches has a flag.
	Unsent []int
}

// Backlog is a series of batches. It takes no more once it is collapsed, and must be dropped.
type Backlog struct {
	lake  *lake.Lake
	shape Shape
	// The stored patches have a flag for every column.
	deletes, inserts, patches track
	// unsent lists the columns that some patch lacks.
	unsent  []int
	batches int64
	// lastTaking is the last batch that has deletes or patches.
	lastTaking int64
	staged     []*lake.Staged
}

// New returns an empty backlog.
func New(l *lake.Lake, shape Shape) *Backlog {
	return &Backlog{lake: l, shape: shape, deletes: track{lake: l}, inserts: track{lake: l}, patches: track{lake: l}}
}

// bytesPerDelete is what collapsing, and later DuckLake, hold for a delete outside DuckDB's memory limit.
const bytesPerDelete = 24

// Full reports whether further batches should go to another backlog, so that this one can be applied within memory.
func (b *Backlog) Full() bool {
	deletes := max(b.deletes.rows, b.patches.rows)
	return deletes >= b.lake.Engine().Memory/bytesPerDelete || max(deletes, b.inserts.rows) >= math.MaxInt32/2 || b.batches == maxBatches
}

// Bytes returns the size of the backlog on disk.
func (b *Backlog) Bytes() int64 { return b.deletes.bytes + b.inserts.bytes + b.patches.bytes }

// Add appends a batch, and releases its readers.
func (b *Backlog) Add(batch Batch) error {
	for _, records := range []array.RecordReader{batch.Deletes, batch.Inserts, batch.Patches} {
		if records != nil {
			defer records.Release()
		}
	}
	number := b.batches
	b.batches++
	if batch.Deletes != nil || batch.Patches != nil {
		b.lastTaking = number
	}
	b.unsent = slices.Compact(slices.Sorted(slices.Values(slices.Concat(b.unsent, batch.Unsent))))
	if err := drain(batch.Deletes, func(record arrow.RecordBatch) error { return b.deletes.append(record, number) }); err != nil {
		return err
	}
	if err := drain(batch.Inserts, func(record arrow.RecordBatch) error { return b.addRows(&b.inserts, record, number) }); err != nil {
		return err
	}
	return drain(batch.Patches, func(record arrow.RecordBatch) error {
		flagged := b.withAllFlags(record, batch.Unsent)
		defer flagged.Release()
		return b.addRows(&b.patches, flagged, number)
	})
}

func drain(records array.RecordReader, take func(arrow.RecordBatch) error) error {
	if records == nil {
		return nil
	}
	for records.Next() {
		if err := take(records.RecordBatch()); err != nil {
			return err
		}
	}
	return records.Err()
}

func (b *Backlog) addRows(to *track, record arrow.RecordBatch, batch int64) error {
	if b.shape.SoftDelete || b.shape.EventWidth > 0 {
		end := record.Column(len(b.shape.Columns) - 1)
		for i := range end.Len() {
			if end.IsValid(i) {
				to.ended.add(to.rows + int64(i))
			}
		}
	}
	return to.append(record, batch)
}

// withAllFlags gives the patches of all batches one schema. The caller must release the result.
func (b *Backlog) withAllFlags(patches arrow.RecordBatch, unsent []int) arrow.RecordBatch {
	rows := patches.NumRows()
	first := b.shape.flag(0)
	sent := array.NewBoolean(int(rows), memory.NewBufferBytes(make([]byte, bitutil.BytesForBits(rows))), nil, 0)
	fields := patches.Schema().Fields()[:first]
	columns := slices.Clone(patches.Columns()[:first])
	for column := range b.shape.Columns {
		var flags arrow.Array = sent
		if i := slices.Index(unsent, column); i >= 0 {
			flags = patches.Column(first + i)
		}
		fields = append(fields, arrow.Field{Type: arrow.FixedWidthTypes.Boolean, Nullable: true})
		columns = append(columns, flags)
	}
	return array.NewRecordBatch(arrow.NewSchema(fields, nil), columns, rows)
}

// Net is what a backlog does to the rows that were there before it, in the form of a lake.Merge. Its staged rows belong to
// the backlog.
type Net struct {
	Deletes, Patches *lake.Staged
	// Absent counts those of Deletes that have found their row in the backlog, and so must find no other.
	Absent int64
	// Unsent lists the columns for which Patches has a flag.
	Unsent []int
}

// Collapse leaves of the backlog's rows those that last, for Rows to return. The error wraps lake.ErrDiverged if the
// batches contradict each other.
func (b *Backlog) Collapse(ctx context.Context) (net Net, err error) {
	if b.lastTaking > 0 {
		if net.Absent, err = b.collapseAcross(ctx); err != nil {
			return Net{}, err
		}
	}
	if net.Deletes, err = b.stage(ctx, b.deletes.lasting()); err != nil {
		return Net{}, err
	}
	net.Unsent = b.unsent
	patches := b.patches.lasting()
	patches.columns = series(0, b.shape.flag(0))
	for _, column := range b.unsent {
		patches.columns = append(patches.columns, b.shape.flag(column))
	}
	net.Patches, err = b.stage(ctx, patches)
	return net, err
}

// stage copies a selection into DuckDB, until the backlog is dropped. It returns nil if there are no rows.
func (b *Backlog) stage(ctx context.Context, s selection) (*lake.Staged, error) {
	staged, err := s.stage(ctx)
	if staged != nil {
		b.staged = append(b.staged, staged)
	}
	return staged, err
}

// StageRows copies the whole rows into DuckDB, until the backlog is dropped.
func (b *Backlog) StageRows(ctx context.Context) (*lake.Staged, error) {
	return b.stage(ctx, b.inserts.lasting())
}

// These size the parts of Rows: the least that is worth a core of its own, and the most that should go to one file.
const (
	leastPartBytes = 16 << 20
	mostPartBytes  = 1 << 30
)

// Rows calls use with the whole rows, in parts that can be read at the same time. cores is the
// number of parts that many rows come in at least. Without rows it calls nothing.
func (b *Backlog) Rows(ctx context.Context, cores int, use func(parts []array.RecordReader) error) error {
	rows := b.inserts.lasting()
	count, bytes := rows.size()
	if count == 0 {
		return nil
	}
	n := max(min(int64(cores), bytes/leastPartBytes), 1+bytes/mostPartBytes)
	var parts []array.RecordReader
	for _, part := range rows.cut((count + n - 1) / n) {
		records := part.reader(ctx)
		defer records.Release()
		parts = append(parts, records)
	}
	return use(parts)
}

// Drop frees the files and the staged rows.
func (b *Backlog) Drop(ctx context.Context) error {
	err := errors.Join(b.deletes.drop(), b.inserts.drop(), b.patches.drop())
	for _, staged := range b.staged {
		err = errors.Join(err, staged.Drop(ctx))
	}
	b.staged = nil
	return err
}
