package source

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
)

// Naming says where names stand in the values of a type. Exactly one of its fields is set.
type Naming struct {
	// printer is the oid of a type whose value is a name.
	printer uint32
	// element is that of an array, and bound that of a range or multirange.
	element, bound *Naming
	// fields are those of a composite, with nil for one that holds no name.
	fields []*Naming
}

// naming returns nil for a type whose values hold no name.
func (c typeCatalog) naming(oid uint32) *Naming {
	oid, _ = c.underDomains(oid, 0)
	if oid == 0 {
		return nil
	}
	t := c[oid]
	n := &Naming{element: c.naming(t.Element), bound: c.naming(t.Bound)}
	if _, prints := objectCatalogs[oid]; prints {
		n.printer = oid
	}
	for _, field := range t.Fields {
		n.fields = append(n.fields, c.naming(field))
	}
	if len(n.types()) == 0 {
		return nil
	}
	return n
}

// types returns the oids of the types that print the names.
func (n *Naming) types() []uint32 {
	if n == nil {
		return nil
	}
	if n.printer != 0 {
		return []uint32{n.printer}
	}
	types := slices.Concat(n.element.types(), n.bound.types())
	for _, field := range n.fields {
		types = append(types, field.types()...)
	}
	slices.Sort(types)
	return slices.Compact(types)
}

// holds returns the condition that the value x has one of some objects, which are listed by type.
func (n *Naming) holds(x string, objects map[uint32][]uint32) string {
	switch {
	case n == nil:
		return "false"
	case n.printer != 0:
		oids := "'{" + strings.ReplaceAll(strings.Trim(fmt.Sprint(objects[n.printer]), "[]"), " ", ",") + "}'::oid[]"
		if n.printer == aclitemOID {
			// aclexplode yields nothing for an item without rights.
			return fmt.Sprintf("CASE WHEN %[1]s IS NOT NULL THEN (SELECT coalesce(bool_or(ARRAY[grantor, grantee] && %[2]s), true) "+
				"FROM aclexplode(ARRAY[%[1]s::aclitem])) END", x, oids)
		}
		return fmt.Sprintf("%s::oid = ANY(%s)", x, oids)
	case n.element != nil:
		return fmt.Sprintf("EXISTS (SELECT FROM (SELECT unnest(%s)) s (e) WHERE %s)", x, n.element.holds("s.e", objects))
	case n.bound != nil:
		return x + " IS NOT NULL" // a range of names is too rare to look into
	}
	var fields, conditions []string
	for i, field := range n.fields {
		fields = append(fields, fmt.Sprint("f", i))
		conditions = append(conditions, field.holds("s."+fields[i], objects))
	}
	return fmt.Sprintf("EXISTS (SELECT FROM (SELECT (%s).*) s (%s) WHERE %s)", x, strings.Join(fields, ", "), strings.Join(conditions, " OR "))
}

// every reports whether each name in a printed value passes a test.
func (n *Naming) every(text []byte, passes func(printer uint32, name []byte) bool) bool {
	switch {
	case n == nil:
		return true
	case n.printer == aclitemOID: // grantee=rights/grantor, where no grantee stands for PUBLIC
		return everyPart(text, "=/", "", func(i int, part []byte) bool { return i == 1 || passes(n.printer, part) })
	case n.printer != 0:
		return passes(n.printer, text)
	case n.element != nil:
		return everyPart(text[bytes.IndexByte(text, '{')+1:], ",", "{}", func(_ int, part []byte) bool {
			return string(part) == "NULL" || n.element.every(part, passes)
		})
	case n.bound != nil:
		return string(text) == "empty" || everyPart(text, ",", "{[()]}", func(_ int, part []byte) bool { return n.bound.every(part, passes) })
	}
	return everyPart(text, ",", "()", func(i int, part []byte) bool { return i < len(n.fields) && n.fields[i].every(part, passes) })
}

// everyPart reports whether each part of a text passes a test, but for the empty ones. A part that is quoted has a
// backslash or a second quote before each special character. The brackets around a part do not count.
func everyPart(text []byte, separators, brackets string, passes func(i int, part []byte) bool) bool {
	start := 0
	count := 0
	quoted := false
	escapes := brackets != "" // an aclitem has no brackets, and its backslashes stand for themselves
	for at := 0; at <= len(text); at++ {
		switch {
		case at == len(text) || !quoted && strings.IndexByte(separators, text[at]) >= 0:
			part := bytes.Trim(text[start:at], brackets)
			if len(part) > 0 && !passes(count, unquote(part, escapes)) {
				return false
			}
			start = at + 1
			count++
		case text[at] == '"':
			quoted = !quoted
		case text[at] == '\\' && escapes && at+1 < len(text):
			at++
		}
	}
	return true
}

func unquote(part []byte, escapes bool) []byte {
	if len(part) < 2 || part[0] != '"' {
		return part
	}
	part = part[1 : len(part)-1]
	if !bytes.ContainsAny(part, `"\`) {
		return part
	}
	plain := make([]byte, 0, len(part))
	for at := 0; at < len(part); at++ {
		if (part[at] == '"' || part[at] == '\\' && escapes) && at+1 < len(part) {
			at++
		}
		plain = append(plain, part[at])
	}
	return plain
}
