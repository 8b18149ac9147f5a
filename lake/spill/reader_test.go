package spill_test

import (
	"io"
	"runtime"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakeferry/lakeferry/lake/spill"
)

func TestAReaderPassesBetweenGoroutinesOfWhichOneIsLocked(t *testing.T) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	schema := arrow.NewSchema(nil, nil)
	twoRecords := func(yield func(arrow.RecordBatch) error) error {
		for range 2 {
			if err := yield(array.NewRecordBatch(schema, nil, 1)); err != nil {
				return err
			}
		}
		return io.ErrUnexpectedEOF
	}
	more := make(chan bool)
	for _, toTheEnd := range []bool{false, true} {
		records := spill.Reader(schema, twoRecords)
		go func() { more <- records.Next() }()
		if !<-more {
			t.Fatal("the first record is missing")
		}
		if toTheEnd && (!records.Next() || records.Next() || records.Next() || records.Err() == nil) {
			t.Errorf("want one more record and then a lasting error, got %v", records.Err())
		}
		records.Release()
	}
}
