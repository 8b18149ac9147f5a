package arrowconv

import (
	"encoding/binary"
	"math"
)

// A shortcut appends the fields at the leading cursors just as the vector's decoder would, but without a call for each. It
// stops at the first that is NULL or out of the ordinary, and returns how many cursors it has moved. The slots are reserved.
type shortcut func(v *vector, bytes []byte, cursors []uint32) int

// binaryShortcuts holds those of the kinds that only need their bytes swapped and their epoch moved.
var binaryShortcuts = map[Kind]shortcut{
	Int32:       swap32{math.MinInt32, math.MaxInt32, 0}.fields,
	OID:         swap32{math.MinInt32, math.MaxInt32, 0}.fields,
	Float32:     swap32{math.MinInt32, math.MaxInt32, 0}.fields,
	Date:        swap32{firstDay, endDay - 1, epochDays}.fields,
	Int64:       swap64{math.MinInt64, math.MaxInt64, 0}.fields,
	Float64:     swap64{math.MinInt64, math.MaxInt64, 0}.fields,
	Time:        swap64{0, microsPerDay, 0}.fields,
	Timestamp:   swap64{firstTimestamp, endLakeTimestampTZ - 1, epochMicros}.fields,
	TimestampTZ: swap64{firstTimestamp, endLakeTimestampTZ - 1, epochMicros}.fields,
}

// shortcutFor returns nil if there is none.
func shortcutFor(t Type, isBinary, converted bool) shortcut {
	switch {
	case t.List:
		return nil
	case t.Kind == Text || t.Kind == Printed || t.Kind == JSONB && !isBinary:
		if converted || t.Escaped {
			return nil
		}
		return copyFields
	case isBinary && (t.Kind == Bytes || t.Kind == Geometry):
		return copyFields
	case isBinary:
		return binaryShortcuts[t.Kind]
	case t.Kind == Decimal && t.Precision <= 18 && t.Scale <= 6:
		return parseShortDecimals
	}
	return nil
}

// swap32 and swap64 take the values from least to greatest, and add epoch to them.
type (
	swap32 struct{ least, greatest, epoch int32 }
	swap64 struct{ least, greatest, epoch int64 }
)

func (s swap32) fields(v *vector, bytes []byte, cursors []uint32) int {
	slots := v.slots.room()
	for i, at := range cursors {
		field := bytes[at:]
		if len(field) < 8 || binary.BigEndian.Uint32(field) != 4 {
			return v.took(i)
		}
		value := int32(binary.BigEndian.Uint32(field[4:8]))
		if uint32(value-s.least) > uint32(s.greatest-s.least) {
			return v.took(i)
		}
		binary.NativeEndian.PutUint32(slots[4*i:4*i+4], uint32(value+s.epoch))
		cursors[i] = at + 8
	}
	return v.took(len(cursors))
}

func (s swap64) fields(v *vector, bytes []byte, cursors []uint32) int {
	slots := v.slots.room()
	for i, at := range cursors {
		field := bytes[at:]
		if len(field) < 12 || binary.BigEndian.Uint32(field) != 8 {
			return v.took(i)
		}
		value := int64(binary.BigEndian.Uint64(field[4:12]))
		if uint64(value-s.least) > uint64(s.greatest-s.least) {
			return v.took(i)
		}
		binary.NativeEndian.PutUint64(slots[8*i:8*i+8], uint64(value+s.epoch))
		cursors[i] = at + 12
	}
	return v.took(len(cursors))
}

// took claims the slots that a shortcut has filled, and returns their number.
func (v *vector) took(values int) int {
	v.slots.claim(values << v.shift)
	return values
}

// copyFields leaves it to the decoder to make more room.
func copyFields(v *vector, bytes []byte, cursors []uint32) int {
	const block = 32
	slots := v.slots.room()
	used := len(v.data.bytes)
	data := v.data.bytes[:min(cap(v.data.bytes), maxOffset)]
	i := 0
	for ; i < len(cursors); i++ {
		field := bytes[cursors[i]:]
		if len(field) < 4+block {
			break
		}
		n := int(binary.BigEndian.Uint32(field))
		if n > len(field)-4 || n+block > len(data)-used {
			break
		}
		// A whole block takes two moves, where the exact length would take a call and branches that are hard to predict.
		if n <= block {
			value := [block]byte(field[4 : 4+block])
			*(*[block]byte)(data[used : used+block]) = value
		} else {
			copy(data[used:], field[4:4+n])
		}
		binary.NativeEndian.PutUint32(slots[4*i:4*i+4], uint32(used))
		used += n
		cursors[i] += uint32(4 + n)
	}
	v.data.bytes = v.data.bytes[:used]
	return v.took(i)
}

// parseShortDecimals takes the texts that have just the type's decimals, and at most eight characters after their sign.
// It works on all eight at once, with the first in the lowest byte.
func parseShortDecimals(v *vector, bytes []byte, cursors []uint32) int {
	slots := v.slots.room()
	limit := powersOfTen[v.typ.Precision].lo
	shortest := 1
	var point, whole uint64 // the bytes of the point, and of the digits before it
	if scale := int(v.typ.Scale); scale > 0 {
		shortest = scale + 2
		point = 0xff << (8 * (7 - scale))
		whole = 1<<(8*(7-scale)) - 1
	}
	for i, at := range cursors {
		field := bytes[at:]
		if len(field) < 5 || at < 4 {
			return v.took(i)
		}
		n := int(binary.BigEndian.Uint32(field))
		sign := 0
		if field[4] == '-' {
			sign = 1
		}
		length := n - sign
		if length < shortest || length > 8 || n > len(field)-4 {
			return v.took(i)
		}
		end := int(at) + 4 + n
		// Each digit becomes its value, and the point and all that precedes the text become zero.
		word := binary.LittleEndian.Uint64(bytes[end-8:end]) ^ eightZeros ^ point&0x1e1e1e1e1e1e1e1e
		word &= math.MaxUint64 << (uint(64-8*length) & 63)
		invalid := notDigits(word) | word&point
		word = joinDigits(word&whole<<8 | word&^whole)
		if invalid != 0 || word >= limit {
			return v.took(i)
		}
		// The next value overwrites what a narrow slot does not hold.
		binary.LittleEndian.PutUint64(slots[i<<(v.shift&7):], (word^-uint64(sign))+uint64(sign))
		cursors[i] = uint32(end)
	}
	return v.took(len(cursors))
}
