package bounds

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/lakeferry/lakeferry/internal/duck"
)

// MaxInsertRows is the most rows that one INSERT from a table may write. More fill a second row group, and a column
// that is all NULL in just one of them leaves the file without bounds, which no test of a single row can foresee.
const MaxInsertRows = 122_880

// Column is a column of a lake table.
type Column struct {
	Name string
	Type string // DuckDB's name for it, such as VARCHAR, DECIMAL(10,2) or DOUBLE[]
}

// Risky returns a boolean SQL expression over one row that is true if an INSERT that holds the row could record
// harmful statistics, and false otherwise, never NULL. It returns "" if no column can.
//
// Every float is risky, since even 0.99 as a bound hides its row from "< 0.9900000000000001". So is every blob.
func Risky(columns []Column) string {
	var tests []string
	for _, column := range columns {
		element, isList := strings.CutSuffix(column.Type, "[]")
		name := duck.Ident(column.Name)
		switch element {
		case "FLOAT", "DOUBLE", "BLOB":
			tests = append(tests, name+" IS NOT NULL")
		case "VARCHAR", "JSON":
			if isList {
				tests = append(tests, fmt.Sprintf("len(list_filter(%s, lambda e: %s)) > 0", name, riskyText("e")))
			} else {
				tests = append(tests, riskyText(name))
			}
		}
	}
	if len(tests) == 0 {
		return ""
	}
	return "coalesce(" + strings.Join(tests, " OR ") + ", false)"
}

// riskyText finds a placeholder, a NUL, or a text that DuckDB cannot shorten to an upper bound: it keeps 256 bytes,
// so at least 64 characters, and increments the last one that is below DEL. Unlike AND, if() spares most rows
// the regular expressions.
func riskyText(value string) string {
	return fmt.Sprintf(`if(contains(%[1]s, '{'), regexp_matches(%[1]s, %[2]s), false) OR contains(%[1]s, chr(0))`+
		` OR if(strlen(%[1]s) > 256, regexp_matches(%[1]s, '^[^\x00-\x7e]{64}'), false)`,
		value, duck.Literal(openPlaceholder))
}

// openPlaceholder matches a placeholder without its closing brace, which DuckDB supplies when it increments a "|".
var openPlaceholder = func() string {
	words := make([]string, len(duck.Placeholders))
	for i, word := range duck.Placeholders {
		words[i] = regexp.QuoteMeta(strings.TrimSuffix(word, "}"))
	}
	return strings.Join(words, "|")
}()
