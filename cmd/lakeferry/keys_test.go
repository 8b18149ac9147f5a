package main

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"

	"github.com/lakeferry/lakeferry/cmd/lakeferry/internal/config"
)

func TestAKeyHasOneKindInAllCommands(t *testing.T) {
	keys, _ := fileKeys()
	walk(newCommands(&console{}), func(cmd *cobra.Command) {
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			for _, key := range keys {
				if key.Name == flag.Name && fromFile(cmd, flag) && (key.Kind != kindOf(flag) || key.Wants != wants(flag)) {
					t.Errorf("--%s of %s is unlike that of another command: rename it, or mark it with oneOff", flag.Name, cmd.Name())
				}
			}
		})
	})
}

func TestDangerousFlagsAreNoKeys(t *testing.T) {
	keys, _ := fileKeys()
	for _, key := range keys {
		if slices.Contains([]string{"yes", "write", "repair", "force", "drop-data", "slot", "list", "dry-run", "at"}, key.Name) {
			t.Errorf("%s can be set in the file", key.Name)
		}
	}
}

func TestTheSelectionDoesNotLimitResync(t *testing.T) {
	t.Setenv("LAKEFERRY_TABLES", "orders")
	for name, want := range map[string]bool{"sync": true, "check": true, "resync": false} {
		cmd, _, _ := newCommands(&console{}).Find([]string{name})
		flag := cmd.Flags().Lookup("tables")
		if err := applyEnvironment(cmd); err != nil || flag.Changed != want || fromFile(cmd, flag) != want {
			t.Errorf("%s reads the variable: %v, and the key: %v; %v", name, flag.Changed, fromFile(cmd, flag), err)
		}
	}
}

func TestSchemaAgreesWithTheReader(t *testing.T) {
	keys, refused := fileKeys()
	text, err := config.Schema(keys)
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
		_, readErr := config.Load(path, keys, refused)
		if schemaErr := schema.Validate(value); (readErr == nil) != valid || (schemaErr == nil) != valid {
			t.Errorf("%s\nvalid: %v; the reader says %v, and the schema %v", file, valid, readErr, schemaErr)
		}
	}
}

func TestDurationSpellings(t *testing.T) {
	const day = 24 * time.Hour
	for text, want := range map[string]time.Duration{
		"30s": 30 * time.Second, "1h30m": 90 * time.Minute, "1 hour 30 min": 90 * time.Minute, "1.5H": 90 * time.Minute, "250ms": 250 * time.Millisecond,
		"7d": 7 * day, "2 Weeks": 14 * day, "1d12h": 36 * time.Hour, "-1s": -time.Second, "5 MIN": 5 * time.Minute,
		"30": 0, "1M": 0, "1 month": 0, "": 0, "d": 0, "1,5h": 0, "99999999999d": 0,
	} {
		if got, err := time.ParseDuration(respellDuration(text)); got != want || (err != nil) != (want == 0) {
			t.Errorf("%q gives %v, %v; want %v", text, got, err, want)
		}
	}
}
