package lake

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakeferry/lakeferry/fault"
)

// writeParts writes records for a store or a layout as several files, if they are many.
func (l *Lake) writeParts(ctx context.Context, t Table, records array.RecordReader) ([]File, error) {
	var whole []File
	for part := (&partReader{RecordReader: records}); !part.ended; {
		part.left = l.store.partBytes
		file, err := l.writeRecords(ctx, t, part)
		if err != nil {
			l.abandon(whole, err)
			return nil, err
		}
		whole = append(whole, file...)
	}
	return whole, nil
}

// abandon removes the parts that were written before an error, unless that would only wait for the store again.
func (l *Lake) abandon(parts []File, cause error) {
	if fault.CodeOf(cause) != fault.StoreUnreachable {
		l.Discard(parts)
	}
}

// partReader pauses a reader after some bytes.
type partReader struct {
	array.RecordReader
	left  int64
	ended bool
}

func (p *partReader) Next() bool {
	if p.left <= 0 || p.ended {
		return false
	}
	if p.ended = !p.RecordReader.Next(); !p.ended {
		for _, column := range p.RecordBatch().Columns() {
			p.left -= int64(column.Data().SizeInBytes())
		}
	}
	return !p.ended
}
