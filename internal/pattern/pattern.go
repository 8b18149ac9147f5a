// Package pattern parses and matches the patterns with which users choose tables.
package pattern

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/duck"
)

// Pattern is `[!|+][schema.]table`, where * and ? are wildcards outside double quotes. Without a schema it matches in
// any. Unquoted text matches as it is typed and also in lower case, as SQL would read it. A name without
// quotes also matches with its accents composed, as macOS may hand them over apart from their letters.
type Pattern struct {
	// Text is the pattern as it was typed.
	Text string
	// Exclude is set by a !. Add is set by a +, which takes tables in on top of what the patterns before it give.
	Exclude, Add bool
	// Wild is set if the table part has a wildcard.
	Wild bool

	// schema is nil if the pattern has none.
	schema, table *regexp.Regexp
	wildSchema    bool
	// parts holds the schema, if there is one, and the table, as they were typed.
	parts []string
}

// Matches reports whether the pattern has a table, be it to take it in or to exclude it.
func (p Pattern) Matches(schema, table string) bool {
	return (p.schema == nil || p.schema.MatchString(schema)) && p.table.MatchString(table)
}

// Literal reports whether neither the schema nor the table has a wildcard.
func (p Pattern) Literal() bool { return !p.Wild && !p.wildSchema }

// InAnyCase returns a function that reports whether the table part would match a name if letter case did not count.
func (p Pattern) InAnyCase() func(table string) bool {
	return regexp.MustCompile("(?i)" + p.table.String()).MatchString
}

// List is patterns in the order in which they were given.
type List []Pattern

// Split splits entries at commas and line ends outside quotes, and checks each pattern. It keeps nil apart from empty.
func Split(entries []string) ([]string, error) {
	if entries == nil {
		return nil, nil
	}
	texts := []string{}
	for _, entry := range entries {
		for _, text := range splitUnquoted(entry, ",\n") {
			text = strings.TrimSpace(text)
			if text != "" {
				texts = append(texts, text)
			}
		}
	}
	_, err := Parse(texts)
	return texts, err
}

func splitUnquoted(s, separators string) []string {
	var parts []string
	quoted := false
	start := 0
	for i, r := range s {
		if r == '"' {
			quoted = !quoted
		} else if !quoted && strings.ContainsRune(separators, r) {
			parts = append(parts, s[start:i])
			start = i + 1
		}
	}
	return append(parts, s[start:])
}

// Parse compiles texts that hold one pattern each, as Split returns them.
func Parse(texts []string) (List, error) {
	parsed := make(List, len(texts))
	for i, text := range texts {
		p := Pattern{Text: text, Exclude: strings.HasPrefix(text, "!"), Add: strings.HasPrefix(text, "+")}
		body := text
		if p.Exclude || p.Add {
			body = text[1:]
		}
		parts := splitUnquoted(body, ".")
		p.parts = parts
		p.table, p.Wild = compileName(parts[len(parts)-1])
		if len(parts) == 2 {
			p.schema, p.wildSchema = compileName(parts[0])
		}
		if p.table == nil || len(parts) == 2 && p.schema == nil || len(parts) > 2 {
			return nil, fault.New(fault.Usage, fault.PatternInvalid, "%q is not a table pattern", text).
				WithHint(`write schema.table or table, with * and ? as wildcards, ! to exclude, and "quotes" around odd names`)
		}
		parsed[i] = p
	}
	return parsed, nil
}

// compileName returns nil for a name that is empty or has an open quote.
func compileName(name string) (re *regexp.Regexp, wild bool) {
	name = strings.TrimFunc(name, unicode.IsSpace)
	var typed, folded strings.Builder
	quoted := false
	for i, r := range name {
		literal := regexp.QuoteMeta(string(r))
		switch {
		case r == '"':
			// The second of two quotes inside a quoted name opens it again, and stands for one.
			quoted = !quoted
			if !quoted || i == 0 || name[i-1] != '"' {
				continue
			}
		case !quoted && r == '*':
			literal = ".*"
			wild = true
		case !quoted && r == '?':
			literal = "."
			wild = true
		}
		typed.WriteString(literal)
		if !quoted {
			literal = duck.Fold(literal)
		}
		folded.WriteString(literal)
	}
	if quoted || typed.Len() == 0 {
		return nil, false
	}
	forms := typed.String() + "|" + folded.String()
	if !strings.Contains(name, `"`) {
		forms += "|" + norm.NFC.String(forms)
	}
	return regexp.MustCompile("(?s)^(?:" + forms + ")$"), wild
}

// Include reports whether some pattern takes the table in, and none excludes it but those before a + that takes it in.
// A list with only ! and + starts from all tables. With exactOnly, wildcards take nothing in.
func (ps List) Include(schema, table string, exactOnly bool) bool {
	included := false
	excluded := false
	fromAll := !exactOnly
	for _, p := range ps {
		fromAll = fromAll && (p.Exclude || p.Add)
		switch {
		case !p.Matches(schema, table):
		case p.Exclude:
			excluded = true
		case !exactOnly || !p.Wild:
			included = true
			excluded = excluded && !p.Add
		}
	}
	return (included || fromAll) && !excluded
}

// Excludes reports whether a ! leaves the table out, and whether one without a wildcard does.
func (ps List) Excludes(schema, table string) (excluded, exactly bool) {
	for _, p := range ps {
		if (p.Exclude || p.Add) && p.Matches(schema, table) {
			excluded = p.Exclude
			exactly = p.Exclude && (exactly || !p.Wild)
		}
	}
	return excluded, exactly
}

// ExcludesSchema reports whether a ! has all tables of a schema.
func (ps List) ExcludesSchema(schema string) bool {
	return slices.ContainsFunc(ps, func(p Pattern) bool {
		return p.Exclude && p.schema != nil && p.schema.MatchString(schema) && strings.TrimSpace(p.parts[1]) == "*"
	})
}

// Covers reports whether p matches another pattern's own text, as * does that of tmp_*.
func (p Pattern) Covers(other Pattern) bool {
	text := func(part string) string { return strings.ReplaceAll(strings.TrimSpace(part), `"`, "") }
	inSchema := p.schema == nil || other.schema == nil || p.schema.MatchString(text(other.parts[0]))
	return inSchema && p.table.MatchString(text(other.parts[len(other.parts)-1]))
}

// Chooses reports whether the pattern is one of those that make a list start from no table.
func (p Pattern) Chooses() bool { return !p.Exclude && !p.Add }

// Narrow puts before a list of patterns what a standing one leaves out, and all of that one if the list chooses no tables.
func Narrow(standing, given []string) ([]string, error) {
	standing, standingErr := Split(standing)
	given, err := Split(given)
	if err := cmp.Or(standingErr, err); err != nil {
		return nil, err
	}
	parsed, _ := Parse(slices.Concat(standing, given)) // Split has checked them.
	replaces := slices.ContainsFunc(parsed[len(standing):], Pattern.Chooses)
	narrowed := []string{}
	for _, p := range parsed[:len(standing)] {
		// A + after a ! makes an exception from it.
		if !replaces || p.Exclude || p.Add && len(narrowed) > 0 {
			narrowed = append(narrowed, p.Text)
		}
	}
	return append(narrowed, given...), nil
}

// Matcher returns a function that reports whether patterns from Split include a table.
func Matcher(texts []string) (func(schema, table string) bool, error) {
	parsed, err := Parse(texts)
	return func(schema, table string) bool { return parsed.Include(schema, table, false) }, err
}
