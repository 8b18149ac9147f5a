package arrowconv

import (
	"bytes"
	"math"
)

func textDate(v *vector, value []byte) error {
	switch string(value) {
	case "infinity":
		return v.appendDate(math.MaxInt32)
	case "-infinity":
		return v.appendDate(math.MinInt32)
	}
	days, rest, ok := cutDate(value)
	if !ok || len(rest) > 0 || days < firstDay || days >= endDay {
		return errMalformed
	}
	return v.appendDate(int32(days))
}

func textTime(v *vector, value []byte) error {
	micros, rest, ok := cutClock(value)
	if !ok || len(rest) > 0 {
		return errMalformed
	}
	v.slots.put64(uint64(micros))
	return nil
}

func textTimestamp(v *vector, value []byte) error {
	switch string(value) {
	case "infinity":
		return v.appendTimestamp(math.MaxInt64)
	case "-infinity":
		return v.appendTimestamp(math.MinInt64)
	}
	days, rest, ok := cutDate(value)
	// An offset can bring the days next to the range into it. They are too near to overflow.
	if !ok || days < firstDay-1 || days > endTimestampDay || len(rest) == 0 || rest[0] != ' ' {
		return errMalformed
	}
	clock, zone, ok := cutClock(rest[1:])
	var offset int64
	if ok && v.typ.Kind == TimestampTZ {
		offset, ok = parseOffset(zone)
		zone = nil
	}
	if !ok || len(zone) > 0 {
		return errMalformed
	}
	return v.appendTimestamp(days*microsPerDay + clock - offset*microsPerSecond)
}

// cutDate reads a date at the start of text, and the era at its end. It returns days since 2000, and what lies between.
func cutDate(text []byte) (days int64, rest []byte, ok bool) {
	text, bc := bytes.CutSuffix(text, []byte(" BC"))
	var year int64
	n := 0
	for ; n < len(text) && n < 7 && text[n]-'0' <= 9; n++ {
		year = 10*year + int64(text[n]-'0')
	}
	rest = text[n:]
	if n < 4 || year == 0 || len(rest) < 6 || rest[0] != '-' || rest[3] != '-' {
		return 0, nil, false
	}
	if bc {
		year = 1 - year
	}
	month := twoDigits(rest[1:])
	day := twoDigits(rest[4:])
	if month < 1 || month > 12 || day < 1 || day > 28 && day > daysInMonth(year, month) {
		return 0, nil, false
	}
	return daysSince2000(year, month, day), rest[6:], true
}

// twoDigits returns 100 if the first two bytes are not digits, which fails every caller's range check.
func twoDigits(text []byte) int64 {
	tens := text[0] - '0'
	ones := text[1] - '0'
	if tens > 9 || ones > 9 {
		return 100
	}
	return int64(10*tens + ones)
}

// daysSince2000 uses the Gregorian calendar for all years, as Postgres does. Month 13 is the next January.
func daysSince2000(year, month, day int64) int64 {
	// Years that start in March end with their leap day. The bias, in whole cycles of 400 years, keeps them positive.
	const biasYears = 10_000_000
	const march2000 = (biasYears + 2000) / 400 * 146_097
	if month < 3 {
		year--
		month += 12
	}
	y := uint64(year + biasYears)
	return int64(365*y+y/4-y/100+y/400+(153*uint64(month-3)+2)/5) + day - 1 - march2000 + 31 + 29
}

func daysInMonth(year, month int64) int64 {
	return daysSince2000(year, month+1, 1) - daysSince2000(year, month, 1)
}

// cutClock reads HH:MM:SS and up to six decimals.
func cutClock(text []byte) (micros int64, rest []byte, ok bool) {
	if len(text) < 8 || text[2] != ':' || text[5] != ':' {
		return 0, nil, false
	}
	hours := twoDigits(text)
	minutes := twoDigits(text[3:])
	seconds := twoDigits(text[6:])
	micros = ((60*hours+minutes)*60 + seconds) * microsPerSecond
	rest = text[8:]
	if len(rest) > 1 && rest[0] == '.' {
		n := 1
		fraction := uint64(0)
		for ; n < len(rest) && n <= 6 && rest[n]-'0' <= 9; n++ {
			fraction = 10*fraction + uint64(rest[n]-'0')
		}
		if n == 1 {
			return 0, nil, false
		}
		micros += int64(fraction * powersOfTen[7-n].lo)
		rest = rest[n:]
	}
	return micros, rest, minutes < 60 && seconds < 60 && micros <= microsPerDay
}

// parseOffset reads ±HH, ±HH:MM or ±HH:MM:SS.
func parseOffset(text []byte) (seconds int64, ok bool) {
	if len(text) == 0 || len(text) > 9 || len(text)%3 != 0 || text[0] != '+' && text[0] != '-' {
		return 0, false
	}
	unit := int64(3600)
	for i := 0; i < len(text); i += 3 {
		part := twoDigits(text[i+1:])
		if part >= 60 || i > 0 && text[i] != ':' {
			return 0, false
		}
		seconds += part * unit
		unit /= 60
	}
	if text[0] == '-' {
		seconds = -seconds
	}
	return seconds, true
}
