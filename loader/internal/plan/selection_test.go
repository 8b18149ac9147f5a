package plan

import (
	"errors"
	"strings"
	"testing"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/pattern"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

func choose(patterns string, previous ...string) string {
	listed := []source.Listed{
		{Schema: "public", Name: "orders", Kind: source.Partitioned}, {Schema: "public", Name: "orders_1", Kind: source.Plain, Parent: 1},
		{Schema: "public", Name: "tmp_1", Kind: source.Plain}, {Schema: "public", Name: "totals", Kind: source.View},
		{Schema: "old", Name: "orders", Kind: source.Plain}, {Schema: "old", Name: `A.b,"*`, Kind: source.Plain},
		{Schema: "old", Name: "Users", Kind: source.Plain},
	}
	var selector *Selector
	texts, err := pattern.Split([]string{patterns})
	if err == nil {
		selector, err = NewSelector(state.Selection{Tables: texts}, state.Selection{Tables: previous})
	}
	if err == nil {
		listed, err = selector.Choose(listed)
	}
	if failure, ok := errors.AsType[*fault.Error](err); ok {
		return string(failure.Code) + ": " + failure.Hint
	}
	var names []string
	for _, l := range listed {
		names = append(names, l.Schema+"."+l.Name)
	}
	return strings.Join(names, " ") + "."
}

func TestPatterns(t *testing.T) {
	for patterns, want := range map[string]string{
		"":                        `public.orders public.tmp_1 old.orders old.A.b,"* old.Users.`,
		"orders":                  "public.orders old.orders.",
		"PUBLIC.Orders":           "public.orders.",
		"public.*, !public.tmp_*": "public.orders.",
		"!old.*,!nothing":         "public.orders public.tmp_1.",
		"tmp_?,old.Users":         "public.tmp_1 old.Users.",
		`old."A.b,""*"`:           `old.A.b,"*.`,
		"public.*,public.totals":  "public.orders public.tmp_1 public.totals.",
		`"*"`:                     "pattern_unmatched: check the spelling",
		"users":                   `pattern_unmatched: did you mean old."Users"?`,
		"orders_1":                "pattern_unmatched: public.orders_1 is a partition",
		"tot*":                    "pattern_unmatched: to mirror public.totals, name it",
		"a.b.c":                   "pattern_invalid",
		`"open`:                   "pattern_invalid",
		"public.":                 "pattern_invalid",
		"!":                       "pattern_invalid",
	} {
		if got := choose(patterns); !strings.HasPrefix(got, want) {
			t.Errorf("%s: got %s, want %s", patterns, got, want)
		}
	}
	if got := choose("tmp_1,dropped", "dropped"); got != "public.tmp_1." {
		t.Errorf("a pattern whose table was dropped: got %s", got)
	}
}
