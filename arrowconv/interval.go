package arrowconv

import (
	"bytes"
	"encoding/binary"
	"math"
	"strconv"
)

const (
	// The longest interval has 16 digits of seconds.
	intervalPrecision = 22
	intervalScale     = 6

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

func (v *vector) appendInterval(i interval) error {
	seconds, micros, negative := i.length()
	if v.typ.Kind == Interval {
		return v.appendDecimal(uint128{lo: seconds}.mulAdd(microsPerSecond, micros), negative)
	}
	digits := v.text.digits[:0]
	if negative {
		digits = append(digits, '-')
	}
	v.text.digits = appendFraction(strconv.AppendUint(digits, seconds, 10), micros)
	return textWidened(v, v.text.digits)
}

func (v *vector) appendEndless(negative bool) error {
	if v.typ.Kind == Interval {
		return unfitInfinity
	}
	infinity := math.Inf(1)
	if negative {
		infinity = -infinity
	}
	v.slots.put64(math.Float64bits(infinity))
	return nil
}

func binaryInterval(v *vector, value []byte) error {
	i, ok := readInterval(value)
	switch {
	case !ok:
		return errMalformed
	case (i == endless || i == minusEndless) && !v.typ.Finite:
		return v.appendEndless(i == minusEndless)
	}
	return v.appendInterval(i)
}

func textInterval(v *vector, value []byte) error {
	if string(value) == "infinity" || string(value) == "-infinity" {
		return v.appendEndless(value[0] == '-')
	}
	i, ok := parseInterval(value)
	if !ok {
		return errMalformed
	}
	return v.appendInterval(i)
}

// parseInterval reads the text of IntervalStyle=postgres, such as "-1 years -2 mons +3 days 04:05:06.5".
func parseInterval(text []byte) (i interval, ok bool) {
	var months, days int64
	for rest := text; len(rest) > 0; {
		var word, unit []byte
		word, rest, _ = bytes.Cut(rest, []byte(" "))
		word = bytes.TrimPrefix(word, []byte("+"))
		if len(rest) == 0 {
			i.micros, ok = parseElapsed(word)
			break
		}
		unit, rest, _ = bytes.Cut(rest, []byte(" "))
		var count int64
		count, ok = parseInt(word)
		if !ok || count != int64(int32(count)) {
			return i, false
		}
		switch string(unit) {
		case "year", "years":
			months += count * monthsPerYear
		case "mon", "mons":
			months += count
		case "day", "days":
			days += count
		default:
			return i, false
		}
	}
	i.months = int32(months)
	i.days = int32(days)
	return i, ok && months == int64(i.months) && days == int64(i.days)
}

// parseElapsed reads a time with a sign and any number of hours.
func parseElapsed(text []byte) (micros int64, ok bool) {
	text, negative := bytes.CutPrefix(text, []byte("-"))
	text, decimals, hasDecimals := bytes.Cut(text, []byte("."))
	end := len(text) - len(":00:00")
	if end < 1 || text[end] != ':' || text[end+3] != ':' || len(decimals) > intervalScale {
		return 0, false
	}
	hours, hoursOK := parseDigits(text[:end])
	minutes, minutesOK := parseDigits(text[end+1 : end+3])
	seconds, secondsOK := parseDigits(text[end+4:])
	fraction, fractionOK := parseDigits(decimals)
	if !hoursOK || !minutesOK || !secondsOK || hasDecimals != fractionOK || hours > math.MaxInt64/microsPerHour {
		return 0, false
	}
	total := hours*microsPerHour + minutes*microsPerMinute + seconds*microsPerSecond
	total += fraction * powersOfTen[intervalScale-len(decimals)].lo
	if negative {
		return -int64(total), total <= 1<<63
	}
	return int64(total), total <= math.MaxInt64
}

func printInterval(dst, value []byte) ([]byte, error) {
	switch i, _ := readInterval(value); i {
	case endless:
		return append(dst, "infinity"...), nil
	case minusEndless:
		return append(dst, "-infinity"...), nil
	}
	return printFiniteInterval(dst, value)
}

func printFiniteInterval(dst, value []byte) ([]byte, error) {
	i, ok := readInterval(value)
	if !ok {
		return nil, errMalformed
	}
	start := len(dst)
	afterNegative := false // a part that follows a negative one shows its sign
	for _, part := range [...]struct {
		count int32
		unit  string
	}{{i.months / monthsPerYear, " year"}, {i.months % monthsPerYear, " mon"}, {i.days, " day"}} {
		if part.count == 0 {
			continue
		}
		if afterNegative && part.count > 0 {
			dst = append(dst, '+')
		}
		dst = append(strconv.AppendInt(dst, int64(part.count), 10), part.unit...)
		if part.count != 1 {
			dst = append(dst, 's')
		}
		dst = append(dst, ' ')
		afterNegative = part.count < 0
	}
	elapsed := uint64(i.micros)
	switch {
	case i.micros == 0 && len(dst) > start:
		return dst[:len(dst)-1], nil
	case i.micros < 0:
		dst = append(dst, '-')
		elapsed = -elapsed
	case afterNegative:
		dst = append(dst, '+')
	}
	return appendClock(dst, elapsed), nil
}
