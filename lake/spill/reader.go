package spill

import (
	"errors"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
)

var errReleased = errors.New("the reader was released")

// Reader returns the records that each passes to yield, which takes over a reference to them. each runs only as far as
// records are asked for, and must return yield's error. The caller must release the reader.
func Reader(schema *arrow.Schema, each func(yield func(arrow.RecordBatch) error) error) array.RecordReader {
	r := &reader{}
	unlocked(func() {
		r.RecordReader = array.ReaderFromIter(schema, func(yield func(arrow.RecordBatch, error) bool) {
			r.err = each(func(record arrow.RecordBatch) error {
				if !yield(record, nil) {
					return errReleased
				}
				return nil
			})
		})
	})
	return r
}

// reader keeps its error, which arrow-go's would forget at a further call of Next.
type reader struct {
	array.RecordReader
	err error
}

func (r *reader) Next() (more bool) {
	unlocked(func() { more = r.RecordReader.Next() })
	return more
}

func (r *reader) Err() error { return r.err }

func (r *reader) Release() { unlocked(r.RecordReader.Release) }

// unlocked runs work on a goroutine that is locked to no thread, as the caller's is if C has called it. Go aborts the
// process if an iterator passes between a goroutine that is locked and another.
func unlocked(work func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		work()
	}()
	<-done
}
