package config

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/pattern"
	"github.com/lakeferry/lakeferry/loader"
)

var shownKeys = []string{"source", "lake", "name", "extension-dir", "tables", "refresh", "append", "json", "unfit", "workers"}

// load reads text as the file f in the working directory.
func load(t *testing.T, text string) (*File, error) {
	t.Helper()
	if err := os.WriteFile("f", []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return Load("f")
}

// settingsOf returns what a file gives its last pipeline, as key=value|value words.
func settingsOf(t *testing.T, text string) (string, error) {
	t.Helper()
	f, err := load(t, text)
	if err != nil {
		return "", err
	}
	p := f.Top
	if n := len(f.Pipelines); n > 0 {
		p = f.Pipelines[n-1]
	}
	var words []string
	for _, key := range shownKeys {
		values, err := p.Get(key)
		if err != nil {
			return "", err
		}
		if len(values) > 0 {
			words = append(words, key+"="+strings.Join(Texts(values), "|"))
		}
	}
	return strings.ReplaceAll(strings.Join(words, " "), f.dir, "DIR"), nil
}

func TestValues(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Setenv("HOME", "/home/me")
	t.Setenv("N", "4")
	t.Setenv("TRICK", "${N}\nworkers: 9")
	for text, want := range map[string]string{
		"":                                    "",
		"---\n# nothing\n":                    "",
		"workers:\ntables:\n":                 "",
		"workers: 2\n\t\n\t# tabs\n---\n":     "workers=2",
		"unfit: null\nname: null":             "unfit=null",
		"tables: [null, a]":                   "tables=null|a",
		"tables: a, !b":                       "tables=a|!b",
		"tables:\n- a\n- !b.*\n-\n":           "tables=a|!b.*",
		"tables: |\n  a\n  \"b,c\"\n":         `tables=a|"b,c"`,
		"lake: lake/\nextension-dir: ~/x":     "lake=DIR/lake extension-dir=/home/me/x",
		"lake: ducklake:sqlite:../a b.db":     "lake=ducklake:sqlite:" + filepath.Join(filepath.Dir(must(os.Getwd())), "a b.db"),
		"lake: duckdb:~/c":                    "lake=duckdb:/home/me/c",
		"lake: ducklake:postgres:dbname=x":    "lake=ducklake:postgres:dbname=x",
		"lake: postgres://db/x":               "lake=postgres://db/x",
		"lake: '“x”'\nname: it’s":             "lake=DIR/“x” name=it’s",
		"tables: [a,\u00a0b\u00a0]":           "tables=a|b",
		"lake: host=db":                       "lake=host=db",
		"workers: ${N}":                       "workers=4",
		"workers: ${UNSET:-2}\nname: ${NO:-}": "workers=2",
		"name: $${N}a$$b${N:-1}":              "name=${N}a$$b4",
		"name: ${TRICK}":                      "name=${N}\nworkers: 9",
		"workers: 1\ntables: a\npipelines:\n  p:\n    tables:\n    unfit: stop":    "name=p unfit=stop workers=1",
		"x-a: &a {workers: 1, unfit: stop}\npipelines:\n  p: {workers: 2, <<: *a}": "name=p unfit=stop workers=2",
		"x-a: &a {extension-dir: a, workers: 1}\n<<: *a\nextension_dir: b":         "extension-dir=DIR/b workers=1",
		"x-a: &a {workers: 1}\nx-b: &b {workers: 2, name: b}\n<<: [*b, *a]":        "name=b workers=2",

		"x-a: &a {extension-dir: a}\nx-b: &b {extension_dir: b}\n<<: [*a, *b]":   "extension-dir=DIR/a",
		"x-a: &a {extension-dir: a}\nx-b: &b {extension_dir: b}\n<<: [*b, *a]":   "extension-dir=DIR/b",
		"x-a: &a {extension-dir: a}\nx-b: &b {<<: *a, extension_dir: b}\n<<: *b": "extension-dir=DIR/b",

		"name: |\n  a\n  \t#> b\n":                   "name=a\n #> b",
		"name: |\n  a\n\t\t#> b\n  c\n":              "name=a\n#> b\nc",
		"name: a\n\u00a0\n\u00a0 # note\nworkers: 2": "name=a workers=2",
	} {
		if got, err := settingsOf(t, text); got != want || err != nil {
			t.Errorf("%q gives %q, %v; want %q", text, got, err, want)
		}
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestEncodings(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, code := range []encoding.Encoding{
		unicode.UTF8, unicode.UTF8BOM, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
	} {
		for _, end := range []string{"\n", "\r\n", "\r"} {
			text := must(code.NewEncoder().String("name: größe" + end + "tables:" + end + "- 注文" + end))
			if got, err := settingsOf(t, text); got != "name=größe tables=注文" {
				t.Errorf("%q gives %q, %v", text, got, err)
			}
		}
	}
	for _, order := range []unicode.Endianness{unicode.LittleEndian, unicode.BigEndian} {
		text := must(unicode.UTF16(order, unicode.IgnoreBOM).NewEncoder().String("name: größe\n"))
		if got, err := settingsOf(t, text); err == nil || !strings.Contains(err.Error(), "byte order mark") {
			t.Errorf("%q gives %q, %v", text, got, err)
		}
	}
	if got, err := settingsOf(t, must(charmap.Windows1252.NewEncoder().String("# Größe\nworkers: 2"))); got != "workers=2" {
		t.Errorf("a comment in another encoding gives %q, %v", got, err)
	}
}

func TestErrors(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, c := range []struct{ text, message, hint string }{
		{"name: a\nWorkers: 2", `f:2: unknown key "Workers"`, "did you mean workers?"},
		{"extensionDir: a", "f:1: unknown key", "did you mean extension_dir?"},
		{"source_url: a", "f:1: unknown key", "did you mean source?"},
		{"colour: a", "f:1: unknown key", "the keys here are append, "},
		{"postgres://me:s3cret@db: a", "f:1: unknown key", ""},
		{"pipelines:\n  p:\n    tabels: a", "f:3: unknown key", "did you mean tables?"},
		{"table_settings:\n- match: a\n  mdoe: append", "f:3: unknown key", "did you mean mode?"},
		{"table_settings:\n- match: a\n  mode: apend", "f:3: mode must be stream or refresh or append", "did you mean append?"},
		{"table_settings:\n- mode: append", "f:2: an entry of table_settings needs match", ""},
		{"table_settings:\n- {match: '!a', mode: append}", "f:2: a pattern of match cannot start with !", "further down"},
		{"table_settings:\n  a: {mode: append}", "f:2: table_settings must be a list", "match:"},
		{"tables:\n- a: {mode: append}", "f:1: tables must be a list of patterns", "table_settings"},
		{"mode: append", "f:1: mode is a setting of a table", "table_settings"},
		{"yes: true", "f:1: yes cannot be set", "give --yes on the command line"},
		{"pipelines:\n  p: {json: true}", "f:2: json cannot be set for one pipeline", "top level"},
		{"pipelines:\n- name: p", "f:2: pipelines must hold names", "as a key"},
		{"pipelines:\n  My-Shop: {}", "f:2: a pipeline cannot have the name", "lower-case"},
		{"name: a\npipelines: {p: {}}", "f:1: name cannot stand beside", ""},
		{"extension_dir: a\n\nextension-dir: b", "f:3: the key \"extension-dir\" is already on line 1", ""},
		{"workers: s3cret", "f:1: workers must be a whole number", ""},
		{"workers: [1]", "f:1: workers must be a single value", ""},
		{"source:\n  password: s3cret", "f:1: source must be a single value", "postgres://"},
		{"source:postgres://me:s3cret@db", "f:1: the file must hold keys", "space after the colon"},
		{"tables:\n- a\n- a.b.c", "f:3: tables holds something that is not a table pattern", ""},
		{"name: a\ntables:\n- a\n- *_log\n- b", "f: this is not valid YAML: unknown anchor", "put quotes"},
		{"name: a\nsource: *s3cret", "f: this is not valid YAML: unknown anchor", "put quotes"},
		{"name: a\ntables: [a, !b]\nworkers: 1", "f:1: this is not valid YAML: did not find expected ',' or ']'", "put quotes"},
		{"tables:\n- ! b", "f:2: a value starts with !", "put quotes"},
		{"tables: !a, b", "f:1: a value starts with !", "put quotes"},
		{"name: a\ntables:\n\t- a", "f:3: this is not valid YAML", "remove tabs"},
		{"tables:\n\u00a0 - a", "f:2: this is not valid YAML", "no-break spaces"},
		{"tables:\n  -\u00a0a", "f:2: the line has a no-break space", "spaces"},
		{"tables:\n  \u00a0- a", "f:2: the line has a no-break space", "spaces"},
		{"lake: \u00a0'a'", "f:1: the line has a no-break space", "spaces"},
		{"table_settings:\n- match: a\n  omit:\n    -\u00a0b", "f:4: the line has a no-break space", "spaces"},
		{"lake: “lake”", "f:1: a value starts with a typographic quote", "use '"},
		{"tables: [a, ‘b’]", "f:1: a value starts with a typographic quote", ""},
		{"tables:\n- a\n- „b“", "f:3: a value starts with a typographic quote", ""},
		{"table_settings:\n- match: a\n  omit: «b»", "f:3: a value starts with a typographic quote", ""},
		{"lake:\u00a0a\nname: b", "f:2: this is not valid YAML", "no-break spaces"},
		{"```yaml\nname: b\n```", "f: this is not valid YAML: found character that cannot start any token", "Markdown fences"},
		{"pipelines:\n  p:\n    workers: 1\n   unfit: stop\n", "f:1: this is not valid YAML", "further down: check the indentation"},
		{"name: a\nlake: \"C:\\Users\\me\"", "f:2: this is not valid YAML", "single quotes"},
		{"x-a: &a {wokers: 1}\n<<: *a", "f:1: unknown key", "did you mean workers?"},
		{"x-a: &a {me:s3cret: 1, me:s3cret: 2}\n<<: *a", "f:1: this is not valid YAML: mapping key already defined", ""},
		{"name: a\nlake: gr\xf6\xdfe", "f:2: this is not text in UTF-8", "save"},
		{"name: a\n---\nname: b", "f:3: a second YAML document", "pipelines"},
		{"x-a: &a {<<: *a}\n<<: *a", "anchor value contains itself", ""},
		{"name: a\nsource: ${UNSET}", "f:2: the variable UNSET is not set", "${UNSET:-VALUE}"},
		{"source: ${file:missing}", "missing: no such file", ""},
		{"source: $DATABASE_URL", "f:1: source has a $ that starts no valid reference", "${NAME}"},
		{"lake: /home/$USER/lake", "f:1: lake has a $", ""},
		{"source: postgres://me:s3cret${A@db", "f:1: source has a $", ""},
		{"workers: ${PATH}", "f:1: workers must be a whole number", ""},
	} {
		got, err := settingsOf(t, c.text)
		failure, ok := errors.AsType[*fault.Error](err)
		if !ok {
			t.Errorf("%q gives %q, %v", c.text, got, err)
		} else if !strings.Contains(failure.Message, c.message) || !strings.Contains(failure.Hint, c.hint) || failure.Hint == "" ||
			failure.Exit != fault.Usage || strings.Contains(failure.Message+failure.Hint, "s3cret") {
			t.Errorf("%q gives\n%s\n%s", c.text, failure.Message, failure.Hint)
		}
	}
}

// TestPasswords follows a password out of a source, as init takes it out, and back in through its variable.
func TestPasswords(t *testing.T) {
	t.Chdir(t.TempDir())
	const password = `s3cret /@:#?&%41+'\${x}`
	t.Setenv("SOURCE_PASSWORD", password)
	for _, source := range []string{
		"postgres://me:s3cret@127.0.0.1:5/shop?application_name=a@b", "postgresql://me:s3@cret@127.0.0.1/shop",
		"postgres://me@127.0.0.1/shop?password=s3cret&sslmode=disable", "postgres://me%40corp:s3?c=r#et@127.0.0.1/shop",
		"password=s3cret dbname=shop", `user=me password = 'a \' s3cret' dbname=shop`, `dbname='shop'password=a\ s3cret`,
	} {
		text, variables := Starter{Keys: Keys()[:1], Values: map[string][]string{"source": {source}}}.Write()
		if strings.Contains(text, "cret\n") || strings.Contains(text, "s3") || strings.Join(variables, ",") != "SOURCE_PASSWORD" {
			t.Errorf("%s gives %v and\n%s", source, variables, text)
		}
		read := must(must(load(t, text)).Top.Get("source"))[0].Text
		if parsed, err := pgconn.ParseConfig(read); err != nil || parsed.Password != password || parsed.Database != "shop" {
			t.Errorf("%s comes back as %s: %v", source, read, err)
		}
	}
}

func TestStarterKeepsNamesInComments(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, name := range []string{"a\nworkers: 1", "a\u2028workers: 1", "a\u0085b", `*"?,.'`, "${HOME}", "} #"} {
		table := loader.TablePlan{SourceSchema: "public", SourceTable: name, Mode: "refresh", Warning: name}
		text, _ := Starter{Database: name, Tables: []loader.TablePlan{table}}.Write()
		if got, err := settingsOf(t, text); got != "" || err != nil {
			t.Errorf("%q gives %q, %v", name, got, err)
		}
		patterns := must(must(load(t, strings.Replace(text, "#- ", "- ", 1))).Top.Get("refresh"))
		if matches := must(pattern.Matcher(Texts(patterns))); !matches("public", name) || matches("public", name+"x") {
			t.Errorf("%q is not the one table of %v", name, patterns)
		}
	}
}

// TestTheLastEntryDecides tries every sequence of up to three entries against the plain meaning of the rule.
func TestTheLastEntryDecides(t *testing.T) {
	t.Chdir(t.TempDir())
	type entry struct{ prefix, key, value string }
	var check func(entries []entry)
	check = func(entries []entry) {
		text := "table_settings:\n"
		for _, e := range entries {
			text += "- {match: '" + e.prefix + "*', " + e.key + ": " + e.value + "}\n"
		}
		f := must(load(t, text))
		includes := func(list, table string) bool {
			patterns := Texts(must(f.Top.Get(list)))
			return (list == "tables" || len(patterns) > 0) && must(pattern.Matcher(patterns))("public", table)
		}
		for _, table := range []string{"z", "a", "ab"} {
			want := map[string]string{}
			for _, e := range entries {
				if strings.HasPrefix(table, e.prefix) {
					want[e.key] = e.value
				}
			}
			if mode := cmp.Or(want["mode"], "stream"); includes("tables", table) == (want["exclude"] == "true") ||
				includes("refresh", table) != (mode == "refresh") || includes("append", table) != (mode == "append") {
				t.Fatalf("%s should have %v under\n%s", table, want, text)
			}
		}
		if len(entries) == 3 {
			return
		}
		for _, e := range []entry{{"", "mode", "stream"}, {"", "mode", "refresh"}, {"", "mode", "append"}, {"", "exclude", "true"}, {"", "exclude", "false"}} {
			for _, e.prefix = range []string{"", "a", "ab"} {
				if len(entries) == 0 || entries[0].key == e.key {
					check(append(entries[:len(entries):len(entries)], e))
				}
			}
		}
	}
	check(nil)
}
