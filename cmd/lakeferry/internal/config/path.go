package config

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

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
