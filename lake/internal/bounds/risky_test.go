package bounds

import (
	"fmt"
	"testing"

	"github.com/lakeferry/lakeferry/internal/duck"
)

func TestRiskyIsEmptyForSafeTypes(t *testing.T) {
	if got := Risky([]Column{{"a", "BIGINT"}, {"b", "DECIMAL(10,2)[]"}, {"c", "TIMESTAMPTZ"}, {"d", "UUID"}}); got != "" {
		t.Errorf("got %s", got)
	}
}

func TestRisky(t *testing.T) {
	s := newLake(t)
	for _, c := range []struct {
		typ, value string
		want       bool
	}{
		{"VARCHAR", "NULL", false},
		{"VARCHAR", "''", false},
		{"VARCHAR", "'Dear {NAME}, it''s {1,2}'", false},
		{"VARCHAR", "repeat('long ', 1000)", false},
		{"VARCHAR", "repeat('длинный текст ', 100)", false},
		{"VARCHAR", "repeat('日', 85)", false},
		{"VARCHAR", "repeat('日', 86)", true},
		{"VARCHAR", "repeat(chr(127), 257)", true},
		{"VARCHAR", "'a' || chr(10) || '{AUTHOR}'", true},
		{"JSON", `'{"AUTHOR": {"a": [1]}}'`, false},
		{"JSON", `'{"a": "{AUTHOR}"}'`, true},
		{"VARCHAR[]", "NULL", false},
		{"VARCHAR[]", "['a', NULL]", false},
		{"VARCHAR[]", "[NULL, '{AUTHOR}']", true},
		{"JSON[]", `['"{AUTHOR}"']`, true},
		{"DOUBLE", "NULL", false},
		{"FLOAT[]", "[1]", true},
	} {
		// The second name is also that of the expression's own variable.
		for _, name := range []string{`odd "name" 100%s`, "e"} {
			got := s.answer(fmt.Sprintf("SELECT %s FROM (SELECT (%s)::%s AS %s)",
				Risky([]Column{{name, c.typ}}), c.value, c.typ, duck.Ident(name)))
			if got != fmt.Sprint(c.want) {
				t.Errorf("%s %s: got %s, want %t", c.typ, c.value, got, c.want)
			}
		}
	}
}
