package arrowconv

import (
	"encoding/binary"
	"math"
	"strconv"
)

const (
	// The longest interval has 16 digits of seconds.
	intervalPrecision = 22
	intervalScale     = 6

	secondsPerDay = 86_400
	daysPerMonth  = 30
	monthsPerYear = 12
)

// interval has the three parts of Postgres's, each with a sign of its own.
type interval struct {
	micros       int64
	days, months int32
}

// From Postgres 17 on, these stand for the infinities.
var (
	endless      = interval{math.MaxInt64, math.MaxInt32, math.MaxInt32}
	minusEndless = interval{math.MinInt64, math.MinInt32, math.MinInt32}
)

func readInterval(value []byte) (interval, bool) {
	if len(value) != 16 {
		return interval{}, false
	}
	return interval{
		micros: int64(binary.BigEndian.Uint64(value)),
		days:   int32(binary.BigEndian.Uint32(value[8:])),
		months: int32(binary.BigEndian.Uint32(value[12:])),
	}, true
}

// length returns the magnitude and the sign of the number by which Postgres compares intervals.
func (i interval) length() (seconds, micros uint64, negative bool) {
	whole := (int64(i.months)*daysPerMonth+int64(i.days))*secondsPerDay + i.micros/microsPerSecond
	fraction := i.micros % microsPerSecond
	negative = whole < 0 || whole == 0 && fraction < 0
	if negative {
		whole = -whole
		fraction = -fraction
	}
	if fraction < 0 {
		whole--
		fraction += microsPerSecond
	}
	return uint64(whole), uint64(fraction), negative
}

// appendSeconds prints the length as a decimal number.
func (i interval) appendSeconds(dst []byte) []byte {
	seconds, micros, negative := i.length()
	if negative {
		dst = append(dst, '-')
	}
	return appendFraction(strconv.AppendUint(dst, seconds, 10), micros)
}

func (v *vector) appendInterval(i interval) error {
	seconds, micros, negative := i.length()
	return v.appendDecimal(uint128{lo: seconds}.mulAdd(microsPerSecond, micros), negative)
}

func binaryInterval(v *vector, value []byte) error {
	i, ok := readInterval(value)
	switch {
	case !ok:
		return errMalformed
	case i == endless || i == minusEndless:
		return unfitInfinity
	}
	return v.appendInterval(i)
}

func binaryFiniteInterval(v *vector, value []byte) error {
	i, ok := readInterval(value)
	if !ok {
		return errMalformed
	}
	return v.appendInterval(i)
}

func textInterval(v *vector, value []byte) error {
	if isEndless(value) {
		return unfitInfinity
	}
	i, ok := parseInterval(value)
	if !ok {
		return errMalformed
	}
	return v.appendInterval(i)
}
