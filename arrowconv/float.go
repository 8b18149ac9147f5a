package arrowconv

import (
	"encoding/binary"
	"math"
	"math/big"
	"strconv"
	"strings"
	"unsafe"
)

// parseFloat lends the bytes to strconv, which does not keep them.
func parseFloat(text []byte, bitSize int) (float64, bool) {
	if string(text) == "NaN" {
		// Postgres's own NaN, so that both wire forms give the same bits. Go's has another payload.
		return math.Float64frombits(0x7ff8 << 48), true
	}
	f, err := strconv.ParseFloat(unsafe.String(unsafe.SliceData(text), len(text)), bitSize)
	return f, err == nil
}

func textFloat32(v *vector, value []byte) error {
	f, ok := parseFloat(value, 32)
	if !ok {
		return errMalformed
	}
	v.slots.put32(math.Float32bits(float32(f)))
	return nil
}

func textFloat64(v *vector, value []byte) error {
	f, ok := parseFloat(value, 64)
	if !ok {
		return errMalformed
	}
	v.slots.put64(math.Float64bits(f))
	return nil
}

// binaryWidened goes by way of the digits, because arithmetic on the groups would round more than once.
func binaryWidened(v *vector, value []byte) (err error) {
	v.text.digits, err = printNumeric(v.text.digits[:0], value)
	if err != nil {
		return err
	}
	return textWidened(v, v.text.digits)
}

// textWidened rounds as IEEE 754 does: a number beyond the greatest double becomes infinite, and one below the least 0.
func textWidened(v *vector, value []byte) error {
	nearest, ok := parseFloat(value, 64)
	if !ok && !math.IsInf(nearest, 0) {
		return errMalformed
	}
	if nearest == 0 {
		nearest = 0 // a numeric has no -0
	}
	v.slots.put64(math.Float64bits(nearest))
	return nil
}

func printFloat32(dst, value []byte) ([]byte, error) {
	if len(value) != 4 {
		return nil, errMalformed
	}
	return appendFloat(dst, float64(math.Float32frombits(binary.BigEndian.Uint32(value))), 32, 6), nil
}

func printFloat64(dst, value []byte) ([]byte, error) {
	if len(value) != 8 {
		return nil, errMalformed
	}
	return appendFloat(dst, math.Float64frombits(binary.BigEndian.Uint64(value)), 64, 15), nil
}

// appendFloat uses an exponent if that is below -4, or scientificFrom or more.
func appendFloat(dst []byte, f float64, bitSize, scientificFrom int) []byte {
	switch {
	case math.IsNaN(f):
		return append(dst, "NaN"...)
	case math.IsInf(f, 1):
		return append(dst, "Infinity"...)
	case math.IsInf(f, -1):
		return append(dst, "-Infinity"...)
	}
	text, decimals := shortestFloat(f, bitSize)
	exponent, _ := strconv.Atoi(text[strings.IndexByte(text, 'e')+1:])
	if exponent < -4 || exponent >= scientificFrom {
		return append(dst, text...)
	}
	number, _ := new(big.Rat).SetString(text)
	if math.Signbit(f) {
		dst = append(dst, '-')
	}
	return append(dst, number.Abs(number).FloatString(max(decimals-exponent, 0))...)
}

// shortestFloat returns the digits that Postgres chooses, in scientific notation. Go's own choice differs in two
// cases: it may round a tie up rather than to even, and it may lie halfway between two floats, as 1e+23 does.
func shortestFloat(f float64, bitSize int) (text string, decimals int) {
	shortest := strconv.FormatFloat(f, 'e', -1, bitSize)
	fewest := max(strings.IndexByte(strings.TrimPrefix(shortest, "-"), 'e')-2, 0)
	for decimals = fewest; ; decimals++ {
		text = strconv.FormatFloat(f, 'e', decimals, bitSize)
		if isNearest(text, f, bitSize) {
			return text, decimals
		}
		if decimals == fewest && isNearest(shortest, f, bitSize) {
			return shortest, decimals
		}
	}
}

// isNearest reports whether f is nearer to the number in text than any other float is.
func isNearest(text string, f float64, bitSize int) bool {
	if math.Abs(f) < 1<<20 {
		// A point halfway between floats this small has more digits than either needs.
		parsed, err := strconv.ParseFloat(text, bitSize)
		return err == nil && parsed == f
	}
	number, _ := new(big.Rat).SetString(text)
	distance := func(x float64) *big.Rat {
		d := new(big.Rat).SetFloat64(x)
		return d.Abs(d.Sub(d, number))
	}
	for _, direction := range []float64{math.Inf(-1), math.Inf(1)} {
		neighbour := math.Nextafter(f, direction)
		if bitSize == 32 {
			neighbour = float64(math.Nextafter32(float32(f), float32(direction)))
		}
		if !math.IsInf(neighbour, 0) && distance(neighbour).Cmp(distance(f)) <= 0 {
			return false
		}
	}
	return true
}
