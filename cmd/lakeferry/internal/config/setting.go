package config

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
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

// Kind says how a setting is written.
type Kind int

// These are the kinds of setting.
const (
	Text Kind = iota
	Bool
	Integer
	Number
	Duration
	Size
	Choice     // It is one of Field.Words.
	List       // It is a sequence, or one text with commas.
	Patterns   // It is a List of table patterns.
	Path       // It names a file.
	Folder     // It names a folder.
	Location   // It is a folder, a catalog such as sqlite:FILE, or a URL.
	Connection // It is a libpq URL or conninfo string.
	Mapping    // It holds names, each with a text.
)

// Field is the type of a setting, and the Go variable that receives its value.
type Field struct {
	Kind  Kind
	Words []string
	// Wants describes the texts that are values.
	Wants string
	// Parse returns the usual spelling of a value, or false if the text is none.
	Parse func(text string) (string, bool)
	// Store takes texts that Parse has accepted. Unless the setting is a list, the last one counts. For a Mapping,
	// each text follows its name.
	Store func(texts []string)
}

// IsList reports whether the setting has any number of values.
func (f Field) IsList() bool { return f.Kind == List || f.Kind == Patterns }

// IsLocal reports whether a value is or may hold a path.
func (f Field) IsLocal() bool { return f.Kind == Path || f.Kind == Folder || f.Kind == Location }

var wants = map[Kind]string{
	Bool: "true or false", Integer: "a whole number", Number: "a number",
	Duration: "a duration such as 30s or 5m", Size: "a size such as 512MB or 2GiB",
}

func scalar[T any](kind Kind, parse func(string) (T, bool), store func(T)) Field {
	return Field{
		Kind: kind, Wants: wants[kind],
		Parse: func(text string) (string, bool) {
			value, ok := parse(text)
			return fmt.Sprint(value), ok
		},
		Store: func(texts []string) {
			for _, text := range texts {
				value, _ := parse(text)
				store(value)
			}
		},
	}
}

func into[T any](target *T) func(T) { return func(value T) { *target = value } }

// optional is for a variable that stays nil unless the setting is given.
func optional[T any](kind Kind, parse func(string) (T, bool), target **T) Field {
	return scalar(kind, parse, func(value T) { *target = &value })
}

func asTyped(text string) (string, bool) { return text, true }

func literal(kind Kind, target *string) Field { return scalar(kind, asTyped, into(target)) }

func path(kind Kind, target *string) Field {
	return scalar(kind, func(text string) (string, bool) { return expandHome(strings.TrimSpace(text)), true }, into(target))
}

// list stores an empty list for a setting that is there without a value. That clears what a lake remembers, and nil does not.
func list(kind Kind, target *[]string) Field {
	return Field{Kind: kind, Parse: asTyped, Store: func(texts []string) { *target = append([]string{}, texts...) }}
}

func choice[T ~string](target *T, words ...T) Field {
	f := scalar(Choice, func(text string) (T, bool) {
		word := T(strings.ToLower(strings.TrimSpace(text)))
		return word, slices.Contains(words, word)
	}, into(target))
	for _, word := range words {
		f.Words = append(f.Words, string(word))
	}
	f.Wants = strings.Join(f.Words, " or ")
	return f
}

func integer(target *int) Field {
	return scalar(Integer, func(text string) (int, bool) {
		n, err := strconv.ParseInt(text, 0, 0)
		return int(n), err == nil
	}, into(target))
}

func number(target *float64) Field {
	return scalar(Number, func(text string) (float64, bool) {
		n, err := strconv.ParseFloat(text, 64)
		return n, err == nil
	}, into(target))
}

func boolean(target *bool) Field { return scalar(Bool, parseBool, into(target)) }

func parseBool(text string) (value, ok bool) {
	text = strings.ToLower(strings.TrimSpace(text))
	value, err := strconv.ParseBool(cmp.Or(map[string]string{"yes": "true", "on": "true", "no": "false", "off": "false"}[text], text))
	return value, err == nil
}

// IsTrue reports whether a text is one of the ways to turn a switch on.
func IsTrue(text string) bool {
	on, _ := parseBool(text)
	return on
}

type byteSize int64

// String uses a unit only if that needs no rounding.
func (b byteSize) String() string {
	short := humanize.IBytes(uint64(b))
	if exact, _ := parseSize(short); exact == b {
		return short
	}
	return strconv.FormatInt(int64(b), 10)
}

func size(target *int64) Field {
	return scalar(Size, parseSize, func(b byteSize) { *target = int64(b) })
}

var sizePattern = regexp.MustCompile(`^(\d+(?:\.\d+)?)\s*(?:([kmgt])i?)?b?$`)

// parseSize takes every unit as a power of 1024, as Postgres does, so 512MB equals 512 MiB.
func parseSize(text string) (byteSize, bool) {
	match := sizePattern.FindStringSubmatch(strings.ToLower(strings.TrimSpace(text)))
	if match == nil {
		return 0, false
	}
	bytes, err := strconv.ParseFloat(match[1], 64)
	bytes = math.Ldexp(bytes, 10*slices.Index([]string{"", "k", "m", "g", "t"}, match[2]))
	if err != nil || bytes < 1 || bytes >= math.MaxInt64 {
		return 0, false
	}
	return byteSize(bytes), true
}

func duration(target *time.Duration) Field { return scalar(Duration, parseDuration, into(target)) }

var (
	durationPart  = regexp.MustCompile(`^(\d+(?:\.\d+)?) *([a-z]+) *`)
	durationUnits = map[string]time.Duration{
		"ms": time.Millisecond,
		"s":  time.Second, "sec": time.Second, "secs": time.Second, "second": time.Second, "seconds": time.Second,
		"m": time.Minute, "min": time.Minute, "mins": time.Minute, "minute": time.Minute, "minutes": time.Minute,
		"h": time.Hour, "hr": time.Hour, "hrs": time.Hour, "hour": time.Hour, "hours": time.Hour,
		"d": 24 * time.Hour, "day": 24 * time.Hour, "days": 24 * time.Hour,
		"w": 7 * 24 * time.Hour, "week": 7 * 24 * time.Hour, "weeks": 7 * 24 * time.Hour,
	}
)

// parseDuration takes 7d and "1 hour 30 min" as well as Go's own form. It refuses a bare number, and 1M, which may be a month.
func parseDuration(text string) (time.Duration, bool) {
	text = strings.TrimSpace(text)
	if d, err := time.ParseDuration(text); err == nil {
		return d, true
	}
	var total float64
	for rest := strings.ToLower(text); rest != ""; {
		part := durationPart.FindStringSubmatch(rest)
		if part == nil || durationUnits[part[2]] == 0 || part[2] == "m" && strings.Contains(text, "M") {
			return 0, false
		}
		number, _ := strconv.ParseFloat(part[1], 64) // At worst it is infinite.
		total += number * float64(durationUnits[part[2]])
		rest = rest[len(part[0]):]
	}
	if text == "" || total >= math.MaxInt64 {
		return 0, false
	}
	return time.Duration(math.Round(total)), true
}
