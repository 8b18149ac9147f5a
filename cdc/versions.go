package cdc

import (
	"context"
	"encoding/binary"
	"slices"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakeferry/lakeferry/arrowconv"
	"github.com/lakeferry/lakeferry/internal/pgoutput"
)

// These columns say how and when a version began or ended: the operation, the commit's time and its position.
var (
	beginColumns = stampColumns("begin_")
	endColumns   = stampColumns("end_")
)

func stampColumns(prefix string) []arrowconv.Column {
	return []arrowconv.Column{
		{Name: prefix + "operation", Type: arrowconv.Type{Kind: arrowconv.Text}, Binary: true},
		{Name: prefix + "time", Type: arrowconv.Type{Kind: arrowconv.TimestampTZ}, Binary: true},
		{Name: prefix + "lsn", Type: arrowconv.Type{Kind: arrowconv.Int64}, Binary: true},
	}
}

var operations = [256][]byte{
	pgoutput.KindInsert: []byte("insert"),
	pgoutput.KindUpdate: []byte("update"),
	pgoutput.KindDelete: []byte("delete"),
}

// VersionSummary says what the records of a table's history will hold. Deletes counts those of Closings.
func (c *Changes) VersionSummary() Summary {
	var s Summary
	var cells []pgoutput.Cell
	for i := range c.kept.versions.count {
		switch v := c.kept.versions.at(i); {
		case v.void:
		case v.row.length == 0:
			s.Deletes++
		case v.origin == 0:
			s.Inserts++
		default:
			s.Patches++
			cells = split(cells, c.arena.bytes(v.row))
			for column, cell := range cells[:c.table.values()] {
				if cell.Tag() == pgoutput.TagUnsent && !slices.Contains(s.Unsent, column) {
					s.Unsent = append(s.Unsent, column)
				}
			}
		}
	}
	return s
}

// Closings returns, for each version that the consumer holds and that ends, its key (in a multiset its row), and then
// end_operation, end_time and end_lsn. It needs [Table.History].
func (c *Changes) Closings(ctx context.Context) array.RecordReader {
	key := c.keyColumns()
	if len(c.table.Key) == 0 {
		key = key[:c.table.values()]
	}
	wanted := func(v *version) bool { return v.row.length == 0 }
	return c.versionReader(ctx, slices.Concat(key, endColumns), wanted, func(b *arrowconv.Builder, v *version) error {
		if err := c.appendCells(b, 0, head(c.arena.bytes(c.index.at(v.entry).key), len(key)), ignoreUnfit); err != nil {
			return err
		}
		return c.appendStamp(b, len(key), v.ended, v.to)
	})
}

// Versions returns the versions that began in the batch: the source's columns, and then begin_operation, begin_time,
// begin_lsn and the same three for the end, which are NULL for a current version. With the VersionSummary's unsent it
// returns those that lack values, in the manner of Patches, and with nil the others. It needs [Table.History].
func (c *Changes) Versions(ctx context.Context, unsent []int, unfit arrowconv.UnfitFunc) array.RecordReader {
	values := c.table.values()
	columns := slices.Concat(c.columns[:values], beginColumns, endColumns)
	origin := len(columns)
	if len(unsent) > 0 {
		columns = append(columns, c.originColumns(unsent)...)
	}
	wanted := func(v *version) bool { return v.row.length > 0 && (v.origin != 0) == (len(unsent) > 0) }
	return c.versionReader(ctx, columns, wanted, func(b *arrowconv.Builder, v *version) error {
		row := head(c.arena.bytes(v.row), values)
		report := unfit
		if v.to == 0 {
			report = ignoreUnfit // Inserts or Patches has the same row.
		}
		err := c.appendCells(b, 0, row, report)
		if err == nil {
			err = c.appendStamp(b, values, v.began, v.from)
		}
		if err == nil {
			err = c.appendStamp(b, values+len(beginColumns), v.ended, v.to)
		}
		if err != nil || len(unsent) == 0 {
			return err
		}
		return c.appendOrigin(b, origin, row, v.origin, unsent)
	})
}

func (c *Changes) appendStamp(b *arrowconv.Builder, column int, by pgoutput.Kind, commit uint32) error {
	if commit == 0 {
		for i := range endColumns {
			b.AppendNull(column + i)
		}
		return nil
	}
	at := c.kept.commits[commit-1]
	number := c.number[:0]
	err := b.Append(column, operations[by])
	if err == nil {
		err = b.Append(column+1, binary.BigEndian.AppendUint64(number, uint64(at.Time)))
	}
	if err == nil {
		err = b.Append(column+2, binary.BigEndian.AppendUint64(number, uint64(at.Visible())+c.table.VersionOffset))
	}
	return err
}

func (c *Changes) versionReader(
	ctx context.Context, columns []arrowconv.Column, wanted func(*version) bool, appendRow func(*arrowconv.Builder, *version) error,
) array.RecordReader {
	var next uint32
	b := c.newBuilder(columns)
	return b.Reader(ctx, func() (bool, error) {
		for next < c.kept.versions.count {
			v := c.kept.versions.at(next)
			next++
			if !v.void && wanted(v) {
				return true, appendRow(b, v)
			}
		}
		return false, nil
	})
}
