// Package arrange sorts Arrow records and divides them among partitions, in a fraction of the CPU time that DuckDB takes.
// It takes the types that package parquet does.
//
// Rows are sorted a lot at a time. If there are several lots, each is spilled as a run, and the runs are merged. So the
// memory that it takes depends neither on the number of rows nor on that of partitions.
package arrange

import (
	"cmp"
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakeferry/lakeferry/lake/internal/engine"
	"github.com/lakeferry/lakeferry/lake/spill"
)

// recordsPerLot sets the size of the records in a run, and so how many runs can be merged in the memory of a lot.
const recordsPerLot = 48

// Sorted is rows in order, which are read once, a piece at a time. It must be closed.
type Sorted struct {
	lot    lot
	census *census
	merge  merge
	// own holds the keys of the partitions that get pieces of their own.
	own []string

	file *spill.File
	// records counts those in the file, and ends holds that count after each run.
	records int
	ends    []int
	cursor  *spill.Cursor
	// mergeBytes is the sum of the largest record of each run.
	mergeBytes int64
}

// Sort reads records in lots of some bytes. It stops before their end if more could not be merged in as many bytes.
func Sort(ctx context.Context, e *engine.Engine, records array.RecordReader, order Order, lotBytes int64) (*Sorted, error) {
	schema := records.Schema()
	s := &Sorted{
		census: newCensus(schema, order.Partition),
		merge:  merge{schema: schema, order: order, size: recordSize{limit: int(lotBytes / recordsPerLot)}},
		file:   spill.New(e, schema),
	}
	err := s.read(ctx, records, lotBytes)
	if err == nil {
		err = s.startMerge()
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	s.own = s.census.own()
	return s, nil
}

func (s *Sorted) read(ctx context.Context, records array.RecordReader, lotBytes int64) error {
	for s.mergeBytes < lotBytes && ctx.Err() == nil && records.Next() {
		record := records.RecordBatch()
		// A large record is a lot by itself, so that no column outgrows its offsets.
		if s.lot.bytes+sizeOf(record) > lotBytes {
			if err := s.spill(); err != nil {
				return err
			}
		}
		if record.NumRows() > 0 {
			s.lot.add(record, s.merge.order)
		}
	}
	return cmp.Or(records.Err(), ctx.Err())
}

func sizeOf(record arrow.RecordBatch) (bytes int64) {
	for _, column := range record.Columns() {
		bytes += int64(column.Data().SizeInBytes())
	}
	return bytes
}

// sortLot returns the lot's rows as one record, which the caller releases.
func (s *Sorted) sortLot() arrow.RecordBatch {
	s.lot.sort()
	s.census.add(&s.lot)
	return s.lot.gather(s.merge.schema)
}

// spill makes a run of the lot, unless that is empty.
func (s *Sorted) spill() error {
	if len(s.lot.entries) == 0 {
		return nil
	}
	defer s.lot.clear()
	sorted := s.sortLot()
	defer sorted.Release()
	size := s.merge.size
	var largest int64
	first := 0
	for i, e := range s.lot.entries {
		if !size.fill(s.lot.batches[e.in].sizes[e.row]) && i+1 < len(s.lot.entries) {
			continue
		}
		record := sorted.NewSlice(int64(first), int64(i+1))
		err := s.file.Append(record)
		record.Release()
		if err != nil {
			return err
		}
		largest = max(largest, s.file.Bytes(s.records))
		s.records++
		size.clear()
		first = i + 1
	}
	s.ends = append(s.ends, s.records)
	s.mergeBytes += largest
	return nil
}

func (s *Sorted) startMerge() (err error) {
	switch {
	case len(s.ends) > 0:
	case len(s.lot.entries) > 0:
		only := s.sortLot()
		s.lot.clear()
		s.lot = lot{}
		return s.merge.add(0, 1, func(int) (arrow.RecordBatch, error) { return only, nil })
	default:
		return nil
	}
	if err := s.spill(); err != nil {
		return err
	}
	s.lot = lot{}
	if s.cursor, err = s.file.Open(); err != nil {
		return err
	}
	first := 0
	for _, end := range s.ends {
		if err := s.merge.add(first, end, s.cursor.Read); err != nil {
			return err
		}
		first = end
	}
	return nil
}

// Partitions returns, in order, a row of each partition that has pieces of its own: all, unless there are very many, and
// else the large ones. A row has the field of each of the partition's terms, and is valid until Close.
func (s *Sorted) Partitions() []arrow.RecordBatch {
	samples := make([]arrow.RecordBatch, len(s.own))
	for i, key := range s.own {
		samples[i] = s.census.counts[key].sample
	}
	return samples
}

// Shared stands for the partition of a piece with all rows between two that have their own.
const Shared = -1

// Next returns the next piece, which the caller releases, and its index among the Partitions. What is left unread of one
// piece becomes the next. After the last it returns nil.
func (s *Sorted) Next() (piece array.RecordReader, partition int) {
	if !s.merge.hasBefore(afterAll) {
		return nil, Shared
	}
	first := s.merge.waiting[0]
	partition, isOwn := slices.BinarySearch(s.own, string(first.batch.keys.partition(first.head.row)))
	switch {
	case isOwn:
		return s.before(s.own[partition] + afterAll), partition
	case partition < len(s.own):
		return s.before(s.own[partition]), Shared
	}
	return s.before(afterAll), Shared
}

func (s *Sorted) before(limit string) array.RecordReader {
	return spill.Reader(s.merge.schema, func(yield func(arrow.RecordBatch) error) error {
		for s.merge.hasBefore(limit) {
			record, err := s.merge.next(limit)
			if err != nil {
				return err
			}
			if err := yield(record); err != nil {
				return err
			}
		}
		return nil
	})
}

// Close frees the rows that are left, and their file.
func (s *Sorted) Close() {
	s.merge.release()
	s.lot.clear()
	s.census.release()
	if s.cursor != nil {
		s.cursor.Close()
	}
	_ = s.file.Drop() // closing the lake removes what this cannot
}
