package arrowconv

import "bytes"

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
