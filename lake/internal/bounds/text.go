package bounds

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/parquet/schema"

	"github.com/lakeferry/lakeferry/internal/duck"
)

// keptBytes is about how much of a long text stays in a bound.
const keptBytes = 64

// boundText gives the bounds of the whole column to each chunk that has text but no bounds.
func boundText(ctx context.Context, q Querier, path string, column *schema.Column, chunks []chunk) error {
	unbounded := func(c chunk) bool { return c.hasValues && !c.bounded }
	if !slices.ContainsFunc(chunks, unbounded) {
		return nil
	}
	value := duck.Ident(column.ColumnPath()[0])
	if column.MaxRepetitionLevel() > 0 {
		value = "unnest(" + value + ")"
	}
	query := fmt.Sprintf("SELECT min(v), max(v) FROM (SELECT %s::VARCHAR FROM read_parquet(%s, hive_partitioning = false)) AS t(v)",
		value, duck.Glob(path))
	var least, greatest string
	if err := q.Each(ctx, query, []any{&least, &greatest}, func() {}); err != nil {
		return fmt.Errorf("read the extremes of column %q: %w", column.Path(), err)
	}
	for i, c := range chunks {
		if unbounded(c) {
			chunks[i].span = span{shortenDown(least), shortenUp(greatest)}
			chunks[i].bounded = true
		}
	}
	return nil
}

// shortenDown returns a short text that is not above s.
func shortenDown(s string) string {
	for i := range s {
		if i >= keptBytes {
			return s[:i]
		}
	}
	return s
}

// shortenUp returns a text that is not below s. It is short, unless s goes on with nothing but the last code point.
func shortenUp(s string) string {
	for i, r := range s {
		if i < keptBytes || r == utf8.MaxRune {
			continue
		}
		next := r + 1
		for !utf8.ValidRune(next) {
			next++ // surrogates
		}
		return s[:i] + string(next)
	}
	return s
}

// defuseText loosens the two bounds that will stand for the file in the catalog. The other chunks keep theirs.
func defuseText(chunks []chunk) {
	file, ok := hull(chunks, strings.Compare)
	if !ok {
		return
	}
	safe := span{safeMin(file), safeMax(file.max)}
	for i := range chunks {
		c := &chunks[i]
		if c.bounded && c.min == file.min {
			c.min = safe.min
		}
		if c.bounded && c.max == file.max {
			c.max = safe.max
		}
	}
}

// safeMin cuts the lower bound at the first place where some text within the span could have a placeholder.
// Substitution in a reader's constant lowers it, since every replacement sorts before "{", but it keeps what stands
// before the placeholder. Cutting on suspicion spares a scan of the column, and keeps all that the two bounds share
// and, as a rule, one character more. DuckLake discards a bound that holds a NUL, so that ends it too.
func safeMin(s span) string {
	shared := 0
	for shared < min(len(s.min), len(s.max)) && s.min[shared] == s.max[shared] {
		shared++
	}
	for i := range len(s.min) {
		rest := s.min[i:]
		if rest[0] == 0 || startsWithPlaceholder(rest) {
			return s.min[:i]
		}
		fits := func(word string) bool { return rest <= word && (i > shared || word <= s.max[i:]) }
		if slices.ContainsFunc(duck.Placeholders, fits) {
			return s.min[:i]
		}
	}
	return s.min
}

// safeMax ends the upper bound just above its first placeholder or NUL.
func safeMax(s string) string {
	for i := range len(s) {
		if s[i] == 0 || startsWithPlaceholder(s[i:]) {
			return s[:i] + string(rune(s[i]+1))
		}
	}
	return s
}

func startsWithPlaceholder(s string) bool {
	return slices.ContainsFunc(duck.Placeholders, func(word string) bool { return strings.HasPrefix(s, word) })
}
