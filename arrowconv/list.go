package arrowconv

import (
	"bytes"
	"cmp"
	"encoding/binary"
)

const maxDimensions = 6

// arrayShape is the header of an array in binary form.
type arrayShape struct {
	dimensions     int
	length, lowest [maxDimensions]int32
	count          int // of elements in all dimensions
}

// read parses the header, and returns the elements that follow it.
func (s *arrayShape) read(value []byte) (elements []byte, ok bool) {
	const fixed = 12 // the number of dimensions, a flag for NULLs and the element's OID
	if len(value) < fixed {
		return nil, false
	}
	s.dimensions = int(binary.BigEndian.Uint32(value))
	if s.dimensions > maxDimensions || len(value) < fixed+8*s.dimensions {
		return nil, false
	}
	elements = value[fixed+8*s.dimensions:]
	s.count = min(s.dimensions, 1)
	for d := range s.dimensions {
		s.length[d] = int32(binary.BigEndian.Uint32(value[fixed+8*d:]))
		s.lowest[d] = int32(binary.BigEndian.Uint32(value[fixed+8*d+4:]))
		// Each element takes four bytes or more, which also keeps the product from overflowing.
		s.count *= int(s.length[d])
		if s.length[d] < 0 || s.count > len(elements)/4 {
			return nil, false
		}
	}
	return elements, s.count > 0 || len(elements) == 0
}

func binaryList(v *vector, value []byte) error {
	start := v.elements.len()
	return v.closeList(start, v.elements.appendBinaryElements(value))
}

func textList(v *vector, value []byte) error {
	start := v.elements.len()
	return v.closeList(start, v.elements.appendTextElements(value))
}

// closeList makes one list of the elements from start on, or drops them if decoding them failed.
func (v *vector) closeList(start int, err error) error {
	if err == nil && v.elements.len() > maxOffset {
		err = errTooLarge
	}
	if err != nil {
		v.elements.truncate(start)
		return err
	}
	v.slots.put32(uint32(start))
	return nil
}

func (v *vector) appendBinaryElements(value []byte) error {
	var shape arrayShape
	rest, ok := shape.read(value)
	switch {
	case !ok:
		return errMalformed
	case shape.count == 0:
		return nil
	case shape.dimensions > 1:
		return unfitDimensions
	case shape.lowest[0] != 1:
		return unfitBounds
	}
	for range shape.count {
		var element []byte
		element, rest, ok = cutField(rest)
		if !ok {
			return errMalformed
		}
		v.slots.reserve(widestSlot)
		if element == nil {
			v.appendNull()
		} else if err := v.decode(v, element); err != nil {
			return err
		}
	}
	if len(rest) > 0 {
		return errMalformed
	}
	return nil
}

func (v *vector) appendTextElements(value []byte) error {
	rest, err := listBody(value)
	if err != nil || len(rest) == 0 {
		return err
	}
	delimiter := cmp.Or(v.typ.Delimiter, ',')
	for {
		element, n := v.text.cutElement(rest, delimiter)
		if n == 0 {
			return errMalformed
		}
		v.slots.reserve(widestSlot)
		if string(rest[:n]) == "NULL" {
			v.appendNull()
		} else if err := v.decode(v, element); err != nil {
			return err
		}
		if n == len(rest) {
			return nil
		}
		if rest[n] != delimiter {
			return errMalformed
		}
		rest = rest[n+1:]
	}
}

// listBody returns what stands between the braces of an array in text form.
// Postgres prints the bounds only if a lower one is not 1.
func listBody(text []byte) ([]byte, error) {
	if len(text) < 2 || text[len(text)-1] != '}' {
		return nil, errMalformed
	}
	bounded := text[0] == '['
	if bounded {
		_, text, _ = bytes.Cut(text, []byte("="))
	}
	switch {
	case len(text) < 2 || text[0] != '{':
		return nil, errMalformed
	case text[1] == '{':
		return nil, unfitDimensions
	case bounded:
		return nil, unfitBounds
	}
	return text[1 : len(text)-1], nil
}

// cutElement returns the first element of an array's body without its quoting, and how many bytes it took.
// That is 0 if the element is malformed.
func (t *transcoder) cutElement(body []byte, delimiter byte) (element []byte, n int) {
	if len(body) == 0 || body[0] != '"' {
		for ; n < len(body) && body[n] != delimiter; n++ {
			if isArraySyntax(body[n]) {
				return nil, 0
			}
		}
		return body[:n], n
	}
	t.unquoted = t.unquoted[:0]
	from := 1
	for i := 1; i < len(body); i++ {
		switch body[i] {
		case '\\':
			t.unquoted = append(t.unquoted, body[from:i]...)
			i++
			from = i
		case '"':
			if from == 1 {
				return body[1:i], i + 1
			}
			t.unquoted = append(t.unquoted, body[from:i]...)
			return t.unquoted, i + 1
		}
	}
	return nil, 0
}

func isArraySyntax(c byte) bool { return c == '"' || c == '\\' || c == '{' || c == '}' }
