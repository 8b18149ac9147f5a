package plan

import (
	"regexp"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/lakeferry/lakeferry/internal/duck"
)

func TestOnlyNamesThatTheLakeCannotHoldChange(t *testing.T) {
	want := map[string]string{
		"orders": "orders", "Orders": "Orders_[0-9a-f]{6}", "Alone": "Alone", `a "b".c`: `a "b"\.c`, "É": "É", "é": "é", "{plain}": `\{plain\}`,
		"{DATA_PATH}": "_DATA_PATH__[0-9a-f]{6}", "_ducklake_internal_x": "ducklake_internal_x_[0-9a-f]{6}", "_lakeferry": "_lakeferry_[0-9a-f]{6}",
		"_lakeferry_partial_x": "lakeferry_partial_x_[0-9a-f]{6}",
	}
	var names []string
	for name := range want {
		names = append(names, name)
	}
	assigned := schemaNamespace().assign(names)
	for name, pattern := range want {
		if !regexp.MustCompile("^" + pattern + "$").MatchString(assigned[name]) {
			t.Errorf("%s is called %s, want %s", name, assigned[name], pattern)
		}
	}
}

func TestNoTwoNamesBecomeOne(t *testing.T) {
	name := rapid.StringMatching(`(a|A|_|\{|\}|\{AUTHOR\}|_ducklake_internal|_559aea){1,3}`)
	rapid.Check(t, func(t *rapid.T) {
		names := rapid.SliceOfDistinct(name, rapid.ID).Draw(t, "names")
		space, later := namespace{}, rapid.IntRange(0, len(names)).Draw(t, "later")
		seen := map[string]string{}
		for _, group := range [][]string{names[:later], names[later:]} {
			for name, lakeName := range space.assign(slices.Clone(group)) {
				folded := duck.Fold(lakeName)
				if other, taken := seen[folded]; taken || duck.HasPlaceholder(lakeName) || reserved(folded) {
					t.Fatalf("%s is called %s, which the lake cannot hold or %q has", name, lakeName, other)
				}
				seen[folded] = name
			}
		}
		if len(seen) != len(names) {
			t.Fatalf("%d of %d names were assigned", len(seen), len(names))
		}
	})
}
