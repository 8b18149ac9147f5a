package arrowconv

import (
	"bytes"
	"encoding/hex"
	"unicode/utf16"
	"unicode/utf8"
)

// decodeJSON relies on Postgres's check of the syntax. That lets half of a surrogate pair pass, after which DuckDB
// would fail every read of the column.
func decodeJSON(v *vector, value []byte) error {
	if hasLoneSurrogate(value) {
		return unfitSurrogate
	}
	return decodeText(v, value)
}

// escapeBytes is the length of \uXXXX.
const escapeBytes = 6

func hasLoneSurrogate(text []byte) bool {
	for {
		at := bytes.IndexByte(text, '\\')
		if at < 0 {
			return false
		}
		text = text[at:]
		first := escapedUnit(text)
		switch {
		case !utf16.IsSurrogate(first):
			text = text[min(2, len(text)):] // the second may be a backslash, which starts no escape
		case utf16.DecodeRune(first, escapedUnit(text[escapeBytes:])) == utf8.RuneError:
			return true
		default:
			text = text[2*escapeBytes:]
		}
	}
}

// escapedUnit returns the number in the \uXXXX that a text starts with, or 0 if it starts otherwise.
func escapedUnit(text []byte) rune {
	if len(text) < escapeBytes || text[0] != '\\' || text[1] != 'u' {
		return 0
	}
	var unit [2]byte
	if _, err := hex.Decode(unit[:], text[2:escapeBytes]); err != nil {
		return 0
	}
	return rune(unit[0])<<8 | rune(unit[1])
}
