package arrowconv

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/big"
	"strconv"
	"strings"
)

func printInt16(dst, value []byte) ([]byte, error) {
	if len(value) != 2 {
		return nil, errMalformed
	}
	return strconv.AppendInt(dst, int64(int16(binary.BigEndian.Uint16(value))), 10), nil
}

func printInt32(dst, value []byte) ([]byte, error) {
	if len(value) != 4 {
		return nil, errMalformed
	}
	return strconv.AppendInt(dst, int64(int32(binary.BigEndian.Uint32(value))), 10), nil
}

func printInt64(dst, value []byte) ([]byte, error) {
	if len(value) != 8 {
		return nil, errMalformed
	}
	return strconv.AppendInt(dst, int64(binary.BigEndian.Uint64(value)), 10), nil
}

func printOID(dst, value []byte) ([]byte, error) {
	if len(value) != 4 {
		return nil, errMalformed
	}
	return strconv.AppendUint(dst, uint64(binary.BigEndian.Uint32(value)), 10), nil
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

func printNumeric(dst, value []byte) ([]byte, error) {
	if len(value) < numericHeader || len(value) != numericHeader+2*int(binary.BigEndian.Uint16(value)) {
		return nil, errMalformed
	}
	switch binary.BigEndian.Uint16(value[4:]) {
	case numericNaN:
		return append(dst, "NaN"...), nil
	case numericInfinity:
		return append(dst, "Infinity"...), nil
	case numericMinusInfinity:
		return append(dst, "-Infinity"...), nil
	case numericNegative:
		dst = append(dst, '-')
	case numericPositive:
	default:
		return nil, errMalformed
	}
	weight := int(int16(binary.BigEndian.Uint16(value[2:])))
	scale := int(binary.BigEndian.Uint16(value[6:]))
	return appendGroups(dst, value[numericHeader:], weight, scale)
}

// appendGroups prints the magnitude of a numeric whose first group counts 10000 to the power of weight.
func appendGroups(dst, groups []byte, weight, scale int) ([]byte, error) {
	start := len(dst)
	count := len(groups) / 2
	point := 0
	// The groups run from the units, or from above them, to the last one that is stored or displayed.
	for i := min(weight, 0); i < max(count, weight+1+(scale+3)/4); i++ {
		var group uint16
		if i >= 0 && i < count {
			group = binary.BigEndian.Uint16(groups[2*i:])
		}
		switch {
		case group >= groupBase:
			return nil, errMalformed
		case len(dst) > start:
			dst = append(dst, byte('0'+group/1000), byte('0'+group/100%10), byte('0'+group/10%10), byte('0'+group%10))
		case group > 0 || i == weight:
			dst = strconv.AppendUint(dst, uint64(group), 10)
		}
		if i == weight {
			point = len(dst)
			dst = append(dst, '.')
		}
	}
	end := point + 1 + scale
	if len(bytes.TrimRight(dst[end:], "0")) > 0 {
		return nil, errMalformed // Postgres never stores digits that it does not display
	}
	if scale == 0 {
		return dst[:point], nil
	}
	return dst[:end], nil
}
