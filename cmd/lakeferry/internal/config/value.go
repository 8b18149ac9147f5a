package config

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/lakeferry/lakeferry/internal/pattern"
)

// Value is one value of a setting, or one element of a list.
type Value struct {
	Text string
	// Place is the file and the line that it comes from, and Key the key there.
	Place, Key string
}

// settings is indexed by Key.Name.
type settings map[string]setting

type setting struct {
	key   Key
	line  int
	items []item
}

// item is a text as it stands in the file.
type item struct {
	text string
	line int
}

// read adds a setting. One without a value has no items, and so takes back what a pipeline has inherited.
func (s settings) read(f *File, key Key, e entry) error {
	nodes := []*yaml.Node{e.value}
	if key.isList() && e.value.Kind == yaml.SequenceNode {
		nodes = e.value.Content
	}
	read := setting{key: key, line: e.line}
	for _, node := range nodes {
		if node = resolved(node); node.Kind != yaml.ScalarNode {
			return f.shapeError(key, e.line)
		}
		// null is one of the words of --unfit, and may be a table's name.
		if isNull(node) && !slices.Contains(key.Words, strings.ToLower(node.Value)) && (node == e.value || node.Value == "") {
			continue
		}
		text, err := f.scalar(node)
		if err != nil {
			return err
		}
		it := item{text, node.Line}
		if err := f.checkReferences(key, it); err != nil {
			return err
		}
		if !strings.Contains(text, "${") {
			if _, err := f.values(key, it); err != nil {
				return err
			}
		}
		read.items = append(read.items, it)
	}
	s[key.Name] = read
	return nil
}

func (f *File) shapeError(key Key, line int) error {
	switch key.Kind {
	case Patterns:
		return f.errorAt(line, "%s must be a list of patterns", key.Spelling()).
			WithHint("write it like ['public.*', '!tmp_*']; settings for single tables go under %s", rulesKey)
	case List:
		return f.errorAt(line, "%s must be a list of texts", key.Spelling()).WithHint("%s", key.Help)
	case Connection:
		return f.errorAt(line, "%s must be a single value", key.Spelling()).WithHint("write it as postgres://USER@HOST:5432/DATABASE")
	}
	return f.errorAt(line, "%s must be a single value", key.Spelling()).WithHint("%s", quoteHint)
}

// values expands and checks an item. An empty one gives no value, and one with patterns gives one for each.
func (f *File) values(key Key, it item) ([]Value, error) {
	text, err := f.expand(key, it)
	if err != nil || text == "" {
		return nil, err
	}
	texts := []string{text}
	switch key.Kind {
	case Path:
		texts[0] = f.path(text)
	case Location:
		texts[0] = Locate(text, f.path)
	case Patterns:
		if texts, err = pattern.Split(texts); err != nil {
			return nil, f.errorAt(it.line, "%s holds something that is not a table pattern", key.Spelling()).
				WithHint(`write schema.table or table, with * and ? as wildcards, ! to exclude, and "quotes" around odd names`)
		}
	}
	if key.Accepts != nil && !key.Accepts(text) {
		err := f.errorAt(it.line, "%s must be %s", key.Spelling(), key.Wants)
		if near := Nearest(text, key.Words); near != "" {
			return nil, err.WithHint("did you mean %s?", near)
		}
		return nil, err.WithHint("%s: %s", key.Spelling(), key.Help)
	}
	values := make([]Value, len(texts))
	for i, text := range texts {
		values[i] = Value{text, f.place(it.line), key.Spelling()}
	}
	return values, nil
}

func (s settings) get(f *File, name string) ([]Value, error) {
	var all []Value
	for _, it := range s[name].items {
		values, err := f.values(s[name].key, it)
		if err != nil {
			return nil, err
		}
		all = append(all, values...)
	}
	return all, nil
}

// Get returns the values of the setting for a flag: none if it is not set, and more than one only for a list.
// The lists of patterns include what the settings of tables add to them.
func (p *Pipeline) Get(name string) ([]Value, error) {
	if name == "name" && p.Name != "" {
		return []Value{{Text: p.Name}}, nil
	}
	values, err := p.settings.get(p.file, name)
	if err != nil {
		return nil, err
	}
	return p.applyRules(name, values)
}

// Has reports whether the file has the key for a flag, with or without a value.
func (p *Pipeline) Has(name string) bool {
	_, ok := p.settings[name]
	return ok
}

// HasTableSettings reports whether there are settings for single tables.
func (p *Pipeline) HasTableSettings() bool { return p.rules != nil }

// Shares reports whether two pipelines have a setting in the same words.
func (p *Pipeline) Shares(other *Pipeline, name string) bool {
	return slices.EqualFunc(p.settings[name].items, other.settings[name].items, func(a, b item) bool { return a.text == b.text })
}
