package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v3"

	"github.com/lakeferry/lakeferry/cmd/lakeferry/internal/config"
	"github.com/lakeferry/lakeferry/loader"
)

// allCommands also holds those that are in a group, or have subcommands.
var allCommands = append([]*command{benchCommand, installCommand, schemaCommand}, commands...)

func TestAKeyHasOneKindInAllCommands(t *testing.T) {
	for _, c := range allCommands {
		for _, s := range c.settings() {
			matches := func(key config.Setting) bool {
				return key.Name == s.Name && key.Kind == s.Kind && key.Wants == s.Wants && key.Scope == s.Scope
			}
			if s.IsKey() && !slices.ContainsFunc(config.Keys(), matches) {
				t.Errorf("--%s of %s is unlike the key of that name: rename it, or give it the scope OneRun", s.Name, c.name())
			}
		}
	}
}

func TestEveryKeyIsRead(t *testing.T) {
	for _, key := range config.Keys() {
		if !slices.ContainsFunc(allCommands, func(c *command) bool { return reads(c, key) }) {
			t.Errorf("no command has %s among its flags", key.Name)
		}
	}
}

func TestDefaultsAreValues(t *testing.T) {
	for _, c := range allCommands {
		for _, s := range c.settings() {
			if _, ok := s.Parse(s.Default); s.Default != "" && !ok {
				t.Errorf("the default of --%s of %s is not %s", s.Name, c.name(), s.Wants)
			}
		}
	}
}

func TestDangerousFlagsAreNoKeys(t *testing.T) {
	for _, key := range config.Keys() {
		if slices.Contains([]string{"yes", "write", "repair", "force", "drop-data", "slot", "list", "dry-run", "at"}, key.Name) {
			t.Errorf("%s can be set in the file", key.Name)
		}
	}
}

func TestTheSelectionDoesNotLimitResync(t *testing.T) {
	t.Setenv("LAKEFERRY_TABLES", "orders")
	for command, want := range map[*command]bool{syncCommand: true, checkCommand: true, resyncCommand: false} {
		c := &call{command: command, values: values{}}
		err := c.readVariables()
		fromVariable := slices.Equal(c.settings.Loader.Tables, []string{"orders"})
		fromFile := reads(command, config.Setting{Name: "tables"})
		if err != nil || fromVariable != want || fromFile != want {
			t.Errorf("%s reads the variable: %v, and the key: %v; %v", command.name(), fromVariable, fromFile, err)
		}
	}
}

func TestAWorkerGivesEachPipelineItsOwnSettings(t *testing.T) {
	t.Setenv("LAKEFERRY_NAME", "stray")
	t.Setenv("LAKEFERRY_LOCK_TIMEOUT", "3s")
	path := filepath.Join(t.TempDir(), config.DefaultName)
	const text = `
lake: postgres://db/lake
data: s3://bucket/lake
workers: 2
lock_timeout: 1s
keep: 7d
pipelines:
  a: {source: postgres://db/a, refresh: log}
  b: {source: postgres://db/b, workers: 5}`
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	file, err := config.Load(path)
	if err != nil {
		t.Fatal(err)
	}
	for i, want := range []string{"a postgres://db/a 2 3s [log] 168h0m0s 1h0m0s", "b postgres://db/b 5 3s [] 168h0m0s 1h0m0s"} {
		p, err := workerPipeline(&call{file: file}, file.Pipelines[i])
		if err != nil {
			t.Fatal(err)
		}
		s := p.Sync
		got := fmt.Sprint(s.Name, " ", s.Source, " ", s.Workers, s.LockTimeout, s.Refresh, p.Maintain.Keep, p.Maintain.Grace)
		// A nil list would keep what the lake remembers.
		if got != want || s.Refresh == nil || s.Tables == nil || s.TableSettings == nil || s.History == nil {
			t.Errorf("got %q, want %q, in %+v", got, want, s)
		}
	}
}

func TestSchemaAgreesWithTheReader(t *testing.T) {
	text, err := config.Schema()
	if err != nil {
		t.Fatal(err)
	}
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	compiler := jsonschema.NewCompiler()
	if err := compiler.AddResource("schema.json", document); err != nil {
		t.Fatal(err)
	}
	schema := compiler.MustCompile("schema.json")

	files := map[string]bool{
		"workers: ${N}\nmemory: 512 MiB\ninterval: 5 min\nunfit: null\nfollow: true\ntables: a,b\nx-any: 1": true,
		"pipelines: {a: {workers: 2}, b: }": true,
		"wokers: 2":                         false, "workers: two": false, "memory: lots": false, "interval: 5": false, "unfit: drop": false, "repair: true": false,
		"pipelines: {A: {}}": false, "pipelines: {a: {json: true}}": false, "pipelines: {a: {name: b}}": false,
		"table_settings: [{mode: append}]": false, "table_settings: [{match: a, mode: fast}]": false,
	}
	manual, err := os.ReadFile("../../docs/configuration.md")
	examples := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllSubmatch(manual, -1)
	if len(examples) == 0 {
		t.Fatalf("the manual has no example: %v", err)
	}
	for _, example := range examples {
		files[string(example[1])] = true
	}
	path := filepath.Join(t.TempDir(), config.DefaultName)
	for file, valid := range files {
		var value any
		if err := yaml.Unmarshal([]byte(file), &value); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(file), 0o600); err != nil {
			t.Fatal(err)
		}
		_, readErr := config.Load(path)
		if schemaErr := schema.Validate(value); (readErr == nil) != valid || (schemaErr == nil) != valid {
			t.Errorf("%s\nvalid: %v; the reader says %v, and the schema %v", file, valid, readErr, schemaErr)
		}
	}
}

func TestEveryConfigFieldHasAFlag(t *testing.T) {
	fields := map[string]bool{"source": true, "lake": true, "logger": true, "progress": true, "observe": true, "s3": true, "targetschemas": true}
	fields["tablesettings"] = true // only the file has them
	fields["copier"] = true        // --temporal gives it
	for _, s := range syncCommand.settings() {
		fields[strings.ReplaceAll(s.Name, "-", "")] = true
	}
	for field := range reflect.TypeFor[loader.Config]().Fields() {
		if field.IsExported() && !fields[strings.ToLower(field.Name)] {
			t.Errorf("sync has no flag for Config.%s", field.Name)
		}
	}
}
