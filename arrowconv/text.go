package arrowconv

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"math"
	"unicode/utf8"
)

const (
	maxOffset    = math.MaxInt32
	jsonbVersion = 1
)

func decodeBytes(v *vector, value []byte) error {
	if len(value) > maxOffset-len(v.data.bytes) {
		return errTooLarge
	}
	v.slots.put32(uint32(len(v.data.bytes)))
	v.data.reserve(len(value))
	copy(v.data.claim(len(value)), value)
	return nil
}

func textBytea(v *vector, value []byte) error {
	digits, ok := bytes.CutPrefix(value, []byte(`\x`))
	if !ok {
		return errMalformed
	}
	return decodeHex(v, digits)
}

func decodeHex(v *vector, digits []byte) error {
	start := len(v.data.bytes)
	if len(digits)/2 > maxOffset-start {
		return errTooLarge
	}
	if _, err := hex.Decode(v.data.extend(len(digits)/2), digits); err != nil {
		v.data.bytes = v.data.bytes[:start]
		return errMalformed
	}
	v.slots.put32(uint32(start))
	return nil
}

func printBytea(dst, value []byte) ([]byte, error) {
	return hex.AppendEncode(append(dst, `\x`...), value), nil
}

// printGeometry has upper-case digits and no prefix, as PostGIS does.
func printGeometry(dst, value []byte) ([]byte, error) {
	const digits = "0123456789ABCDEF"
	for _, b := range value {
		dst = append(dst, digits[b>>4], digits[b&15])
	}
	return dst, nil
}

func binaryJSONB(v *vector, value []byte) error {
	if len(value) == 0 || value[0] != jsonbVersion {
		return errMalformed
	}
	return decodeText(v, value[1:])
}

func printJSONB(dst, value []byte) ([]byte, error) {
	if len(value) == 0 || value[0] != jsonbVersion {
		return nil, errMalformed
	}
	return append(dst, value[1:]...), nil
}

func decodeText(v *vector, value []byte) (err error) {
	switch {
	case v.typ.Escaped:
		value, err = v.text.escape(value)
	case v.text.convert != nil:
		value, err = v.text.strict(value)
	}
	if err != nil {
		return err
	}
	return decodeBytes(v, value)
}

func printText(dst, value []byte) ([]byte, error) { return append(dst, value...), nil }

// transcoder turns the database's text into UTF-8. A result is valid until the next call.
type transcoder struct {
	convert            func(dst, src []byte) ([]byte, int, error)
	width              func(first byte) int
	converted, escaped []byte
	unquoted           []byte // room for an element of an array, before it is converted
	digits             []byte // room for a number that is printed only to be parsed
}

// prefix converts src up to its first invalid byte, and returns how many bytes that were.
func (t *transcoder) prefix(src []byte) (text []byte, n int, err error) {
	if t.convert == nil || isASCII(src) {
		return src, len(src), nil
	}
	t.converted, n, err = t.convert(t.converted[:0], src)
	return t.converted, n, err
}

func (t *transcoder) strict(src []byte) ([]byte, error) {
	text, n, err := t.prefix(src)
	if err == nil && n < len(src) {
		return nil, unfitEncoding
	}
	return text, err
}

// escape writes each invalid byte as \xNN. So that two texts never get the same result, it also
// escapes a backslash that starts what looks like an escape.
func (t *transcoder) escape(src []byte) ([]byte, error) {
	t.escaped = t.escaped[:0]
	for {
		text, n, err := t.prefix(src)
		if err != nil {
			return nil, err
		}
		t.escaped = appendGuarded(t.escaped, text)
		if n == len(src) {
			return t.escaped, nil
		}
		end := n + 1
		for t.width != nil && end < min(n+t.width(src[n]), len(src)) && src[end] >= utf8.RuneSelf {
			end++
		}
		for ; n < end; n++ {
			t.escaped = hex.AppendEncode(append(t.escaped, `\x`...), src[n:n+1])
		}
		src = src[end:]
	}
}

func appendGuarded(dst, text []byte) []byte {
	for {
		i := bytes.IndexByte(text, '\\')
		if i < 0 {
			return append(dst, text...)
		}
		dst = append(dst, text[:i+1]...)
		text = text[i+1:]
		if continuesEscape(text) {
			dst = append(dst, "x5c"...)
		}
	}
}

// continuesEscape reports whether text starts with x5c, or with one of x80 to xff.
func continuesEscape(text []byte) bool {
	if len(text) < 3 || text[0] != 'x' {
		return false
	}
	high := text[1]
	low := text[2]
	return high == '5' && low == 'c' || high >= '8' && isLowerHex(high) && isLowerHex(low)
}

func isLowerHex(c byte) bool { return c >= '0' && c <= '9' || c >= 'a' && c <= 'f' }

func isASCII(text []byte) bool {
	for ; len(text) >= 8; text = text[8:] {
		if binary.NativeEndian.Uint64(text)&0x8080808080808080 != 0 {
			return false
		}
	}
	for _, c := range text {
		if c >= utf8.RuneSelf {
			return false
		}
	}
	return true
}
