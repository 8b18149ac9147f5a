// Package config reads lakeferry.yaml. It knows the file's structure; the caller says which settings there are.
package config

import (
	"regexp"
	"strings"
)

// Kind says how a setting is written.
type Kind int

const (
	Text Kind = iota
	Bool
	Integer
	Duration
	Size
	Choice     // one of Key.Words
	List       // a sequence, or one text with commas
	Patterns   // a List of table patterns
	Path       // a file or a folder
	Location   // a Path, a catalog such as sqlite:FILE, or a URL
	Connection // a libpq URL or conninfo string
)

// Key describes a setting.
type Key struct {
	// Name is the name of its flag, with dashes.
	Name  string
	Kind  Kind
	Words []string
	Help  string
	// Global is set if the setting belongs to the process, so that pipelines cannot differ in it.
	Global bool
	// Accepts, if not nil, reports whether a text is a value of the setting. Wants then describes those that are.
	Accepts func(text string) bool
	Wants   string
}

// Spelling is the key as the file has it.
func (k Key) Spelling() string { return strings.ReplaceAll(k.Name, "-", "_") }

func (k Key) isList() bool { return k.Kind == List || k.Kind == Patterns }

// The keys that give the file its structure.
const (
	pipelinesKey = "pipelines"
	rulesKey     = "table_settings"
)

// plainWord matches the only kind of text from the file that an error repeats. Any other may hold a password.
var plainWord = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_ -]{0,39}$`)

// Nearest returns the candidate that word is most likely a misspelling of, or "".
func Nearest(word string, candidates []string) string {
	plain := strings.NewReplacer("-", "", "_", "", " ", "")
	word = plain.Replace(strings.ToLower(word))
	best, least := "", max(len(word)/3, 1)+1
	for _, candidate := range candidates {
		if d := distance(word, plain.Replace(candidate)); d < least {
			best, least = candidate, d
		}
	}
	for _, candidate := range candidates {
		c := plain.Replace(candidate)
		if best == "" && min(len(word), len(c)) >= 3 && (strings.Contains(c, word) || strings.Contains(word, c)) {
			best = candidate
		}
	}
	return best
}

// distance counts the insertions, deletions, replacements and swaps of neighbours that turn a into b.
func distance(a, b string) int {
	d := make([][]int, len(a)+1)
	for i := range d {
		d[i] = make([]int, len(b)+1)
		for j := range d[i] {
			switch {
			case i == 0 || j == 0:
				d[i][j] = i + j
			case a[i-1] == b[j-1]:
				d[i][j] = d[i-1][j-1]
			case i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1]:
				d[i][j] = 1 + min(d[i-2][j-2], d[i-1][j], d[i][j-1])
			default:
				d[i][j] = 1 + min(d[i-1][j-1], d[i-1][j], d[i][j-1])
			}
		}
	}
	return d[len(a)][len(b)]
}
