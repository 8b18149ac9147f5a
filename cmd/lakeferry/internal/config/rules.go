package config

import (
	"strings"

	"go.yaml.in/yaml/v3"
)

func (f *File) readRules(node *yaml.Node) ([]block, error) {
	const shape = "write each entry like `- {match: public.events, mode: append}`"
	if node.Kind != yaml.SequenceNode && !isNull(node) {
		return nil, f.errorAt(node.Line, "%s must be a list", rulesKey).WithHint(shape)
	}
	rules := []block{}
	for _, element := range node.Content {
		if resolved(element).Kind != yaml.MappingNode {
			return nil, f.errorAt(element.Line, "an entry of %s must hold keys with values", rulesKey).WithHint(shape)
		}
		entries, err := f.entries(element, rulesKey)
		if err != nil {
			return nil, err
		}
		rule := block{}
		for _, e := range entries {
			key, known := find(TableKeys(), e.name)
			if !known {
				return nil, f.unknownKey(e, TableKeys())
			}
			if err := f.read(rule, key, e); err != nil {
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
		decision, err := p.file.get(rule, decides)
		if err != nil {
			return nil, err
		}
		if len(decision) == 0 {
			continue
		}
		matches, err := p.file.get(rule, "match")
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
			case word == name || name == "tables" && !IsTrue(word):
				match.Text = "+" + match.Text
			case name == "tables" || len(list) > 0:
				match.Text = "!" + match.Text
			default:
				continue // An exclusion alone would give all other tables this mode.
			}
			list = append(list, match)
		}
	}
	return list, nil
}
