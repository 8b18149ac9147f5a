package arrowconv

import (
	"encoding/binary"
	"fmt"
	"math"
	"strconv"
	"time"
)

const (
	microsPerSecond = 1_000_000
	microsPerMinute = 60 * microsPerSecond
	microsPerHour   = 60 * microsPerMinute
	secondsPerDay   = 86_400
	microsPerDay    = secondsPerDay * microsPerSecond

	// Postgres counts from 2000, and Arrow from 1970.
	epochDays   = 10_957
	epochMicros = epochDays * microsPerDay

	// Postgres's ranges, counted from 2000. Each end is the first value that is out of range.
	firstDay        = -2_451_545    // 4714-11-24 BC
	endDay          = 2_145_031_949 // 5874898-01-01
	endTimestampDay = 106_751_983   // 294277-01-01
	firstTimestamp  = firstDay * microsPerDay
	endTimestamp    = endTimestampDay * microsPerDay

	// DuckDB's ends, counted from 2000. Its infinity is the greatest int64. It prints a timestamp with a zone
	// by way of milliseconds in a float64, which gives wrong digits from some time in the year 287396.
	endLakeTimestamp   = math.MaxInt64 - epochMicros
	endLakeTimestampTZ = 104_238_749 * microsPerDay // 287396-01-01
)

func binaryDate(v *vector, value []byte) error {
	if len(value) != 4 {
		return errMalformed
	}
	return v.appendDate(int32(binary.BigEndian.Uint32(value)))
}

func (v *vector) appendDate(days int32) error {
	switch {
	case days >= firstDay && days < endDay:
		days += epochDays
	case days == math.MinInt32:
		days = -math.MaxInt32 // DuckDB's infinities are symmetric
	case days != math.MaxInt32:
		return errMalformed
	}
	v.slots.put32(uint32(days))
	return nil
}

func binaryTime(v *vector, value []byte) error {
	if len(value) != 8 || binary.BigEndian.Uint64(value) > microsPerDay {
		return errMalformed
	}
	v.slots.put64(binary.BigEndian.Uint64(value))
	return nil
}

func binaryTimestamp(v *vector, value []byte) error {
	if len(value) != 8 {
		return errMalformed
	}
	return v.appendTimestamp(int64(binary.BigEndian.Uint64(value)))
}

func (v *vector) appendTimestamp(micros int64) error {
	switch {
	case micros >= firstTimestamp && (micros < endLakeTimestampTZ || micros < endLakeTimestamp && v.typ.Kind == Timestamp):
		micros += epochMicros
	case micros >= firstTimestamp && micros < endTimestamp:
		return unfitYear
	case micros == math.MinInt64:
		micros = -math.MaxInt64
	case micros != math.MaxInt64:
		return errMalformed
	}
	v.slots.put64(uint64(micros))
	return nil
}

func printDate(dst, value []byte) ([]byte, error) {
	if len(value) != 4 {
		return nil, errMalformed
	}
	switch days := int32(binary.BigEndian.Uint32(value)); {
	case days == math.MaxInt32:
		return append(dst, "infinity"...), nil
	case days == math.MinInt32:
		return append(dst, "-infinity"...), nil
	case days < firstDay || days >= endDay:
		return nil, errMalformed
	default:
		dst, era := appendDay(dst, int64(days))
		return append(dst, era...), nil
	}
}

func printTime(dst, value []byte) ([]byte, error) {
	if len(value) != 8 || binary.BigEndian.Uint64(value) > microsPerDay {
		return nil, errMalformed
	}
	return appendClock(dst, binary.BigEndian.Uint64(value)), nil
}

func printTimestamp(dst, value []byte) ([]byte, error)   { return printInstant(dst, value, "") }
func printTimestampTZ(dst, value []byte) ([]byte, error) { return printInstant(dst, value, "+00") }

func printInstant(dst, value []byte, zone string) ([]byte, error) {
	if len(value) != 8 {
		return nil, errMalformed
	}
	micros := int64(binary.BigEndian.Uint64(value))
	switch {
	case micros == math.MaxInt64:
		return append(dst, "infinity"...), nil
	case micros == math.MinInt64:
		return append(dst, "-infinity"...), nil
	case micros < firstTimestamp || micros >= endTimestamp:
		return nil, errMalformed
	}
	days := micros / microsPerDay
	clock := micros % microsPerDay
	if clock < 0 {
		days--
		clock += microsPerDay
	}
	dst, era := appendDay(dst, days)
	return append(appendClock(append(dst, ' '), uint64(clock)), zone+era...), nil
}

// appendDay returns the era apart, because Postgres prints it after the time and the zone.
func appendDay(dst []byte, days int64) (out []byte, era string) {
	year, month, day := time.Unix((days+epochDays)*secondsPerDay, 0).UTC().Date()
	if year <= 0 {
		year = 1 - year
		era = " BC"
	}
	return fmt.Appendf(dst, "%04d-%02d-%02d", year, int(month), day), era
}

func appendClock(dst []byte, micros uint64) []byte {
	seconds := micros / microsPerSecond
	if seconds < 10*3600 {
		dst = append(dst, '0')
	}
	dst = strconv.AppendUint(dst, seconds/3600, 10)
	for _, part := range [...]uint64{seconds / 60 % 60, seconds % 60} {
		dst = append(dst, ':', byte('0'+part/10), byte('0'+part%10))
	}
	return appendFraction(dst, micros%microsPerSecond)
}

// appendFraction appends the decimals of a second, without zeros at their end.
func appendFraction(dst []byte, micros uint64) []byte {
	if micros > 0 {
		dst = append(dst, '.')
	}
	for ; micros > 0; micros = micros % (microsPerSecond / 10) * 10 {
		dst = append(dst, byte('0'+micros/(microsPerSecond/10)))
	}
	return dst
}
