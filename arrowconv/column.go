package arrowconv

import (
	"fmt"
	"slices"
	"strings"
)

// Column says in what form one column's values arrive, and what the records hold for them.
type Column struct {
	Name string
	Type Type
	// Binary says that the values arrive in Postgres's binary form, not as text. It is ignored unless Type is Native.
	Binary bool
	// Key, unless it is empty, makes the column a string that holds each value's HMAC.
	Key string
	// Companion makes the column a string that holds each value as Postgres prints it.
	Companion bool
}

func (c Column) isBinary() bool { return c.Binary && c.Type.Native() }

// ColumnOf returns the column for a field of a query's result, given its name, type oid and type modifier.
//
// A type that the oid alone does not explain is Printed, so it arrives as a string: enums, composites, ranges, the types of
// extensions, arrays of all those, and money, whose scale depends on the session. [Map] takes such facts from a caller
// that has read the catalog.
func ColumnOf(name string, oid uint32, modifier int32) Column {
	p := Postgres{OID: oid, Modifier: modifier}
	if element, ok := builtinArrays[oid]; ok {
		p.OID = element
		p.Array = true
	}
	t := Map(p)
	if t.Kind == Money {
		t = Type{Kind: Printed, List: t.List, Delimiter: t.Delimiter}
	}
	return Column{Name: name, Type: t, Binary: t.Native()}
}

// Select returns what a binary COPY must select so that value, an SQL expression, arrives in the column's form.
func (c Column) Select(value string) string {
	if c.isBinary() {
		return value
	}
	// format() prints a value as pgoutput does, which a cast to text does not. num_nulls() does not take a row of NULLs for NULL.
	return fmt.Sprintf("CASE WHEN num_nulls(%[1]s) = 0 THEN format('%%s', %[1]s) END", value)
}

// CopyStatement returns the COPY that sends the result of query in the form that [NewReader] expects for columns. The query
// is one statement without parameters, and is not checked or quoted.
func CopyStatement(columns []Column, query string) string {
	// The line break ends a comment on the query's last line.
	query = strings.TrimRight(query, "; \t\r\n") + "\n"
	if slices.ContainsFunc(columns, func(c Column) bool { return !c.isBinary() }) {
		// Fields are renamed by position, because a result may repeat a name.
		var names, values []string
		for i, c := range columns {
			names = append(names, fmt.Sprintf("c%d", i))
			values = append(values, c.Select(names[i]))
		}
		query = fmt.Sprintf("WITH result (%s) AS (%s) SELECT %s FROM result", strings.Join(names, ", "), query, strings.Join(values, ", "))
	}
	return "COPY (" + query + ") TO STDOUT (FORMAT binary)"
}
