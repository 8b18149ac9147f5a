package engine

import (
	"crypto/sha256"
	"fmt"
	"testing"
)

// The sizes lie around those at which the blocks of a value are handed to Go.
func TestDuckDBHashesValuesOfAnySizeRightly(t *testing.T) {
	e, err := Start(t.Context(), "")
	if err != nil {
		t.Fatal(err)
	}
	defer e.Close()
	var value []byte
	var sum string
	rows := 0
	err = e.Each(t.Context(), `
		SELECT value, sha256(value) FROM (
			SELECT left(list_reduce([md5(i::VARCHAR) FOR i IN range(300)], lambda a, b: a || b), size) AS value
			FROM unnest([0, 1, 64, 1023, 1024, 1025, 1079, 1080, 1087, 1088, 8192, 9001]) sizes (size))`,
		[]any{&value, &sum}, func() {
			rows++
			if want := fmt.Sprintf("%x", sha256.Sum256(value)); sum != want {
				t.Errorf("%d bytes hash to %s, want %s", len(value), sum, want)
			}
		})
	if err != nil || rows != 12 {
		t.Fatalf("%d rows, %v", rows, err)
	}
}
