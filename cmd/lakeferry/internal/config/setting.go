package config

import (
	"slices"
	"strings"
)

// Scope says where a setting can be given, and what it belongs to.
type Scope int

// The scopes before OneRun are those of keys.
const (
	PerPipeline Scope = iota // It is a flag, a variable and a key, and pipelines can differ in it.
	Plan                     // It is also a list that the lake remembers, unless the file describes the pipeline.
	Lake                     // Its key describes the file's lake, and could do harm to another.
	Process                  // Its key stands at the top level of the file.
	OneRun                   // It is a flag and a variable, but no key.
	FlagOnly                 // It has neither a variable nor a key.
)

// Setting is one row of a table of settings.
type Setting struct {
	// Name is that of the flag, with dashes.
	Name string
	// For, if set, names the commands in which this row takes the place of the general one of the same name.
	For   string
	Scope Scope
	Field
	Default string
	// Secret keeps the value out of a file that init writes.
	Secret bool
	// Help may have one word in backquotes, which --help shows as the flag's value.
	Help string
}

// Key is the name as the file spells it.
func (s Setting) Key() string { return underscored(s.Name) }

// IsKey reports whether the setting is read from the file.
func (s Setting) IsKey() bool { return s.Scope < OneRun }

// Meaning is the help as plain text, with the default.
func (s Setting) Meaning() string {
	help := strings.ReplaceAll(s.Help, "`", "")
	if s.Default != "" {
		help += " (default " + s.Default + ")"
	}
	return help
}

// Bind returns the settings of some names as a command has them. Their Store writes to s.
func (s *Settings) Bind(command string, names []string) []Setting {
	rows := map[string]Setting{}
	for _, row := range s.table() {
		_, found := rows[row.Name]
		if row.For == "" && !found || slices.Contains(strings.Fields(row.For), command) {
			rows[row.Name] = row
		}
	}
	bound := make([]Setting, len(names))
	for i, name := range names {
		bound[i] = rows[name]
		if bound[i].Name == "" {
			panic("the table of settings has no row for --" + name + " of " + command)
		}
	}
	return bound
}

// Keys returns the keys of the file.
func Keys() []Setting {
	return slices.DeleteFunc(new(Settings).table(), func(s Setting) bool { return s.For != "" || !s.IsKey() })
}

func find(settings []Setting, key string) (Setting, bool) {
	i := slices.IndexFunc(settings, func(s Setting) bool { return s.Key() == underscored(key) })
	if i < 0 {
		return Setting{}, false
	}
	return settings[i], true
}

func underscored(name string) string { return strings.ReplaceAll(name, "-", "_") }
