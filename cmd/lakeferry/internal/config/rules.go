package config

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// ruleKeys holds the keys of an entry of table_settings. For each key, the last entry that matches a table decides.
var ruleKeys = append([]Key{
	{Name: "match", Kind: Patterns, Help: "patterns of the tables that this entry is for"},
	choiceKey("mode", Choice, "how the tables are kept up to date; stream falls back to refresh for a table without a replica identity", "stream", "refresh", "append"),
	choiceKey("exclude", Bool, "true leaves the tables out; false takes them in, even if tables does not", boolWords...),
}, shapeKeys...)

// TableKeys returns the keys of an entry of table_settings.
func TableKeys() []Key { return slices.Clone(ruleKeys) }

func choiceKey(name string, kind Kind, help string, words ...string) Key {
	key := Key{Name: name, Kind: kind, Help: help, Words: words, Wants: strings.Join(words, " or ")}
	if kind == Bool {
		key.Wants = "true or false"
	}
	key.Accepts = func(text string) bool { return slices.Contains(words, strings.ToLower(text)) }
	return key
}

func (f *File) readRules(node *yaml.Node) ([]settings, error) {
	const shape = "write each entry like `- {match: public.events, mode: append}`"
	if node.Kind != yaml.SequenceNode && !isNull(node) {
		return nil, f.errorAt(node.Line, "%s must be a list", rulesKey).WithHint(shape)
	}
	rules := []settings{}
	for _, element := range node.Content {
		if resolved(element).Kind != yaml.MappingNode {
			return nil, f.errorAt(element.Line, "an entry of %s must hold keys with values", rulesKey).WithHint(shape)
		}
		entries, err := f.entries(element, rulesKey)
		if err != nil {
			return nil, err
		}
		rule := settings{}
		for _, e := range entries {
			key, known := findKey(ruleKeys, e.name)
			if !known {
				return nil, f.unknownKey(e, spellings(ruleKeys))
			}
			if err := rule.read(f, key, e); err != nil {
				return nil, err
			}
		}
		if len(rule["match"].items) == 0 || len(rule) < 2 {
			return nil, f.errorAt(element.Line, "an entry of %s needs match and a setting", rulesKey).WithHint(shape)
		}
		rules = append(rules, rule)
	}
	return rules, nil
}

// applyRules appends to the list of --tables, --refresh or --append what the settings of tables mean for it.
func (p *Pipeline) applyRules(name string, list []Value) ([]Value, error) {
	decides := map[string]string{"tables": "exclude", "refresh": "mode", "append": "mode"}[name]
	if decides == "" {
		return list, nil
	}
	for _, rule := range p.rules {
		decision, err := rule.get(p.file, decides)
		if err != nil {
			return nil, err
		}
		if len(decision) == 0 {
			continue
		}
		matches, err := rule.get(p.file, "match")
		if err != nil {
			return nil, err
		}
		for _, match := range matches {
			if strings.ContainsAny(match.Text[:1], "!+") {
				return nil, p.file.errorAt(rule["match"].line, "a pattern of match cannot start with %s", match.Text[:1]).
					WithHint("make the exception in an entry further down, which wins over this one")
			}
			switch word := strings.ToLower(decision[0].Text); {
			case word == name && len(list) == 0:
			case word == name || word == "false" || word == "no" || word == "off":
				match.Text = "+" + match.Text
			case name == "tables" || len(list) > 0:
				match.Text = "!" + match.Text
			default:
				continue // an exclusion alone would give all other tables this mode
			}
			list = append(list, match)
		}
	}
	return list, nil
}
