package arrowconv

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/big"
	"strconv"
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
// The first is unfit for Rounded, which has no companion to tell it from an infinity.
func textWidened(v *vector, value []byte) error {
	nearest, ok := parseFloat(value, 64)
	if !ok && !math.IsInf(nearest, 0) {
		return errMalformed
	}
	if !ok && v.typ.Kind == Rounded {
		return unfitMagnitude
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
	return appendFloat32(dst, readFloat(value)), nil
}

func appendFloat32(dst []byte, f float32) []byte { return appendFloat(dst, float64(f), 32, 6) }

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
	if math.Signbit(f) {
		dst = append(dst, '-')
	}
	var room [32]byte
	text := shortestFloat(room[:0], math.Abs(f), bitSize)
	mantissa, power, _ := bytes.Cut(text, []byte("e"))
	exponent, _ := parseInt(bytes.TrimPrefix(power, []byte("+")))
	if exponent < -4 || int(exponent) >= scientificFrom {
		return append(dst, text...)
	}
	return appendFixed(dst, mantissa[0], mantissa[min(2, len(mantissa)):], int(exponent))
}

// appendFixed spells a number out from its first digit, its other digits and an exponent from -4 to 14.
func appendFixed(dst []byte, first byte, others []byte, exponent int) []byte {
	const zeros = "00000000000000"
	if exponent < 0 {
		dst = append(append(dst, "0."...), zeros[:-exponent-1]...)
		return append(append(dst, first), others...)
	}
	dst = append(dst, first)
	if len(others) <= exponent {
		return append(append(dst, others...), zeros[:exponent-len(others)]...)
	}
	dst = append(append(dst, others[:exponent]...), '.')
	return append(dst, others[exponent:]...)
}

// shortestFloat writes to room the digits that Postgres chooses for a float without a sign, in scientific notation. Go's own
// choice differs in two cases: it may round a tie up rather than to even, and it may lie halfway between two floats, as 1e+23 does.
func shortestFloat(room []byte, f float64, bitSize int) []byte {
	var own [32]byte
	shortest := strconv.AppendFloat(own[:0], f, 'e', -1, bitSize)
	fewest := max(bytes.IndexByte(shortest, 'e')-2, 0)
	for decimals := fewest; ; decimals++ {
		text := strconv.AppendFloat(room, f, 'e', decimals, bitSize)
		if isNearest(text, f, bitSize) {
			return text
		}
		if decimals == fewest && isNearest(shortest, f, bitSize) {
			return append(room, shortest...)
		}
	}
}

// isNearest reports whether f is nearer to the number in text than any other float is.
func isNearest(text []byte, f float64, bitSize int) bool {
	if f < 1<<20 {
		// A point halfway between floats this small has more digits than either needs.
		parsed, ok := parseFloat(text, bitSize)
		return ok && parsed == f
	}
	number, _ := new(big.Rat).SetString(string(text))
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
