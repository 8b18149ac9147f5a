package arrowconv

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
)

// A record is cut at whichever limit comes first, so that it is still in the CPU's cache when its consumer reads it.
const (
	maxRecordRows  = 8192
	maxRecordBytes = 2 << 20
)

// NewReader decodes the rows of a binary COPY, which has one field for each column. It pulls rows only when a record is
// asked for, so nothing queues up. The caller releases the reader, and checks its Err once Next has returned false.
//
// Once ctx has ended Err is not nil, so that a part is never taken for the whole. The reader cannot interrupt rows, which
// must itself not block past the end of ctx.
func NewReader(ctx context.Context, columns []Column, rows RowSource, opts Options) array.RecordReader {
	b := NewBuilder(columns, opts)
	return b.Reader(ctx, func() (bool, error) {
		row, err := rows.Next()
		if row == nil || err != nil {
			return false, err
		}
		if err = b.appendRow(row); err == nil {
			return true, nil
		}
		unfit, ok := errors.AsType[*UnfitError](err)
		if !ok || opts.OnUnfit == nil {
			return false, err
		}
		return true, opts.OnUnfit(unfit, func(column int) (*string, error) {
			value, null := rowField(row, column)
			if null {
				return nil, nil
			}
			printed, err := Print(b.columns[column], value, opts)
			return &printed, err
		})
	})
}

// Reader returns the records that fill appends to b. It calls fill whenever it needs more rows, and fill appends any
// number of whole rows and reports whether more may follow. Releasing the reader releases b. In all else it is like the
// result of [NewReader].
func (b *Builder) Reader(ctx context.Context, fill func() (more bool, err error)) array.RecordReader {
	r := &reader{ctx: ctx, builder: b, fill: fill}
	r.refs.Store(1)
	return r
}

type reader struct {
	ctx     context.Context //nolint:containedctx // Next has no parameters
	builder *Builder
	fill    func() (bool, error)
	record  arrow.RecordBatch
	done    bool
	err     error
	refs    atomic.Int64
}

func (r *reader) Next() bool {
	r.releaseRecord()
	if r.done {
		return false
	}
	r.err = r.ctx.Err()
	more := true
	for r.err == nil && more && r.builder.Rows() < maxRecordRows && r.builder.bytes < maxRecordBytes {
		more, r.err = r.fill()
	}
	r.done = r.err != nil || !more
	if r.err != nil || r.builder.Rows() == 0 {
		return false
	}
	r.record = r.builder.Record()
	return true
}

func (r *reader) RecordBatch() arrow.RecordBatch { return r.record }

func (r *reader) Record() arrow.RecordBatch { return r.record }

func (r *reader) Schema() *arrow.Schema { return r.builder.schema }

func (r *reader) Err() error { return r.err }

func (r *reader) Retain() { r.refs.Add(1) }

func (r *reader) Release() {
	if r.refs.Add(-1) == 0 {
		r.releaseRecord()
		r.builder.Release()
	}
}

func (r *reader) releaseRecord() {
	if r.record != nil {
		r.record.Release()
		r.record = nil
	}
}
