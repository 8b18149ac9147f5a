package backlog

import (
	"context"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/lakeferry/lakeferry/lake/spill"
)

// shelf holds those rows of a track that lend values to others. They are asked for in any order, so they are copied to
// records that are small enough to be read for one value.
type shelf struct {
	from   *track
	wanted rowSet

	file   *spill.File
	cursor *spill.Cursor
	// firsts holds the number in the track of each record's first row. The others are the wanted ones that follow.
	firsts []int64
	// cached holds records by their number, and cachedBytes is their size.
	cached      map[int]arrow.RecordBatch
	cachedBytes int64
}

const shelvedRecordBytes = 16 << 10

// fill copies the wanted rows.
func (s *shelf) fill(ctx context.Context) error {
	if len(s.wanted) == 0 {
		return nil
	}
	s.file = spill.New(s.from.lake.Engine(), s.from.file.Schema())
	s.cached = map[int]arrow.RecordBatch{}
	err := s.from.where(s.wanted.has).each(ctx, func(record arrow.RecordBatch, rows []int64) error {
		var bytes int64
		for _, column := range record.Columns() {
			bytes += int64(column.Data().SizeInBytes())
		}
		step := max(record.NumRows()*shelvedRecordBytes/max(bytes, 1), 1)
		for first := int64(0); first < record.NumRows(); first += step {
			few := record.NewSlice(first, min(first+step, record.NumRows()))
			err := s.file.Append(few)
			few.Release()
			if err != nil {
				return err
			}
			s.firsts = append(s.firsts, rows[first])
		}
		return nil
	})
	if err == nil {
		s.cursor, err = s.file.Open()
	}
	return err
}

// find returns the record that has a row, its size, and the row's place in it. The record is valid until the next call.
func (s *shelf) find(row int64) (record arrow.RecordBatch, bytes, place int64, err error) {
	n, isFirst := slices.BinarySearch(s.firsts, row)
	if !isFirst {
		n--
	}
	bytes = s.file.Bytes(n)
	record = s.cached[n]
	if record == nil {
		if s.cachedBytes > s.from.lake.Engine().Memory/16 {
			s.forget()
		}
		if record, err = s.cursor.Read(n); err != nil {
			return nil, 0, 0, err
		}
		s.cached[n] = record
		s.cachedBytes += bytes
	}
	return record, bytes, s.wanted.count(s.firsts[n], row), nil
}

func (s *shelf) forget() {
	for _, record := range s.cached {
		record.Release()
	}
	clear(s.cached)
	s.cachedBytes = 0
}

func (s *shelf) drop() error {
	s.forget()
	if s.cursor != nil {
		s.cursor.Close()
	}
	if s.file == nil {
		return nil
	}
	return s.file.Drop()
}

// loan says that a column takes its value from the column of of a shelved row.
type loan struct {
	column int
	from   *shelf
	row    int64
	of     int
}

// quilt copies a record's rows in order, with some values replaced by lent ones.
type quilt struct {
	record arrow.RecordBatch
	// first and next are the rows at which the result starts and ends.
	first, next int64
	// pieces holds each column's values from first up to the row that done has for it.
	pieces [][]arrow.Array
	done   []int64
	// lentBytes is at least the size of the lent values, and of the records that they keep in memory.
	lentBytes int64
}

// quiltBytes is the lentBytes at which a result should be finished.
const quiltBytes = 4 << 20

func newQuilt(record arrow.RecordBatch) *quilt {
	return &quilt{record: record, pieces: make([][]arrow.Array, record.NumCols()), done: make([]int64, record.NumCols())}
}

func (q *quilt) addRow(loans []loan) (err error) {
	var lender arrow.RecordBatch
	var bytes, place int64
	for i, l := range loans {
		if i == 0 || l.from != loans[i-1].from || l.row != loans[i-1].row {
			if lender, bytes, place, err = l.from.find(l.row); err != nil {
				return err
			}
			q.lentBytes += bytes
		}
		q.takeOwn(l.column)
		q.pieces[l.column] = append(q.pieces[l.column], array.NewSlice(lender.Column(l.of), place, place+1))
		q.done[l.column]++
	}
	q.next++
	return nil
}

// takeOwn adds a column's own values up to the next row.
func (q *quilt) takeOwn(column int) {
	if q.done[column] < q.next {
		q.pieces[column] = append(q.pieces[column], array.NewSlice(q.record.Column(column), q.done[column], q.next))
		q.done[column] = q.next
	}
}

// finish returns the rows since its last call. The caller must release them.
func (q *quilt) finish() (arrow.RecordBatch, error) {
	defer q.release()
	// The new arrays are Go memory, which needs no release.
	columns := make([]arrow.Array, len(q.pieces))
	for i := range columns {
		q.takeOwn(i)
		column, err := array.Concatenate(q.pieces[i], memory.DefaultAllocator)
		if err != nil {
			return nil, fmt.Errorf("complete rows: %w", err)
		}
		columns[i] = column
	}
	rows := q.next - q.first
	q.first = q.next
	q.lentBytes = 0
	return array.NewRecordBatch(q.record.Schema(), columns, rows), nil
}

func (q *quilt) release() {
	for i, pieces := range q.pieces {
		for _, piece := range pieces {
			piece.Release()
		}
		q.pieces[i] = nil
	}
}
