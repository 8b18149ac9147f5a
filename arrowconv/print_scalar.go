package arrowconv

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math"
	"strconv"
	"time"
)

func printText(dst, value []byte) ([]byte, error) { return append(dst, value...), nil }

func printBytea(dst, value []byte) ([]byte, error) {
	return hex.AppendEncode(append(dst, `\x`...), value), nil
}

func printJSONB(dst, value []byte) ([]byte, error) {
	if len(value) == 0 || value[0] != jsonbVersion {
		return nil, errMalformed
	}
	return append(dst, value[1:]...), nil
}

func printBool(dst, value []byte) ([]byte, error) {
	if len(value) != 1 || value[0] > 1 {
		return nil, errMalformed
	}
	return append(dst, "ft"[value[0]]), nil
}

func printUUID(dst, value []byte) ([]byte, error) {
	if len(value) != 16 {
		return nil, errMalformed
	}
	return fmt.Appendf(dst, "%x-%x-%x-%x-%x", value[:4], value[4:6], value[6:8], value[8:10], value[10:]), nil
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
	year, month, day := time.Unix((days+epochDays)*86_400, 0).UTC().Date()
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
