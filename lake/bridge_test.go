package lake

import (
	"math/rand/v2"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/array"
)

// RandomRows gives the external tests random values of every type.
func RandomRows(t *testing.T, random *rand.Rand, rows int) array.RecordReader {
	return readerOf(t, randomRecords(t, random, everyArrowType(), rows, false))
}
