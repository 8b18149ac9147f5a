package arrowconv

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
)

// HMAC returns what a column with this Key holds for a value that Postgres prints as text: its HMAC-SHA-256 in hex.
func HMAC(key, text string) string {
	mac := hmac.New(sha256.New, []byte(key))
	mac.Write([]byte(text))
	return hex.EncodeToString(mac.Sum(nil))
}

// masking returns the decoder of a column with a Key. It hashes the printed value, so that equal values of an integer
// and a bigint, or of two databases, still join. Text with invalid bytes is hashed as it is stored.
func masking(c Column) decoder {
	mac := hmac.New(sha256.New, []byte(c.Key))
	printer := newColumnPrinter(c)
	var sum, digits []byte
	return func(v *vector, value []byte) error {
		value, err := printer.print(value)
		if err != nil {
			return err
		}
		if text, err := v.text.strict(value); err == nil {
			value = text
		} else if !errors.Is(err, unfitEncoding) {
			return err
		}
		mac.Reset()
		mac.Write(value)
		sum = mac.Sum(sum[:0])
		digits = hex.AppendEncode(digits[:0], sum)
		return decodeBytes(v, digits)
	}
}
