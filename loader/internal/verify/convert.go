package verify

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"regexp"
)

// converter is arrowconv.Options.Convert. It is nil for a database in UTF-8.
type converter func(dst, src []byte) (out []byte, n int, err error)

// form converts a form as the column's values should have been.
func (c converter) form(form []byte, escaped, nulled bool) ([]byte, error) {
	if escaped {
		return c.escape(form)
	}
	text, n, err := c.prefix(form)
	switch {
	case n == len(form) || err != nil:
		return text, err
	case nulled:
		return nil, nil
	}
	return []byte(unfitForm), nil
}

// masked turns the form of a text into that of its HMAC.
func (c converter) masked(form []byte, key string) ([]byte, error) {
	if len(form) == 0 {
		return nil, nil
	}
	stored := bytes.ReplaceAll(form[1:len(form)-1], []byte(`""`), []byte(`"`))
	text, n, err := c.prefix(stored)
	if n < len(stored) {
		text = stored
	}
	mac := hmac.New(sha256.New, []byte(key))
	mac.Write(text)
	return fmt.Appendf(nil, `"%x"`, mac.Sum(nil)), err
}

func (c converter) prefix(src []byte) (text []byte, n int, err error) {
	if c == nil {
		return src, len(src), nil
	}
	return c(nil, src)
}

var looksEscaped = regexp.MustCompile(`\\(x(?:5c|[89a-f][0-9a-f]))`)

// escape follows the rule of arrowconv.Type.Escaped, with code of its own.
func (c converter) escape(src []byte) (escaped []byte, err error) {
	for {
		text, n, err := c.prefix(src)
		escaped = append(escaped, looksEscaped.ReplaceAll(text, []byte(`\x5c$1`))...)
		if err != nil || n == len(src) {
			return escaped, err
		}
		escaped = fmt.Appendf(escaped, `\x%02x`, src[n])
		src = src[n+1:]
	}
}
