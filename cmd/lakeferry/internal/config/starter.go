package config

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/jedib0t/go-pretty/v6/text"

	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/loader"
)

// Starter is what a first file is written from.
type Starter struct {
	Database string
	Keys     []Setting
	// Values holds the settings that are in force, by Setting.Name. The other keys become comments.
	Values map[string][]string
	// Tables holds those that will be mirrored.
	Tables []loader.TablePlan
}

// listedTables keeps the file short for a database with many tables.
const listedTables = 30

// Write returns the file, and the variables that stand in it for passwords and other secrets.
func (s Starter) Write() (file string, variables []string) {
	var out strings.Builder
	comment(&out, "", "Mirrors the database "+pg.Show(s.Database)+". `lakeferry check` tries this file, and `lakeferry sync` runs it.")
	comment(&out, "", "A value may hold ${VARIABLE} or ${file:/path/to/secret}. Paths start at this file's folder.")
	comment(&out, "", "Run `lakeferry maintain --keep 7d --orphans` daily: replaced rows take space until their snapshots expire.")
	for _, key := range s.Keys {
		values, ok := s.Values[key.Name]
		if !ok {
			continue
		}
		written := make([]string, len(values))
		for i, value := range values {
			value = strings.ReplaceAll(value, "${", "$${")
			switch variable := strings.ToUpper(key.Key()); {
			case key.Secret && value != "":
				value = "${" + variable + "}"
				variables = append(variables, variable)
			case key.Kind == Connection || key.Kind == Location:
				var used []string
				value, used = withoutPasswords(value, variable)
				variables = append(variables, used...)
			}
			written[i] = quote(value)
		}
		value := strings.Join(written, ", ")
		if key.IsList() {
			value = "[" + value + "]"
		}
		out.WriteString("\n")
		comment(&out, "", key.Meaning())
		fmt.Fprintf(&out, "%s: %s\n", key.Key(), value)
	}
	s.writeTables(&out)
	s.writeSecrets(&out)
	for _, key := range s.Keys {
		if _, ok := s.Values[key.Name]; !ok {
			out.WriteString("\n")
			comment(&out, "", key.Meaning())
			fmt.Fprintln(&out, strings.TrimSpace("#"+key.Key()+": "+key.example()))
		}
	}
	return out.String(), variables
}

// writeTables lists the tables that are not streamed and then the largest, as entries that change nothing.
func (s Starter) writeTables(out *strings.Builder) {
	tables := slices.Clone(s.Tables)
	slices.SortStableFunc(tables, func(a, b loader.TablePlan) int {
		return cmp.Or(cmp.Compare(min(len(b.Warning), 1), min(len(a.Warning), 1)), cmp.Compare(b.Bytes, a.Bytes))
	})
	out.WriteString("\n")
	comment(out, "", english.Plural(len(tables), "table", "")+" will be mirrored. To change that for one, or for a pattern, give it an entry with")
	comment(out, "", "`mode: stream`, `refresh` or `append`, or with `exclude: true`. The last match decides.")
	out.WriteString(rulesKey + ":\n")
	for _, t := range tables[:min(len(tables), listedTables)] {
		if t.Warning != "" {
			fmt.Fprintf(out, "  # %s\n", commentSafe(t.Warning)) // It stays on one line, so that its SQL can be copied.
		}
		fmt.Fprintf(out, "  #- {match: %s, mode: %s}  # %s, about %s %s\n",
			quoteName(t.SourceSchema, t.SourceTable), t.Mode, humanize.IBytes(uint64(max(t.Bytes, 0))),
			humanize.Comma(t.EstimatedRows), english.PluralWord(int(t.EstimatedRows), "row", ""))
	}
	if more := len(tables) - listedTables; more > 0 {
		comment(out, "  ", fmt.Sprintf("and %d more, which `lakeferry check` lists", more))
	}
}

// WithSecrets returns the tables that have columns which look like passwords or tokens.
func (s Starter) WithSecrets() []loader.TablePlan {
	return slices.DeleteFunc(slices.Clone(s.Tables), func(t loader.TablePlan) bool { return len(t.SecretColumns) == 0 })
}

// writeSecrets adds, as comments, the entries that would hide those columns. One of the key can only be hashed.
func (s Starter) writeSecrets(out *strings.Builder) {
	tables := s.WithSecrets()
	if len(tables) == 0 {
		return
	}
	comment(out, "  ", "These columns look like passwords or tokens. To keep them out of the lake, remove the # before each entry.")
	for _, t := range tables[:min(len(tables), listedTables)] {
		columns := map[string][]string{}
		for _, column := range t.SecretColumns {
			key := "omit"
			if slices.Contains(t.Key, column) {
				key = "mask_hmac"
			}
			columns[key] = append(columns[key], quoteName(column))
		}
		if len(columns["mask_hmac"]) > 0 {
			comment(out, "  ", "The next entry needs a mask_key.")
		}
		fmt.Fprintf(out, "  #- {match: %s", quoteName(t.SourceSchema, t.SourceTable))
		for _, key := range slices.Sorted(maps.Keys(columns)) {
			fmt.Fprintf(out, ", %s: [%s]", key, strings.Join(columns[key], ", "))
		}
		out.WriteString("}\n")
	}
	if more := len(tables) - listedTables; more > 0 {
		comment(out, "  ", fmt.Sprintf("and those of %d more, which `lakeferry check --json` lists", more))
	}
}

// quoteName writes the name of a table or a column so that the file gives it back exactly.
func quoteName(parts ...string) string {
	name := pg.Show(parts...)
	if !printable(strings.Join(parts, "")) {
		name = pg.Ident(parts...)
	}
	return quote(strings.ReplaceAll(name, "${", "$${"))
}

var statedDefault = regexp.MustCompile(`\(default "?([^ ",)]+)"?\)`)

func (k Setting) example() string {
	if match := statedDefault.FindStringSubmatch(k.Meaning()); match != nil {
		return match[1]
	}
	if k.Kind == Bool {
		return "false"
	}
	return ""
}

// commentSafe keeps any text inside a comment. YAML ends a line at more characters than LF.
func commentSafe(words string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return '?'
	}, words)
}

func comment(out *strings.Builder, indent, words string) {
	for line := range strings.Lines(text.WrapSoft(commentSafe(words), 98-len(indent))) {
		fmt.Fprintf(out, "%s# %s\n", indent, strings.TrimSpace(line))
	}
}

func printable(s string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool { return !unicode.IsPrint(r) })
}

var (
	needsNoQuotes = regexp.MustCompile(`^[\w./][\w./=@-]*(:[\w./=@-]+)*$`)
	notAText      = regexp.MustCompile(`^(?i:null)$`)
)

func quote(value string) string {
	switch {
	case needsNoQuotes.MatchString(value) && !notAText.MatchString(value):
		return value
	case printable(value):
		return "'" + strings.ReplaceAll(value, "'", "''") + "'"
	}
	return strconv.Quote(value)
}

var (
	userPassword     = regexp.MustCompile(`(://[^:/]*:)[^/]*@`)
	queryPassword    = regexp.MustCompile(`([?&](ssl)?password=)[^&]*`)
	conninfoPassword = regexp.MustCompile(`((?:^|[\s:'])(ssl)?password\s*=\s*)(?:'(?:\\.|[^'\\])*'|(?:\\.|\S)*)`)
)

// withoutPasswords puts references to variables in the place of the passwords of a URL or a conninfo string.
func withoutPasswords(location, owner string) (_ string, variables []string) {
	replace := func(password *regexp.Regexp, suffix string) {
		location = password.ReplaceAllStringFunc(location, func(found string) string {
			match := append(password.FindStringSubmatch(found), "")
			name := owner + "_" + strings.ToUpper(match[2]) + "PASSWORD"
			variables = append(variables, name)
			return match[1] + "${" + name + "}" + suffix
		})
	}
	replace(conninfoPassword, "")
	replace(userPassword, "@")
	replace(queryPassword, "")
	return location, slices.Compact(variables)
}
