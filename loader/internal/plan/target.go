package plan

import (
	"regexp"
	"slices"
	"strings"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/internal/term"
)

// targets maps source schemas to the lake schemas that the user wants for them.
type targets struct {
	named map[string]string
	// others is for every other schema, whose name takes the place of a *. If it is empty, they keep their names.
	others string
}

const targetName = `("(?:[^"]|"")+"|[^"=]+?)`

var targetEntry = regexp.MustCompile(`^\s*(?:` + targetName + `\s*=\s*)?` + targetName + `\s*$`)

// parseTargets reads entries such as public=shop and *=shop_*. Without a source, an entry is for all schemas.
func parseTargets(entries []string) (targets, error) {
	t := targets{named: map[string]string{}}
	for _, entry := range entries {
		invalid := func(why string) error {
			return fault.OfSetting(fault.ConfigInvalid, term.TargetSchemas, "%q %s", entry, why).
				WithHint("write SOURCE=LAKE, such as public=shop, or '*=shop_*' for every schema")
		}
		match := targetEntry.FindStringSubmatch(entry)
		if match == nil || strings.TrimSpace(match[2]) == "" {
			return t, invalid("is no mapping")
		}
		from := unquote(match[1])
		to := unquote(match[2])
		forAll := match[1] == "" || match[1] == "*"
		switch {
		case schemaNamespace()[duck.Fold(to)]:
			return t, invalid("names a schema that the lake keeps for itself")
		case forAll && t.others != "", !forAll && t.named[from] != "":
			return t, invalid("maps a schema for the second time")
		case forAll:
			t.others = to
		default:
			t.named[from] = to
		}
	}
	return t, nil
}

func unquote(name string) string {
	if strings.HasPrefix(name, `"`) {
		return strings.ReplaceAll(name[1:len(name)-1], `""`, `"`)
	}
	return name
}

// of returns the name that a schema should have in the lake.
func (t targets) of(schema string) string {
	switch {
	case t.named[schema] != "":
		return t.named[schema]
	case t.others != "":
		return strings.ReplaceAll(t.others, "*", schema)
	}
	return schema
}

// check takes a new entry for a schema without tables for a typing mistake.
func (t targets) check(previous targets, listed []source.Listed) error {
	for schema := range t.named {
		if previous.named[schema] == "" && !slices.ContainsFunc(listed, func(l source.Listed) bool { return l.Schema == schema }) {
			return fault.OfSetting(fault.PatternUnmatched, term.TargetSchemas,
				"maps %q, but the source has no table in such a schema", schema).
				WithHint("write the source's schema first, as in public=shop")
		}
	}
	return nil
}
