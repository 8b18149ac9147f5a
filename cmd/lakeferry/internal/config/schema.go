package config

import "encoding/json"

// schema is the part of JSON Schema (draft 7, which editors know best) that the file needs.
type schema struct {
	Dialect     string             `json:"$schema,omitempty"`
	Title       string             `json:"title,omitempty"`
	Ref         string             `json:"$ref,omitempty"`
	Description string             `json:"description,omitempty"`
	Type        []string           `json:"type,omitempty"`
	Enum        []string           `json:"enum,omitempty"`
	Pattern     string             `json:"pattern,omitempty"`
	AnyOf       []schema           `json:"anyOf,omitempty"`
	Items       *schema            `json:"items,omitempty"`
	Required    []string           `json:"required,omitempty"`
	Properties  map[string]schema  `json:"properties,omitempty"`
	ByPattern   map[string]schema  `json:"patternProperties,omitempty"`
	Others      *bool              `json:"additionalProperties,omitempty"`
	Definitions map[string]*schema `json:"definitions,omitempty"`
}

// Schema returns the JSON Schema of the file. It describes the usual spellings; Load takes a few more.
func Schema() ([]byte, error) {
	definitions := map[string]*schema{}
	object := func(types ...string) schema {
		return schema{Type: types, Properties: map[string]schema{}, Others: new(false)}
	}
	rule := object("object")
	pipeline := object("object", "null")
	file := object("object", "null")
	define := func(name string, s schema, inPipeline bool) {
		definitions[name] = &s
		file.Properties[name] = schema{Ref: "#/definitions/" + name}
		if inPipeline {
			pipeline.Properties[name] = file.Properties[name]
		}
	}
	for _, key := range TableKeys() {
		rule.Properties[key.Key()] = key.schema()
	}
	rule.Required = []string{"match"}
	define(rulesKey, schema{
		Description: "settings for the tables that match a pattern; a later entry wins over an earlier one",
		Type:        []string{"array", "null"}, Items: &rule,
	}, true)
	for _, key := range Keys() {
		define(key.Key(), key.schema(), key.Scope != Process && key.Name != "name")
	}
	file.Properties[pipelinesKey] = schema{
		Description: "several pipelines by name; each inherits the keys of the top level",
		Type:        []string{"object"}, ByPattern: map[string]schema{pipelineName.String(): pipeline}, Others: new(false),
	}
	file.ByPattern = map[string]schema{"^x-": {Description: "ignored: a place for YAML anchors"}}
	file.Dialect = "http://json-schema.org/draft-07/schema#"
	file.Title = DefaultName
	file.Definitions = definitions
	text, err := json.MarshalIndent(file, "", "  ")
	return append(text, '\n'), err
}

func (k Setting) schema() schema {
	text := []string{"string"}
	var value schema
	switch k.Kind {
	case Bool:
		value.Type = []string{"boolean"}
	case Integer:
		value.Type = []string{"integer"}
	case Duration:
		value = schema{Type: text, Pattern: `^-?([0-9.]+ *[A-Za-zµ]+ *)+$`}
	case Size:
		value = schema{Type: []string{"string", "integer"}, Pattern: `^[0-9.]+ *([KkMmGgTt]i?)?[Bb]?$`}
	case Choice:
		value.Enum = k.Words
	case List, Patterns:
		return schema{Description: k.Meaning(), Type: []string{"array", "string", "null"}, Items: &schema{Type: text}}
	case Mapping:
		return schema{Description: k.Meaning(), Type: []string{"object", "null"}, ByPattern: map[string]schema{"^": {Type: text}}}
	default:
		return schema{Description: k.Meaning(), Type: []string{"string", "null"}}
	}
	return schema{Description: k.Meaning(), AnyOf: []schema{value, {Type: []string{"string", "null"}, Pattern: `\$\{`}}}
}
