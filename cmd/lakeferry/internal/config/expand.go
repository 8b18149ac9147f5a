package config

import (
	"cmp"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

var (
	// reference matches the escape $${, ${file:PATH}, ${NAME} and ${NAME:-default}.
	reference = regexp.MustCompile(`\$\$\{|\$\{file:([^{}]+)\}|\$\{([A-Za-z_]\w*)(:-[^{}]*)?\}`)
	// bareVariable matches $NAME where it cannot be part of a password.
	bareVariable = regexp.MustCompile(`^\$[A-Za-z_]|/\$[A-Z_]{2,}(/|$)`)
)

// checkReferences refuses what looks like a reference but would be taken as it stands.
func (f *File) checkReferences(key Setting, it item) error {
	if rest := reference.ReplaceAllString(it.text, " "); strings.Contains(rest, "${") || bareVariable.MatchString(rest) {
		return f.errorAt(it.line, "%s has a $ that starts no valid reference", key.Key()).
			WithHint("write ${NAME}, ${NAME:-default} or ${file:PATH}; $${ stands for ${ itself")
	}
	return nil
}

// expand replaces the references in a text. What they stand for is not expanded again.
func (f *File) expand(key Setting, it item) (string, error) {
	var out strings.Builder
	rest := it.text
	for at := reference.FindStringIndex(rest); at != nil; at = reference.FindStringIndex(rest) {
		match := reference.FindStringSubmatch(rest)
		out.WriteString(rest[:at[0]])
		rest = rest[at[1]:]
		path := strings.TrimSpace(match[1])
		name := match[2]
		fallback := match[3]
		value := "${"
		switch {
		case path != "":
			secret, err := readText(f.path(path))
			value = strings.TrimRight(secret, "\n")
			if err != nil {
				return "", f.errorAt(it.line, "cannot read %s: %v", f.path(path), err).WithHint("check the path, and that this user may read the file")
			} else if value == "" {
				return "", f.errorAt(it.line, "%s is empty", f.path(path)).WithHint("write the value into it")
			}
		case name != "":
			value = cmp.Or(strings.TrimRight(os.Getenv(name), "\r\n"), strings.TrimPrefix(fallback, ":-"))
			if value == "" && fallback == "" {
				return "", f.errorAt(it.line, "the variable %s is not set", name).WithHint("export it, or give a default with ${%s:-VALUE}", name)
			}
		}
		if key.Kind == Connection || key.Kind == Location {
			value = escapePassword(out.String(), value, rest)
		}
		out.WriteString(value)
	}
	return strings.TrimSpace(out.String() + rest), nil
}

var (
	afterUser     = regexp.MustCompile(`://[^/?#:]*:$`)
	afterKeyword  = regexp.MustCompile(`(^|[\s:'])(?:ssl)?password\s*=\s*('?)$`)
	afterQueryKey = regexp.MustCompile(`[?&](ssl)?password=$`)
	conninfoQuote = strings.NewReplacer(`\`, `\\`, `'`, `\'`)
)

// escapePassword escapes a value that is the whole password of a URL or a conninfo string, and returns any other as it is.
func escapePassword(before, value, after string) string {
	if afterUser.MatchString(before) && strings.HasPrefix(after, "@") || afterQueryKey.MatchString(before) {
		return strings.ReplaceAll(url.QueryEscape(value), "+", "%20")
	}
	switch match := afterKeyword.FindStringSubmatch(before); {
	case match == nil:
		return value
	case match[2] != "":
		return conninfoQuote.Replace(value)
	}
	return "'" + conninfoQuote.Replace(value) + "'"
}

// expandHome replaces a leading ~, which no shell does in a file, in a variable or after --flag=.
func expandHome(path string) string {
	if home, err := os.UserHomeDir(); err == nil && inHome(path) {
		return home + path[1:]
	}
	return path
}

// Absolute spells a path from the working directory in full.
func Absolute(path string) string {
	if absolute, err := filepath.Abs(expandHome(path)); err == nil {
		return absolute
	}
	return path
}

func inHome(path string) bool { return path == "~" || strings.HasPrefix(path, "~/") }

// path makes a path absolute. It starts at the file's folder, so that the working directory does not matter.
func (f *File) path(path string) string {
	path = expandHome(path)
	if filepath.IsAbs(path) || inHome(path) {
		return path
	}
	return filepath.Join(f.dir, path)
}

var (
	catalogPrefix = regexp.MustCompile(`^(ducklake:)?(sqlite:|duckdb:)?`)
	notLocal      = regexp.MustCompile(`^([a-zA-Z][a-zA-Z0-9+.-]*://|(postgres|postgresql|mysql|md):|//)|` +
		`(^|\s)(host|hostaddr|dbname|user|password|service)\s*=`)
)

// Locate passes the path in a lake's location through change. It leaves URLs and conninfo strings alone.
func Locate(location string, change func(path string) string) string {
	prefix := catalogPrefix.FindString(location)
	path := location[len(prefix):]
	if path == "" || notLocal.MatchString(path) {
		return location
	}
	return prefix + change(path)
}
