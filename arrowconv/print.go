package arrowconv

import (
	"bytes"
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
)

// Print returns a value as Postgres prints it with ISO dates, in UTC, with hex bytea and the shortest exact floats.
// It takes the column's wire form, and unfit values too. The result is UTF-8: if the value holds invalid bytes or
// the column's Type is Escaped, it is escaped as described there. With a Key it returns the HMAC instead.
// Print allocates, and is not meant for every value.
func Print(c Column, value []byte, opts Options) (string, error) {
	printed, err := newColumnPrinter(c).print(value)
	if err != nil {
		return "", c.wrap(err)
	}
	t := transcoder{convert: opts.Convert, width: opts.Width}
	var text []byte
	if !c.Type.Escaped {
		text, err = t.strict(printed)
	}
	if c.Type.Escaped || errors.Is(err, unfitEncoding) {
		text, err = t.escape(printed)
	}
	if err != nil {
		return "", c.wrap(err)
	}
	if c.Key != "" {
		return HMAC(c.Key, string(text)), nil
	}
	return string(text), nil
}

// Printer is Print for many values of a column. Its texts are in the database's encoding, neither escaped nor hashed, and
// each is valid until the next call.
func Printer(c Column) func(value []byte) ([]byte, error) {
	p := newColumnPrinter(c)
	return func(value []byte) ([]byte, error) {
		text, err := p.print(value)
		if err != nil {
			return nil, c.wrap(err)
		}
		return text, nil
	}
}

// columnPrinter prints the values of one column, in buffers that it reuses.
type columnPrinter struct {
	column           Column
	scalar           printer
	printed, element []byte
}

func newColumnPrinter(c Column) *columnPrinter {
	return &columnPrinter{column: c, scalar: codecOf(c.Type).printer}
}

// print returns the text form in the database's encoding. It is valid until the next call.
func (p *columnPrinter) print(value []byte) (_ []byte, err error) {
	switch {
	case !p.column.isBinary():
		return value, nil
	case p.column.Type.List:
		p.printed, err = p.appendArray(p.printed[:0], value)
	default:
		p.printed, err = p.scalar(p.printed[:0], value)
	}
	return p.printed, err
}

func (p *columnPrinter) appendArray(dst, value []byte) ([]byte, error) {
	delimiter := cmp.Or(p.column.Type.Delimiter, ',')
	var shape arrayShape
	rest, ok := shape.read(value)
	if !ok {
		return nil, errMalformed
	}
	if shape.count == 0 {
		return append(dst, "{}"...), nil
	}
	dst = shape.appendBounds(dst)
	for i := range shape.count {
		var element []byte
		element, rest, ok = cutField(rest)
		if !ok {
			return nil, errMalformed
		}
		if i > 0 {
			dst = append(dst, delimiter)
		}
		dst = shape.appendBraces(dst, '{', i)
		if element == nil {
			dst = append(dst, "NULL"...)
		} else {
			var err error
			if p.element, err = p.scalar(p.element[:0], element); err != nil {
				return nil, err
			}
			dst = appendElement(dst, p.element, delimiter)
		}
		dst = shape.appendBraces(dst, '}', i+1)
	}
	if len(rest) > 0 {
		return nil, errMalformed
	}
	return dst, nil
}

func (s *arrayShape) appendBounds(dst []byte) []byte {
	lowest := s.lowest[:s.dimensions]
	if !slices.ContainsFunc(lowest, func(bound int32) bool { return bound != 1 }) {
		return dst
	}
	for d, bound := range lowest {
		dst = fmt.Appendf(dst, "[%d:%d]", bound, int64(bound)+int64(s.length[d])-1)
	}
	return append(dst, '=')
}

// appendBraces appends a brace for each dimension that has a boundary after the first n elements.
func (s *arrayShape) appendBraces(dst []byte, brace byte, n int) []byte {
	size := 1
	for d := s.dimensions - 1; d >= 0; d-- {
		size *= int(s.length[d])
		if n%size == 0 {
			dst = append(dst, brace)
		}
	}
	return dst
}

func appendElement(dst, text []byte, delimiter byte) []byte {
	special := func(c byte) bool { return isArraySyntax(c) || c == delimiter || c == ' ' || c >= '\t' && c <= '\r' }
	if len(text) > 0 && !bytes.EqualFold(text, []byte("NULL")) && !slices.ContainsFunc(text, special) {
		return append(dst, text...)
	}
	dst = append(dst, '"')
	for _, c := range text {
		if c == '"' || c == '\\' {
			dst = append(dst, '\\')
		}
		dst = append(dst, c)
	}
	return append(dst, '"')
}

// printing returns the decoder of a Companion.
func printing(c Column) decoder {
	printer := newColumnPrinter(c)
	return func(v *vector, value []byte) error {
		text, err := printer.print(value)
		if err != nil {
			return err
		}
		return decodeText(v, text)
	}
}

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
