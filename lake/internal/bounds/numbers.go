package bounds

import (
	"cmp"
	"encoding/binary"
	"math"
	"slices"
)

// floatSteps is how many neighbouring floats a bound moves outwards. DuckDB's cast from DECIMAL rounds five times,
// each time by at most one part in 2^24 or 2^53, and such a part is at most one step.
const floatSteps = 8

// widenFloats moves bounds outwards. A chunk with a NaN has none and stays so, because no bound would be true. The
// table's bounds are then wrong but do no harm: an added file leaves it unknown whether the column holds a NaN, and
// from then on readers ignore them, for filters and for min and max.
func widenFloats(chunks []chunk) {
	for i := range chunks {
		if c := &chunks[i]; c.bounded {
			c.min = stepFloat(c.min, math.Inf(-1))
			c.max = stepFloat(c.max, math.Inf(1))
		}
	}
}

func stepFloat(encoded string, towards float64) string {
	if len(encoded) == 4 {
		value := math.Float32frombits(binary.LittleEndian.Uint32([]byte(encoded)))
		for range floatSteps {
			value = math.Nextafter32(value, float32(towards))
		}
		return string(binary.LittleEndian.AppendUint32(nil, math.Float32bits(value)))
	}
	value := math.Float64frombits(binary.LittleEndian.Uint64([]byte(encoded)))
	for range floatSteps {
		value = math.Nextafter(value, towards)
	}
	return string(binary.LittleEndian.AppendUint64(nil, math.Float64bits(value)))
}

const (
	microsecondsPerDay = 86_400_000_000

	// The days from 1970 to the starts of years 1 and 10000. Between them, dates sort as their text does.
	firstPlainDay = -719_162
	endPlainDay   = 2_932_897
)

// alignYears gives every chunk the bounds of the file if some bound would be misordered as text. It does not matter
// then which of them DuckLake picks.
func alignYears(chunks []chunk, unitsPerDay int64) {
	odd := func(encoded string) bool {
		value, infinite := decodeInstant(encoded)
		// "-infinity" and "infinity" happen to sort before and after all digits.
		return !infinite && (value < firstPlainDay*unitsPerDay || value >= endPlainDay*unitsPerDay)
	}
	if !slices.ContainsFunc(chunks, func(c chunk) bool { return c.bounded && (odd(c.min) || odd(c.max)) }) {
		return
	}
	file, _ := hull(chunks, func(a, b string) int {
		x, _ := decodeInstant(a)
		y, _ := decodeInstant(b)
		return cmp.Compare(x, y)
	})
	for i := range chunks {
		if chunks[i].bounded {
			chunks[i].span = file
		}
	}
}

// decodeInstant reads a date's four bytes or a timestamp's eight.
func decodeInstant(encoded string) (value int64, infinite bool) {
	if len(encoded) == 4 {
		value = int64(int32(binary.LittleEndian.Uint32([]byte(encoded))))
		return value, value == math.MaxInt32 || value == -math.MaxInt32
	}
	value = int64(binary.LittleEndian.Uint64([]byte(encoded)))
	return value, value == math.MaxInt64 || value == -math.MaxInt64
}
