package arrowconv

import (
	"math"
)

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

func binaryWidenedInterval(v *vector, value []byte) error {
	i, ok := readInterval(value)
	switch {
	case !ok:
		return errMalformed
	case i == endless:
		v.slots.put64(math.Float64bits(math.Inf(1)))
	case i == minusEndless:
		v.slots.put64(math.Float64bits(math.Inf(-1)))
	default:
		return v.appendNearestSeconds(i)
	}
	return nil
}

func textWidenedInterval(v *vector, value []byte) error {
	if isEndless(value) {
		return textFloat64(v, value)
	}
	i, ok := parseInterval(value)
	if !ok {
		return errMalformed
	}
	return v.appendNearestSeconds(i)
}

func (v *vector) appendNearestSeconds(i interval) error {
	v.text.digits = i.appendSeconds(v.text.digits[:0])
	return textWidened(v, v.text.digits)
}
