package verify

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	stdhash "hash"
	"regexp"

	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/loader/internal/canon"
)

// sourceRow is a row's forms, with text in UTF-8, and their hashes. It is valid until the next is read.
type sourceRow struct {
	forms     [][]byte
	hash, key hash
	// label is in the database's encoding.
	label []byte
}

// eachRow reads the rows of a formsQuery, and hashes them.
func (t *table) eachRow(rows *source.Rows, convert converter, visit func(*sourceRow) error) error {
	conversions := make([]conversion, len(t.sourceForms))
	for i := range conversions {
		conversions[i] = t.conversionOf(i, convert)
	}
	var row sourceRow
	return rows.Each(len(conversions)+1, func(fields [][]byte) error {
		row.forms = fields[:len(conversions)]
		row.label = fields[len(conversions)]
		var xor uint64
		for i, conversion := range conversions {
			form, err := conversion.apply(row.forms[i], t.nulled)
			if err != nil {
				return err
			}
			row.forms[i] = form
			xor ^= canon.HashSent(t.sourceForms[i].Class, form, i)
		}
		row.hash = canon.HashOf(xor)
		row.key = row.hash
		if len(t.key) > 0 {
			row.key = t.hashColumns(&row, t.key...)
		}
		return visit(&row)
	})
}

func (t *table) hashColumns(row *sourceRow, columns ...int) hash {
	var xor uint64
	for position, column := range columns {
		xor ^= canon.HashSent(t.sourceForms[column].Class, row.forms[column], position)
	}
	return canon.HashOf(xor)
}

// conversion turns a form that Postgres has sent into the one that the lake should have. It is nil if they are the same.
type conversion func(sent []byte) ([]byte, error)

func (c conversion) apply(sent []byte, nulled bool) ([]byte, error) {
	if c == nil || sent == nil {
		return sent, nil
	}
	form, err := c(sent)
	switch {
	case !errors.Is(err, errUnfit):
		return form, err
	case nulled:
		return nil, nil
	}
	return []byte(canon.UnfitForm), nil
}

func (t *table) conversionOf(column int, convert converter) conversion {
	if key := t.maskKeys[column]; key != "" {
		mac := hmac.New(sha256.New, []byte(key))
		return func(sent []byte) ([]byte, error) { return convert.masked(sent, mac) }
	}
	typ := t.record.Columns[column].Type.AsArray()
	class := canon.ClassOf(typ)
	switch {
	case typ.List && (class == canon.AsText || class == canon.AsFloat):
		return func(sent []byte) ([]byte, error) {
			if string(sent) == canon.UnfitForm {
				return sent, nil
			}
			return convert.list(sent, class, typ.Escaped)
		}
	case class == canon.AsText:
		return func(sent []byte) ([]byte, error) { return convert.text(sent, typ.Escaped) }
	}
	return nil
}

// converter is arrowconv.Options.Convert. It serves one goroutine, and is nil for a database in UTF-8.
type converter func(dst, src []byte) (out []byte, n int, err error)

// errUnfit is the error for a text that has no form in UTF-8.
var errUnfit = errors.New("a text is unfit")

// text converts a text as the column's values should have been. The result is never nil.
func (c converter) text(stored []byte, escaped bool) ([]byte, error) {
	if len(stored) == 0 {
		return stored, nil
	}
	if escaped {
		return c.escape(stored)
	}
	text, n, err := c.prefix(stored)
	if err == nil && n < len(stored) {
		err = errUnfit
	}
	return text, err
}

// list converts the texts of a list, or gives its floats their one spelling.
func (c converter) list(form []byte, elements canon.Class, escaped bool) ([]byte, error) {
	converted := make([]byte, 0, len(form))
	for len(form) > 0 {
		element, rest, err := source.CutField(form)
		switch {
		case element == nil:
			converted = canon.AppendElement(converted, nil)
		case elements == canon.AsFloat:
			converted = canon.AppendFloat(converted, canon.SentFloat(element))
		default:
			element, err = c.text(element, escaped)
			converted = canon.AppendElement(converted, element)
		}
		if err != nil {
			return nil, err
		}
		form = rest
	}
	return converted, nil
}

// masked returns the HMAC of a text.
func (c converter) masked(stored []byte, mac stdhash.Hash) ([]byte, error) {
	text, n, err := c.prefix(stored)
	if n < len(stored) {
		text = stored
	}
	mac.Reset()
	mac.Write(text)
	return hex.AppendEncode(nil, mac.Sum(nil)), err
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
