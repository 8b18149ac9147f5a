package lake

import (
	"fmt"
	"strings"

	"github.com/lakeferry/lakeferry/internal/duck"
)

// Likeness writes the expressions that compare rows with staged names. DuckDB cannot group, sort or store wide rows
// within its memory, so a long value is compared by its SHA-256.
type Likeness struct {
	lake    *Lake
	columns []Column
}

// Likeness compares rows by their first columns, which have these types.
func (l *Lake) Likeness(columns []Column) Likeness { return Likeness{lake: l, columns: columns} }

// value is a staged column in the given type for it, since equal values of two types differ in their hashes.
func (k Likeness) value(column int) string {
	return "(" + StagedColumn(column) + "::" + k.columns[column].Type + ")"
}

// quickHash is the same for equal rows. It spares most others the cost of SHA-256.
func (k Likeness) quickHash() string {
	values := make([]string, len(k.columns))
	for i := range values {
		values[i] = k.value(i)
	}
	return "hash(" + strings.Join(values, ", ") + ")"
}

// forms returns narrow expressions in which rows agree only if they are equal: each column's value unless it is long,
// and then the digests of those that are.
func (k Likeness) forms(value func(column int) string) []string {
	var variable int64
	for _, c := range k.columns {
		if sizeOf("", c.Type) != "" {
			variable++
		}
	}
	long := max(64, k.lake.vectorBytes()/vectorRows/max(variable, 1))
	var forms []string
	digests := "concat(''"
	for i, c := range k.columns {
		form := value(i)
		if size := sizeOf(form, c.Type); size != "" {
			digests += fmt.Sprintf(", CASE WHEN %s >= %d THEN sha256(%s) END, ','", size, long, bytesOf(form, c.Type))
			form = fmt.Sprintf("CASE WHEN %s < %d THEN %s END", size, long, form)
		}
		forms = append(forms, form)
	}
	return append(forms, digests+")")
}

// SelectForms is the select list for a row's forms, under staged names. There is one more of them than of the columns.
func (k Likeness) SelectForms() string {
	forms := k.forms(k.value)
	for i := range forms {
		forms[i] += " AS " + StagedColumn(i)
	}
	return strings.Join(forms, ", ")
}

// bytesOf is the expression for a text or a blob in which two values of variable size agree exactly if they are equal.
func bytesOf(value, sqlType string) string {
	element, isList := strings.CutSuffix(sqlType, "[]")
	switch {
	case sqlType == "BLOB":
		return value
	case !isList:
		return value + "::VARCHAR"
	case element == "FLOAT" || element == "DOUBLE":
		// Adding 0 turns -0 into 0, and a NaN has a sign too.
		return duck.Fill(duck.OverElements("if(isnan($), 'nan', ($ + 0)::VARCHAR)"), value) + "::VARCHAR"
	case sizeOf("", element) != "":
		// The length tells an element from NULL, and from two, whatever it holds.
		return duck.Fill(duck.OverElements("strlen($::VARCHAR) || ':' || $::VARCHAR"), value) + "::VARCHAR"
	}
	return value + "::VARCHAR"
}
