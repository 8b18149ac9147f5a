package arrowconv

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/bits"
	"strconv"
)

// specialNumerics holds the texts of the values that are no numbers, by the sign of their binary form.
var specialNumerics = map[uint16]string{0xc000: "NaN", 0xd000: "Infinity", 0xf000: "-Infinity"}

const (
	numericNegative = 0x4000 // a sign; that of a positive number is 0
	numericHeader   = 8      // the count of groups, the first one's weight, the sign and the display scale
	groupBase       = 10000  // a group is four decimal digits in two bytes
	wordDigits      = 19     // the greatest power of ten in a uint64
)

// uint128 is the magnitude of a decimal, times ten to its scale.
type uint128 struct{ hi, lo uint64 }

var powersOfTen = func() (powers [MaxPrecision + 1]uint128) {
	powers[0].lo = 1
	for i := 1; i < len(powers); i++ {
		powers[i] = powers[i-1].mulAdd(10, 0)
	}
	return powers
}()

// mulAdd returns x*m + a. On overflow it returns a number that stays above every decimal.
func (x uint128) mulAdd(m, a uint64) uint128 {
	over, hi := bits.Mul64(x.hi, m)
	middle, lo := bits.Mul64(x.lo, m)
	lo, carry := bits.Add64(lo, a, 0)
	hi, carry = bits.Add64(hi, middle, carry)
	if over|carry != 0 {
		hi = 1 << 63
	}
	return uint128{hi, lo}
}

// shift multiplies by ten to the power of digits, if that is positive.
func (x uint128) shift(digits int) uint128 {
	// Whatever is not zero exceeds every decimal after 38 digits, so further ones change nothing.
	for digits = min(digits, MaxPrecision); digits > 0; digits -= wordDigits {
		x = x.mulAdd(powersOfTen[min(digits, wordDigits)].lo, 0)
	}
	return x
}

func (v *vector) appendDecimal(x uint128, negative bool) error {
	if limit := &powersOfTen[min(v.typ.Precision, MaxPrecision)]; x.hi > limit.hi || x.hi == limit.hi && x.lo >= limit.lo {
		return unfitMagnitude
	}
	if negative {
		var borrow uint64
		x.lo, borrow = bits.Sub64(0, x.lo, 0)
		x.hi = -x.hi - borrow
	}
	switch v.shift {
	case 2:
		v.slots.put32(uint32(x.lo))
	case 3:
		v.slots.put64(x.lo)
	default:
		slot := v.slots.claim(16)
		binary.LittleEndian.PutUint64(slot, x.lo)
		binary.LittleEndian.PutUint64(slot[8:], x.hi)
	}
	return nil
}

func binaryNumeric(v *vector, value []byte) error {
	if len(value) < numericHeader {
		return errMalformed
	}
	header := binary.BigEndian.Uint64(value)
	groups := value[numericHeader:]
	count := int(header >> 48)
	weight := int(int16(header >> 32))
	sign := uint16(header >> 16)
	if len(groups) != 2*count {
		return errMalformed
	}
	if sign&^numericNegative != 0 {
		return notANumber(specialNumerics[sign])
	}
	// The groups, read as one integer, must be multiplied by ten to this power.
	exponent := 4*(weight+1-count) + int(v.typ.Scale)
	if count > 4 || exponent < -3 || exponent > wordDigits {
		return v.appendLongNumeric(groups, exponent, sign == numericNegative)
	}
	// Most values get here. Their lengths vary at random, so this takes no branch that depends on the length:
	// it loads the last four groups at once, and masks whatever is really the header.
	word := binary.BigEndian.Uint64(value[len(value)-8:]) &^ (math.MaxUint64 << (16 * count))
	const lanes = 0x0001_0001_0001_0001
	if (word|(word+(0x8000-groupBase)*lanes))&(0x8000*lanes) != 0 {
		return errMalformed
	}
	excess := exponent >> 63 & -exponent & 3 // how many digits of the last group lie beyond the scale
	last := uint32(word & 0xffff)
	divisor := uint32(powersOfTen[excess].lo)
	if last%divisor != 0 {
		return unfitFraction
	}
	leading := (word>>48*groupBase+word>>32&0xffff)*groupBase + word>>16&0xffff
	hi, lo := bits.Mul64(leading*powersOfTen[4-excess].lo+uint64(last/divisor), powersOfTen[exponent+excess].lo)
	return v.appendDecimal(uint128{hi, lo}, sign == numericNegative)
}

func (v *vector) appendLongNumeric(groups []byte, exponent int, negative bool) error {
	var x uint128
	for ; len(groups) >= 2; groups = groups[2:] {
		group := uint64(binary.BigEndian.Uint16(groups))
		if group >= groupBase {
			return errMalformed
		}
		excess := -exponent - 2*(len(groups)-2) // how many of this group's digits lie beyond the scale
		if excess <= 0 {
			x = x.mulAdd(groupBase, group)
			continue
		}
		divisor := powersOfTen[min(excess, 4)].lo
		kept := group / divisor
		if kept*divisor != group {
			return unfitFraction
		}
		x = x.mulAdd(powersOfTen[4-min(excess, 4)].lo, kept)
	}
	return v.appendDecimal(x.shift(exponent), negative)
}

func textNumeric(v *vector, value []byte) error {
	whole, negative := bytes.CutPrefix(value, []byte("-"))
	var fraction []byte
	if point := bytes.IndexByte(whole, '.'); point >= 0 && point < len(whole)-1 {
		fraction = whole[point+1:]
		whole = whole[:point]
	}
	kept := min(len(fraction), int(v.typ.Scale))
	x, wholeOK := uint128{}.appendDigits(whole)
	x, fractionOK := x.appendDigits(fraction[:kept])
	excess, excessOK := uint128{}.appendDigits(fraction[kept:])
	switch {
	case len(whole) == 0 || !wholeOK || !fractionOK || !excessOK:
		return notANumber(string(value))
	case excess != uint128{}:
		return unfitFraction
	}
	return v.appendDecimal(x.shift(int(v.typ.Scale)-kept), negative)
}

// appendDigits returns the number that has x's digits and then those of a text.
func (x uint128) appendDigits(text []byte) (_ uint128, ok bool) {
	for ; len(text) >= 8; text = text[8:] {
		digits := binary.LittleEndian.Uint64(text) ^ eightZeros
		if notDigits(digits) != 0 {
			return x, false
		}
		x = x.mulAdd(1e8, joinDigits(digits))
	}
	if len(text) == 0 {
		return x, true
	}
	rest, ok := parseDigits(text)
	return x.mulAdd(powersOfTen[len(text)].lo, rest), ok
}

// eightZeros turns eight digits into their values, one to a byte.
const eightZeros = 0x3030303030303030

// notDigits is 0 if no byte is above 9.
func notDigits(digits uint64) uint64 {
	return (digits | (digits + 0x7676767676767676)) & 0x8080808080808080
}

// joinDigits returns the number whose first digit is in the lowest byte.
func joinDigits(digits uint64) uint64 {
	digits = (digits*10 + digits>>8) & 0x00ff00ff00ff00ff
	digits = (digits*100 + digits>>16) & 0x0000ffff0000ffff
	return (digits*10000 + digits>>32) & 0xffffffff
}

func notANumber(text string) error {
	switch text {
	case "NaN":
		return unfitNaN
	case "Infinity", "-Infinity":
		return unfitInfinity
	}
	return errMalformed
}

func printNumeric(dst, value []byte) ([]byte, error) {
	if len(value) < numericHeader || len(value) != numericHeader+2*int(binary.BigEndian.Uint16(value)) {
		return nil, errMalformed
	}
	switch sign := binary.BigEndian.Uint16(value[4:]); {
	case sign == 0:
	case sign == numericNegative:
		dst = append(dst, '-')
	case specialNumerics[sign] != "":
		return append(dst, specialNumerics[sign]...), nil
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

// moneyPrecision is the number of digits in Postgres's money, which is a 64-bit count of the currency's smallest unit.
const moneyPrecision = 19

// textMoney reads an amount as any locale prints it. Postgres prints every decimal that the currency has, so the digits
// by themselves are the count of its smallest unit, whatever symbols and separators stand between them.
func textMoney(v *vector, value []byte) error {
	var units uint64
	digits := 0
	for _, c := range value {
		if c-'0' <= 9 {
			units = 10*units + uint64(c-'0')
			digits++
		}
	}
	if digits <= int(v.typ.Scale) || digits > moneyPrecision {
		return errMalformed
	}
	// A locale marks a debt with a hyphen, with parentheses or with Unicode's minus sign.
	negative := bytes.ContainsAny(value, "-(−")
	return v.appendDecimal(uint128{lo: units}, negative)
}
