package plan

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/internal/fault"
)

// pattern is `[!|+][schema.]table`, where * and ? are wildcards outside double quotes. Without a schema it matches in
// any. Unquoted text matches as it is typed and also in lower case, as SQL would read it. A name without
// quotes also matches with its accents composed, as macOS may hand them over apart from their letters.
type pattern struct {
	text          string
	exclude       bool
	add           bool // it takes tables in on top of what the patterns before it give
	wild          bool // the table part has a wildcard
	schema, table *regexp.Regexp
	// parts holds the schema, if there is one, and the table, as they were typed.
	parts []string
}

func (p pattern) matches(schema, table string) bool {
	return (p.schema == nil || p.schema.MatchString(schema)) && p.table.MatchString(table)
}

type patterns []pattern

// SplitPatterns splits entries at commas and line ends outside quotes, and checks each pattern. It keeps nil apart from empty.
func SplitPatterns(entries []string) ([]string, error) {
	if entries == nil {
		return nil, nil
	}
	texts := []string{}
	for _, entry := range entries {
		for _, text := range splitUnquoted(entry, ",\n") {
			if text = strings.TrimSpace(text); text != "" {
				texts = append(texts, text)
			}
		}
	}
	_, err := parsePatterns(texts)
	return texts, err
}

func splitUnquoted(s, separators string) []string {
	var parts []string
	quoted, start := false, 0
	for i, r := range s {
		if r == '"' {
			quoted = !quoted
		} else if !quoted && strings.ContainsRune(separators, r) {
			parts, start = append(parts, s[start:i]), i+1
		}
	}
	return append(parts, s[start:])
}

func parsePatterns(texts []string) (patterns, error) {
	parsed := make(patterns, len(texts))
	for i, text := range texts {
		p := pattern{text: text, exclude: strings.HasPrefix(text, "!"), add: strings.HasPrefix(text, "+")}
		body := text
		if p.exclude || p.add {
			body = text[1:]
		}
		parts := splitUnquoted(body, ".")
		p.parts = parts
		p.table, p.wild = compileName(parts[len(parts)-1])
		if len(parts) == 2 {
			p.schema, _ = compileName(parts[0])
		}
		if p.table == nil || len(parts) == 2 && p.schema == nil || len(parts) > 2 {
			return nil, fault.New(fault.Usage, "pattern_invalid", "%q is not a table pattern", text).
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
			if quoted = !quoted; !quoted || i == 0 || name[i-1] != '"' {
				continue
			}
		case !quoted && r == '*':
			literal, wild = ".*", true
		case !quoted && r == '?':
			literal, wild = ".", true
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

// include reports whether some pattern takes the table in, and none excludes it but those before a + that takes it in.
// A list with only ! and + starts from all tables. With exactOnly, wildcards take nothing in.
func (ps patterns) include(schema, table string, exactOnly bool) bool {
	included, excluded, fromAll := false, false, !exactOnly
	for _, p := range ps {
		fromAll = fromAll && (p.exclude || p.add)
		switch {
		case !p.matches(schema, table):
		case p.exclude:
			excluded = true
		case !exactOnly || !p.wild:
			included, excluded = true, excluded && !p.add
		}
	}
	return (included || fromAll) && !excluded
}

// excludes reports whether a ! leaves the table out, and whether one without a wildcard does.
func (ps patterns) excludes(schema, table string) (excluded, exactly bool) {
	for _, p := range ps {
		if (p.exclude || p.add) && p.matches(schema, table) {
			excluded = p.exclude
			exactly = p.exclude && (exactly || !p.wild)
		}
	}
	return excluded, exactly
}

// excludesSchema reports whether a ! has all tables of a schema.
func (ps patterns) excludesSchema(schema string) bool {
	return slices.ContainsFunc(ps, func(p pattern) bool {
		return p.exclude && p.schema != nil && p.schema.MatchString(schema) && strings.TrimSpace(p.parts[1]) == "*"
	})
}

// covers reports whether p matches another pattern's own text, as * does that of tmp_*.
func (p pattern) covers(other pattern) bool {
	text := func(part string) string { return strings.ReplaceAll(strings.TrimSpace(part), `"`, "") }
	inSchema := p.schema == nil || other.schema == nil || p.schema.MatchString(text(other.parts[0]))
	return inSchema && p.table.MatchString(text(other.parts[len(other.parts)-1]))
}

// chooses reports whether the pattern is one of those that make a list start from no table.
func (p pattern) chooses() bool { return !p.exclude && !p.add }

// Narrow puts before a list of patterns what a standing one leaves out, and all of that one if the list chooses no tables.
func Narrow(standing, given []string) ([]string, error) {
	standing, standingErr := SplitPatterns(standing)
	given, err := SplitPatterns(given)
	if err := cmp.Or(standingErr, err); err != nil {
		return nil, err
	}
	parsed, _ := parsePatterns(slices.Concat(standing, given)) // SplitPatterns has
	replaces := slices.ContainsFunc(parsed[len(standing):], pattern.chooses)
	narrowed := []string{}
	for _, p := range parsed[:len(standing)] {
		// A + after a ! makes an exception from it.
		if !replaces || p.exclude || p.add && len(narrowed) > 0 {
			narrowed = append(narrowed, p.text)
		}
	}
	return append(narrowed, given...), nil
}
