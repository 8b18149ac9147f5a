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

// Texts returns the texts of some values.
func Texts(values []Value) []string {
	texts := make([]string, len(values))
	for i, value := range values {
		texts[i] = value.Text
	}
	return texts
}

// block holds the settings of one mapping of the file, by Setting.Name.
type block map[string]written

// written is a setting as it stands in the file.
type written struct {
	key   Setting
	line  int
	items []item
}

// item is a text as it stands in the file.
type item struct {
	text string
	line int
	// name is the key of an item of a Mapping.
	name string
}

// read adds a setting. One without a value has no items, and so takes back what a pipeline has inherited.
func (f *File) read(b block, key Setting, e entry) error {
	if key.Kind == Mapping {
		return f.readMapping(b, key, e)
	}
	nodes := []*yaml.Node{e.value}
	if key.IsList() && e.value.Kind == yaml.SequenceNode {
		nodes = e.value.Content
	}
	read := written{key: key, line: e.line}
	for _, node := range nodes {
		node = resolved(node)
		if node.Kind != yaml.ScalarNode {
			return f.shapeError(key, e.line)
		}
		// The word null is one of the words of --unfit, and may be a table's name.
		if isNull(node) && !slices.Contains(key.Words, strings.ToLower(node.Value)) && (node == e.value || node.Value == "") {
			continue
		}
		it, err := f.readItem(key, node)
		if err != nil {
			return err
		}
		read.items = append(read.items, it)
	}
	b[key.Name] = read
	return nil
}

func (f *File) readMapping(b block, key Setting, e entry) error {
	if e.value.Kind != yaml.MappingNode && !isNull(e.value) {
		return f.shapeError(key, e.line)
	}
	entries, err := f.entries(e.value, key.Key())
	if err != nil {
		return err
	}
	read := written{key: key, line: e.line}
	for _, named := range entries {
		// Between braces, YAML takes what follows a comma in a value for another name without a value.
		if named.value.Kind != yaml.ScalarNode || isNull(named.value) {
			return f.shapeError(key, named.line)
		}
		it, err := f.readItem(key, named.value)
		if err != nil {
			return err
		}
		it.name = named.name
		read.items = append(read.items, it)
	}
	b[key.Name] = read
	return nil
}

// readItem checks a scalar as far as it can without reading variables.
func (f *File) readItem(key Setting, node *yaml.Node) (item, error) {
	text, err := f.scalar(node)
	if err != nil {
		return item{}, err
	}
	it := item{text: text, line: node.Line}
	err = f.checkReferences(key, it)
	if err == nil && !strings.Contains(text, "${") {
		_, err = f.values(key, it)
	}
	return it, err
}

func (f *File) shapeError(key Setting, line int) error {
	switch key.Kind {
	case Patterns:
		return f.errorAt(line, "%s must be a list of patterns", key.Key()).
			WithHint("write it like ['public.*', '!tmp_*']; settings for single tables go under %s", rulesKey)
	case List:
		return f.errorAt(line, "%s must be a list of texts", key.Key()).WithHint("%s", key.Meaning())
	case Mapping:
		return f.errorAt(line, "%s must hold names, each with one value", key.Key()).
			WithHint("write it like %s, with quotes around a value that has a comma", key.Wants)
	case Connection:
		return f.errorAt(line, "%s must be a single value", key.Key()).WithHint("write it as postgres://USER@HOST:5432/DATABASE")
	}
	return f.errorAt(line, "%s must be a single value", key.Key()).WithHint("%s", quoteHint)
}

// values expands and checks an item. An empty one gives no value, and one with patterns gives one for each.
func (f *File) values(key Setting, it item) ([]Value, error) {
	text, err := f.expand(key, it)
	if err != nil || text == "" {
		return nil, err
	}
	texts := []string{text}
	switch key.Kind {
	case Path, Folder:
		texts[0] = f.path(text)
	case Location:
		texts[0] = Locate(text, f.path)
	case Patterns:
		if texts, err = pattern.Split(texts); err != nil {
			return nil, f.errorAt(it.line, "%s holds something that is not a table pattern", key.Key()).
				WithHint(`write schema.table or table, with * and ? as wildcards, ! to exclude, and "quotes" around odd names`)
		}
	}
	if _, ok := key.Parse(text); !ok {
		err := f.errorAt(it.line, "%s must be %s", key.Key(), key.Wants)
		words := key.Words
		if key.Kind == Bool {
			words = []string{"true", "false", "yes", "no", "on", "off"}
		}
		if near := Nearest(text, words); near != "" {
			return nil, err.WithHint("did you mean %s?", near)
		}
		return nil, err.WithHint("%s: %s", key.Key(), key.Meaning())
	}
	values := make([]Value, len(texts))
	for i, text := range texts {
		values[i] = Value{text, f.place(it.line), key.Key()}
	}
	return values, nil
}

func (f *File) get(b block, name string) ([]Value, error) {
	var all []Value
	for _, it := range b[name].items {
		values, err := f.values(b[name].key, it)
		if err != nil {
			return nil, err
		}
		if b[name].key.Kind == Mapping && len(values) > 0 {
			all = append(all, Value{Text: it.name})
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
	values, err := p.file.get(p.settings, name)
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
