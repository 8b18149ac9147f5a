package pattern

import (
	"slices"
	"strings"
	"testing"
)

func TestPatternSpellings(t *testing.T) {
	tables := []string{"orders", "Orders", "tmp_1", "tmp_keep", "café", "a,b"}
	for typed, want := range map[string]string{
		"ORDERS":                      "orders",
		` public . Orders `:           "orders Orders",
		`"Orders", "public"."a,b"`:    "Orders a,b",
		"orders\r\ntmp_?\r\n":         "orders tmp_1",
		"cafe\u0301":                  "café",
		"\"cafe\u0301\"":              "",
		"!tmp_1, tmp_*":               "tmp_keep",
		"!tmp_*, tmp_keep":            "",
		"!tmp_*, !?rders, +tmp_keep":  "tmp_keep café a,b",
		"orders, +tmp_*, !tmp_1":      "orders tmp_keep",
		"+orders, !*, +tmp_1, !tmp_*": "",
	} {
		patterns, err := Split([]string{typed})
		if err != nil {
			t.Fatal(err)
		}
		matches, _ := Matcher(patterns)
		got := slices.DeleteFunc(slices.Clone(tables), func(table string) bool { return !matches("public", table) })
		if strings.Join(got, " ") != want {
			t.Errorf("%q gives %q, want %q", typed, got, want)
		}
	}
}
