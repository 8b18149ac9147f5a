package config

import (
	"fmt"
	"strings"
	"testing"
)

func TestTypes(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Setenv("TYPE", "DOUBLE")
	for text, want := range map[string]string{
		"{code: VARCHAR, price: 'DECIMAL(6,2)'}": "map[code:VARCHAR price:DECIMAL(6,2)]",
		"\n    a, b: decimal(6, 2)":              "map[a, b:decimal(6, 2)]",
		"{a: '${TYPE}', b: '${UNSET:-}'}":        "map[a:DOUBLE]",
		"":                                       "map[]",
		"{price: DECIMAL(6,2)}":                  "f:3: types must hold names, each with one value",
		"[price]":                                "f:3: types must hold names, each with one value",
		"{a: JSON, a: DOUBLE}":                   `f:3: the key "a" is already on line 3`,
	} {
		f, err := load(t, "table_settings:\n- match: t\n  types: "+text)
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprint(must(f.Top.TableSettings())[0].Types)
		}
		if !strings.HasPrefix(got, want) {
			t.Errorf("%q gives %s, want %s", text, got, want)
		}
	}
}
