// Package duck writes DuckDB's SQL: it quotes names and values, fills in expressions, and knows which words DuckLake replaces.
package duck

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// Ident quotes each name and joins them with dots.
func Ident(names ...string) string {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = `"` + strings.ReplaceAll(name, `"`, `""`) + `"`
	}
	return strings.Join(quoted, ".")
}

// Literal quotes a string.
func Literal(s string) string {
	return "'" + strings.ReplaceAll(s, "'", "''") + "'"
}

// Time is the constant for an instant, to the microsecond.
func Time(t time.Time) string { return "TIMESTAMPTZ '" + TimeText(t) + "'" }

// TimeText is the text that DuckDB casts to that constant.
func TimeText(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05.999999") + "+00" }

// Glob quotes a path for a function that would expand wildcards in it.
func Glob(path string) string {
	return Literal(globEscaper.Replace(path))
}

var globEscaper = strings.NewReplacer("*", "[*]", "?", "[?]", "[", "[[]")

// Fold returns the form in which DuckDB compares names: it ignores the case of ASCII letters only.
func Fold(name string) string {
	folded := []byte(name)
	for i, b := range folded {
		if 'A' <= b && b <= 'Z' {
			folded[i] = b + 'a' - 'A'
		}
	}
	return string(folded)
}

// Fill puts an operand into an expression, which has $ for it.
func Fill(expression, operand string) string { return strings.ReplaceAll(expression, "$", operand) }

// OverElements turns the expression for a value into one for a list of such values.
func OverElements(expression string) string {
	if expression == "$" {
		return expression
	}
	return "list_transform($, lambda e: " + Fill(expression, "e") + ")"
}

// VortexDecimal returns the expression that makes a decimal safe for Vortex, or false for another type. Only from three
// digits on do DuckDB and Vortex keep a decimal in integers of the same width.
func VortexDecimal(columnType string) (string, bool) {
	const leastDigits = 3
	var precision, scale int
	if _, err := fmt.Sscanf(columnType+"\n", "DECIMAL(%d,%d)\n", &precision, &scale); err != nil {
		return "", false
	}
	if precision >= leastDigits {
		return "$", true
	}
	return fmt.Sprintf("$::DECIMAL(%d,%d)", leastDigits, scale), true
}

// Placeholders are the words that DuckLake replaces in the SQL of a commit and of a reader's search for files.
var Placeholders = []string{
	"{AUTHOR}",
	"{COMMIT_EXTRA_INFO}",
	"{COMMIT_MESSAGE}",
	"{DATA_PATH}",
	"{METADATA_CATALOG}",
	"{METADATA_CATALOG_NAME_IDENTIFIER}",
	"{METADATA_CATALOG_NAME_LITERAL}",
	"{METADATA_PATH}",
	"{METADATA_SCHEMA_ESCAPED}",
	"{METADATA_SCHEMA_NAME_LITERAL}",
	"{NEXT_CATALOG_ID}",
	"{NEXT_FILE_ID}",
	"{SCHEMA_VERSION}",
	"{SNAPSHOT_ID}",
}

// HasPlaceholder reports whether DuckLake would substitute part of s inside a commit's SQL. Such a string cannot
// serve as a name, a path or a column default.
func HasPlaceholder(s string) bool {
	return slices.ContainsFunc(Placeholders, func(word string) bool { return strings.Contains(s, word) })
}

// BreakPlaceholders puts a space after the opening brace of each placeholder, for a text that need not stay exact.
func BreakPlaceholders(s string) string {
	for _, word := range Placeholders {
		s = strings.ReplaceAll(s, word, "{ "+word[1:])
	}
	return s
}
