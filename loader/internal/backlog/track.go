package backlog

import (
	"context"
	"math/bits"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/lake/spill"
)

// track holds the records of one kind from all batches. Its rows are numbered from 0.
type track struct {
	lake *lake.Lake
	// file is nil until there is a record.
	file        *spill.File
	extents     []extent
	rows, bytes int64
	// ended holds the rows that came marked as deleted, or as versions with an end.
	ended rowSet
	// gone holds the rows that collapsing has taken out.
	gone rowSet
}

// extent describes a record of a track.
type extent struct {
	record             int
	first, rows, batch int64
}

func (t *track) append(record arrow.RecordBatch, batch int64) error {
	if t.file == nil {
		t.file = spill.New(t.lake.Engine(), record.Schema())
	}
	t.extents = append(t.extents, extent{record: len(t.extents), first: t.rows, rows: record.NumRows(), batch: batch})
	t.rows += record.NumRows()
	if err := t.file.Append(record); err != nil {
		return err
	}
	t.bytes += t.file.Bytes(len(t.extents) - 1)
	return nil
}

func (t *track) drop() error {
	if t.file == nil {
		return nil
	}
	return t.file.Drop()
}

// where selects all columns of some of the rows that the track has now.
func (t *track) where(wanted func(row int64) bool) selection {
	s := selection{track: t, extents: t.extents, wanted: wanted}
	if t.file != nil {
		s.columns = series(0, t.file.Schema().NumFields())
	}
	return s
}

func (t *track) lasting() selection {
	return t.where(func(row int64) bool { return !t.gone.has(row) })
}

// rowSet is a set of row numbers.
type rowSet []uint64

func (s *rowSet) add(row int64) {
	if missing := int(row/64) + 1 - len(*s); missing > 0 {
		*s = append(*s, make([]uint64, missing)...)
	}
	(*s)[row/64] |= 1 << (row % 64)
}

func (s rowSet) has(row int64) bool { return row/64 < int64(len(s)) && s[row/64]&(1<<(row%64)) != 0 }

// count returns how many rows the set has from first up to end, which it must have itself.
func (s rowSet) count(first, end int64) int64 {
	below := func(row int64) int { return bits.OnesCount64(s[row/64] & (1<<(row%64) - 1)) }
	n := below(end) - below(first)
	for _, word := range s[first/64 : end/64] {
		n += bits.OnesCount64(word)
	}
	return int64(n)
}

// selection is some columns of some rows of a track.
type selection struct {
	track   *track
	extents []extent
	wanted  func(row int64) bool
	columns []int
	// event, unless it is nil, yields one more column.
	event func(batch, row int64) event
}

// places appends those within a record that the selection has.
func (s selection) places(places []int32, e extent) []int32 {
	for i := range e.rows {
		if s.wanted(e.first + i) {
			places = append(places, int32(i))
		}
	}
	return places
}

// size counts the rows, and estimates the bytes of all their columns.
func (s selection) size() (rows, bytes int64) {
	var places []int32
	for _, e := range s.extents {
		places = s.places(places[:0], e)
		rows += int64(len(places))
		bytes += s.track.file.Bytes(e.record) * int64(len(places)) / max(e.rows, 1)
	}
	return rows, bytes
}

// cut divides the selection between records, each time that it has had so many rows.
func (s selection) cut(rows int64) (parts []selection) {
	var places []int32
	have := rows
	for _, e := range s.extents {
		places = s.places(places[:0], e)
		if len(places) == 0 {
			continue
		}
		if have >= rows {
			part := s
			part.extents = nil
			parts = append(parts, part)
			have = 0
		}
		last := &parts[len(parts)-1]
		last.extents = append(last.extents, e)
		have += int64(len(places))
	}
	return parts
}

// schema has staged names.
func (s selection) schema() *arrow.Schema {
	var fields []arrow.Field
	for _, column := range s.columns {
		fields = append(fields, s.track.file.Schema().Field(column))
	}
	if s.event != nil {
		fields = append(fields, arrow.Field{Type: arrow.PrimitiveTypes.Int64})
	}
	for i := range fields {
		fields[i].Name = lake.StagedColumn(i)
	}
	return arrow.NewSchema(fields, nil)
}

// each calls visit with each record that has selected rows, and with their numbers. Both are valid during the call.
func (s selection) each(ctx context.Context, visit func(record arrow.RecordBatch, rows []int64) error) error {
	if len(s.extents) == 0 {
		return nil
	}
	cursor, err := s.track.file.Open()
	if err != nil {
		return err
	}
	defer cursor.Close()
	schema := s.schema()
	var places []int32
	var rows []int64
	for _, e := range s.extents {
		if err := ctx.Err(); err != nil {
			return err
		}
		places = s.places(places[:0], e)
		if len(places) == 0 {
			continue
		}
		rows = rows[:0]
		for _, place := range places {
			rows = append(rows, e.first+int64(place))
		}
		record, err := s.read(ctx, cursor, schema, e, places)
		if err != nil {
			return err
		}
		err = visit(record, rows)
		record.Release()
		if err != nil {
			return err
		}
	}
	return nil
}

func (s selection) read(ctx context.Context, from *spill.Cursor, schema *arrow.Schema, e extent, places []int32) (arrow.RecordBatch, error) {
	whole, err := from.Read(e.record)
	if err != nil {
		return nil, err
	}
	defer whole.Release()
	var columns []arrow.Array
	for _, column := range s.columns {
		columns = append(columns, whole.Column(column))
	}
	if s.event != nil {
		events := array.NewInt64Builder(memory.DefaultAllocator)
		events.Reserve(int(e.rows))
		for i := range e.rows {
			events.UnsafeAppend(int64(s.event(e.batch, e.first+i)))
		}
		columns = append(columns, events.NewArray())
	}
	record := array.NewRecordBatch(schema, columns, e.rows)
	if int64(len(places)) == e.rows {
		return record, nil
	}
	defer record.Release()
	return spill.Take(ctx, record, places)
}

// reader needs a track that has a record. The caller must release it.
func (s selection) reader(ctx context.Context) array.RecordReader {
	return spill.Reader(s.schema(), func(yield func(arrow.RecordBatch) error) error {
		return s.each(ctx, func(record arrow.RecordBatch, _ []int64) error {
			record.Retain()
			return yield(record)
		})
	})
}

// stage copies the selection into DuckDB. It returns nil if there are no rows.
func (s selection) stage(ctx context.Context) (*lake.Staged, error) {
	if !slices.ContainsFunc(s.extents, func(e extent) bool { return len(s.places(nil, e)) > 0 }) {
		return nil, nil //nolint:nilnil // a nil *Staged has no rows
	}
	records := s.reader(ctx)
	defer records.Release()
	return s.track.lake.Stage(ctx, records)
}
