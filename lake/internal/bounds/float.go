package bounds

import (
	"encoding/binary"
	"math"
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
