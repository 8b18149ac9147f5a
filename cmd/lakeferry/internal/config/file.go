package config

import (
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/lakeferry/lakeferry/fault"
)

// DefaultName is the file that is read from the working directory.
const DefaultName = "lakeferry.yaml"

// These keys give the file its structure.
const (
	pipelinesKey = "pipelines"
	rulesKey     = "table_settings"
)

// File is a configuration whose structure and literal values have been checked. Variables and secrets are read only when
// a setting is asked for, so one that is missing stops only the commands and pipelines that need it.
type File struct {
	Path string
	// Top holds the settings at the top level. Without Pipelines it is the file's one pipeline.
	Top *Pipeline
	// Pipelines holds the entries of the key "pipelines" in their order. Each has what it inherits from Top.
	Pipelines []*Pipeline

	dir   string
	lines []string
}

// Pipeline is a set of settings.
type Pipeline struct {
	// Name is empty for File.Top.
	Name     string
	file     *File
	settings block
	rules    []block
}

// Load reads a file. An empty path gives one without settings.
func Load(path string) (*File, error) {
	f := &File{Path: path}
	f.Top = &Pipeline{file: f, settings: block{}}
	if path == "" {
		return f, nil
	}
	text, err := readText(path)
	if err != nil {
		name := "the configuration file"
		if ext := filepath.Ext(path); ext == ".yaml" || ext == ".yml" {
			name = path // Any other text may be a SOURCE that followed a bare --config.
		}
		return nil, fault.New(fault.Usage, fault.ConfigInvalid, "cannot read %s: %w", name, err).
			WithHint("check --config and LAKEFERRY_CONFIG; `lakeferry init` writes a new file")
	}
	if f.dir, err = filepath.Abs(filepath.Dir(path)); err != nil {
		return nil, err
	}
	root, err := f.parse(text)
	if err != nil || root == nil {
		return f, err
	}
	entries, err := f.entries(root, "the file")
	if err != nil {
		return nil, err
	}
	var pipelines *yaml.Node
	for _, e := range entries {
		switch {
		case e.name == pipelinesKey:
			pipelines = e.value
		case strings.HasPrefix(e.name, "x-"): // Such a key is a place for anchors.
		default:
			if err := f.Top.add(e); err != nil {
				return nil, err
			}
		}
	}
	if pipelines != nil {
		return f, f.readPipelines(pipelines)
	}
	return f, nil
}

// Names returns the names of the Pipelines.
func (f *File) Names() (names []string) {
	for _, p := range f.Pipelines {
		names = append(names, p.Name)
	}
	return names
}

var pipelineName = regexp.MustCompile(`^[a-z0-9_]{1,30}$`)

func (f *File) readPipelines(node *yaml.Node) error {
	const shape = "under " + pipelinesKey + ", write each pipeline's name as a key, and its settings indented below it"
	if node.Kind != yaml.MappingNode || len(node.Content) == 0 {
		return f.errorAt(node.Line, "%s must hold names with settings", pipelinesKey).WithHint(shape)
	}
	if name, ok := f.Top.settings["name"]; ok {
		return f.errorAt(name.line, "name cannot stand beside %s", pipelinesKey).WithHint(shape)
	}
	named, err := f.entries(node, pipelinesKey)
	if err != nil {
		return err
	}
	for _, n := range named {
		if !pipelineName.MatchString(n.name) {
			return f.errorAt(n.line, "a pipeline cannot have the name%s", mention(n.name)).
				WithHint("use up to 30 lower-case letters, digits and underscores")
		}
		if n.value.Kind != yaml.MappingNode && !isNull(n.value) {
			return f.errorAt(n.line, "the pipeline %s must hold keys with values", n.name).WithHint(shape)
		}
		entries, err := f.entries(n.value, "a pipeline")
		if err != nil {
			return err
		}
		p := &Pipeline{Name: n.name, file: f, settings: maps.Clone(f.Top.settings), rules: f.Top.rules}
		for _, e := range entries {
			if err := p.add(e); err != nil {
				return err
			}
		}
		f.Pipelines = append(f.Pipelines, p)
	}
	return nil
}

func (p *Pipeline) add(e entry) (err error) {
	f := p.file
	inner := p.Name != ""
	if underscored(e.name) == rulesKey {
		p.rules, err = f.readRules(e.value)
		return err
	}
	key, known := find(Keys(), e.name)
	switch flag, isFlag := find(new(Settings).table(), e.name); {
	case !known && isFlag:
		return f.errorAt(e.line, "%s cannot be set in the file", e.name).
			WithHint("give --%s on the command line of the one run that needs it", flag.Name)
	case inner && (key.Scope == Process || e.name == pipelinesKey):
		return f.errorAt(e.line, "%s cannot be set for one pipeline", e.name).WithHint("move it to the top level")
	case inner && key.Name == "name":
		return f.errorAt(e.line, "the pipeline has the name %s already", p.Name).WithHint("remove this line")
	case !known:
		if _, ok := find(TableKeys(), e.name); ok {
			return f.errorAt(e.line, "%s is a setting of a table", e.name).WithHint("put it into an entry of %s", rulesKey)
		}
		return f.unknownKey(e, Keys(), pipelinesKey, rulesKey)
	}
	return f.read(p.settings, key, e)
}

func (f *File) unknownKey(e entry, keys []Setting, others ...string) error {
	var valid []string
	for _, key := range keys {
		valid = append(valid, key.Key())
	}
	valid = append(valid, others...)
	err := f.errorAt(e.line, "unknown key%s", mention(e.name))
	if near := Nearest(e.name, valid); near != "" {
		return err.WithHint("did you mean %s?", near)
	}
	return err.WithHint("the keys here are %s", strings.Join(slices.Sorted(slices.Values(valid)), ", "))
}

// place names a line of the file, or the whole file for line 0.
func (f *File) place(line int) string {
	if line == 0 {
		return f.Path
	}
	return fmt.Sprintf("%s:%d", f.Path, line)
}

func (f *File) errorAt(line int, format string, args ...any) *fault.Error {
	return fault.New(fault.Usage, fault.ConfigInvalid, "%s: %s", f.place(line), fmt.Sprintf(format, args...))
}
