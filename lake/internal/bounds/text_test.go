package bounds

import (
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/lakeferry/lakeferry/internal/duck"
)

func TestTextBoundsHoldAlsoAfterSubstitution(t *testing.T) {
	piece := rapid.SampledFrom([]string{
		"a", "b", "0", "{", "|", "}", "{A", "{Z", "\x00", "\x7f", "é", "{AUTHOR}", "{SNAPSHOT_ID}", "{DATA_PATH", "{DATA_PATH|",
		strings.Repeat("日", 18), strings.Repeat("\uD7FF", 22), strings.Repeat("\U0010FFFF", 17),
	})
	value := rapid.Map(rapid.SliceOfN(piece, 0, 5), func(pieces []string) string { return strings.Join(pieces, "") })
	substitute := strings.NewReplacer("{AUTHOR}", "NULL", "{SNAPSHOT_ID}", "7")
	rapid.Check(t, func(t *rapid.T) {
		values := rapid.SliceOfN(value, 1, 5).Draw(t, "values")
		exact := span{values[0], values[0]}
		for _, v := range values {
			exact = span{min(exact.min, v), max(exact.max, v)}
		}
		for _, written := range []span{exact, {shortenDown(exact.min), shortenUp(exact.max)}} {
			chunks := []chunk{{span: written, bounded: true}}
			defuseText(chunks)
			got := chunks[0].span
			for _, bound := range []string{got.min, got.max} {
				if duck.HasPlaceholder(bound) || strings.Contains(bound, "\x00") || !utf8.ValidString(bound) {
					t.Fatalf("%q cannot be recorded", bound)
				}
			}
			for _, v := range values {
				if got.min > substitute.Replace(v) || got.max < v {
					t.Fatalf("%q is outside %q", v, got)
				}
			}
		}
	})
}

func TestSafeMinCutsNoMoreThanItMust(t *testing.T) {
	for _, c := range []struct{ min, max, want string }{
		{"active", "active", "active"},
		{"alice", "zed", "a"},
		{"user_0123", "user_0999", "user_01"},
		{"apple", "日本", ""},
		{"中文", "日本", "中文"},
		{`{"a": 1}`, `{"z": 1}`, `{"a`},
		{"x{AUTHOR}1", "x{AUTHOR}2", "x"},
	} {
		if got := safeMin(span{c.min, c.max}); got != c.want {
			t.Errorf("%q to %q: got %q, want %q", c.min, c.max, got, c.want)
		}
	}
}
