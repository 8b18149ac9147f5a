package arrowconv

import (
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"
)

var escapedColumn = Column{Type: Type{Kind: Printed, Escaped: true}}

func TestEscaping(t *testing.T) {
	for text, want := range map[string]string{
		"é\xff\xc3":      `é\xff\xc3`,
		`C:\xyz\x41\xFF`: `C:\xyz\x41\xFF`,
		`\xff \x5c \x8`:  `\x5cxff \x5cx5c \x8`,
		"\\\xff\\":       `\\xff\`,
	} {
		if got := decode(t, escapedColumn, []byte(text), checkedUTF8); got != "'"+want+"'" {
			t.Errorf("%q is stored as %s, want '%s'", text, got, want)
		}
		if got, err := Print(escapedColumn, []byte(text), checkedUTF8); got != want {
			t.Errorf("%q is printed as %s (%v), want %s", text, got, err, want)
		}
	}
}

func TestEscapingCanBeUndone(t *testing.T) {
	escape := regexp.MustCompile(`\\x(5c|[89a-f][0-9a-f])`)
	pieces := rapid.SliceOf(oneOf(`\`, `\x`, "x", "5c", "5", "c", "8", "f", "ff", "é", "\xff", "\xc3", "\x80"))
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(pieces.Draw(t, "pieces"), "")
		stored := strings.Trim(decode(t, escapedColumn, []byte(text), checkedUTF8), "'")
		undone := escape.ReplaceAllStringFunc(stored, func(match string) string {
			b, _ := strconv.ParseUint(match[2:], 16, 8)
			return string([]byte{byte(b)})
		})
		if undone != text || !utf8.ValidString(stored) {
			t.Fatalf("%q is stored as %q, which reads as %q", text, stored, undone)
		}
	})
}

func TestConvert(t *testing.T) {
	// Latin-1, but for one byte that is invalid and one that breaks the converter.
	latin := Options{Convert: func(dst, src []byte) ([]byte, int, error) {
		if !slices.ContainsFunc(src, func(c byte) bool { return c >= 0x80 }) {
			t.Errorf("called for %q", src)
		}
		for n, c := range src {
			switch c {
			case 0x81:
				return dst, n, nil
			case 0x82:
				return nil, 0, errBroken
			}
			dst = utf8.AppendRune(dst, rune(c))
		}
		return dst, len(src), nil
	}}
	const invalid = "unfit: " + string(unfitEncoding)
	text := Type{Kind: Text}
	for _, c := range []struct {
		column                 Column
		value, stored, printed string
	}{
		{Column{Type: text}, `plain \xff`, `'plain \xff'`, `plain \xff`},
		{Column{Type: text}, "long enough \xe9 for whole words", "'long enough é for whole words'", "long enough é for whole words"},
		{Column{Type: text}, "\xe9\x81\\xff", invalid, `é\x81\x5cxff`},
		{Column{Type: Type{Kind: JSONB}, Binary: true}, "\x01\"\xe9\"", `'"é"'`, `"é"`},
		{Column{Type: Type{Kind: Bytes}, Binary: true}, "\x81", "81", `\x81`},
		{Column{Type: listOf(text)}, "{\"\\\"\xe9\",a}", `['"é'|'a']`, `{"\"é",a}`},
		{Column{Type: listOf(text), Binary: true}, string(wireList([]byte("\xe9"), []byte("\x81"))), invalid, `{é,\x81}`},
		{escapedColumn, "\xe9\x81a", `'é\x81a'`, `é\x81a`},
	} {
		printed, err := Print(c.column, []byte(c.value), latin)
		if stored := decode(t, c.column, []byte(c.value), latin); stored != c.stored || printed != c.printed {
			t.Errorf("%q: got %s and %s (%v), want %s and %s", c.value, stored, printed, err, c.stored, c.printed)
		}
	}
	for _, c := range []Column{{Type: text}, escapedColumn} {
		b := NewBuilder([]Column{c}, latin)
		_, printErr := Print(c, []byte{0x82}, latin)
		if err := b.Append(0, []byte{0x82}); !errors.Is(err, errBroken) || !errors.Is(printErr, errBroken) {
			t.Errorf("got %v and %v, want the converter's error", err, printErr)
		}
		b.Release()
	}
}
