package verify

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/lakeferry/lakeferry/internal/source"
)

var errTuple = errors.New("a row of a binary COPY is malformed")

// eachTuple passes on the n fields of each row, which are valid only during the call. NULL is empty.
func eachTuple(rows *source.Rows, n int, visit func(fields [][]byte) error) error {
	fields := make([][]byte, n)
	for {
		tuple, err := rows.Next()
		if tuple == nil {
			return err
		}
		if len(tuple) < 2 || int(binary.BigEndian.Uint16(tuple)) != n {
			return errTuple
		}
		tuple = tuple[2:]
		for i := range fields {
			if len(tuple) < 4 {
				return errTuple
			}
			end := 4 + max(int(int32(binary.BigEndian.Uint32(tuple))), 0)
			if end > len(tuple) {
				return errTuple
			}
			fields[i], tuple = tuple[4:end], tuple[end:]
		}
		if err := visit(fields); err != nil {
			return err
		}
	}
}

// sourceRow is a row's forms, in UTF-8, and their hashes. It is valid until the next is read.
type sourceRow struct {
	forms     [][]byte
	hash, key hash
	// label is in the database's encoding.
	label []byte
}

// formsQuery selects the forms and a label of the rows that meet a condition.
func (t *table) formsQuery(label, condition string) func(rows string) string {
	return func(rows string) string {
		return fmt.Sprintf("SELECT (%s)::text, %s FROM %s WHERE %s", strings.Join(t.sourceForms, ")::text, ("), label, rows, condition)
	}
}

// eachRow reads the rows of a formsQuery.
func (t *table) eachRow(ctx context.Context, rows *source.Rows, visit func(*sourceRow, converter) error) error {
	convert := converter(t.Encoding.Options(ctx).Convert)
	var joined []byte
	var row sourceRow
	return eachTuple(rows, len(t.Columns)+1, func(fields [][]byte) (err error) {
		row.forms, row.label, joined = fields[:len(t.Columns)], fields[len(t.Columns)], joined[:0]
		for i, c := range t.Columns {
			if key := t.maskKeys[i]; key != "" {
				row.forms[i], err = convert.masked(row.forms[i], key)
			} else {
				row.forms[i], err = convert.form(row.forms[i], c.Type.Escaped, t.Nulled)
			}
			if err != nil {
				return err
			}
			joined = append(append(joined, row.forms[i]...), ',')
		}
		row.hash = hashOf(joined[:len(joined)-1])
		if row.key = row.hash; len(t.key) > 0 {
			joined = joined[:0]
			for _, column := range t.key {
				joined = append(append(joined, row.forms[column]...), ',')
			}
			row.key = hashOf(joined[:len(joined)-1])
		}
		return visit(&row, convert)
	})
}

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
		escaped, src = fmt.Appendf(escaped, `\x%02x`, src[n]), src[n+1:]
	}
}
