package store

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/duck"
)

var (
	// neverAPath matches what is an address even if an earlier mistake has made a folder of it.
	neverAPath = regexp.MustCompile(`(?i)://|(password|passwd|pwd)\s*=`)
	// addressPart matches a name that starts with a scheme, or holds a login or a secret. A colon before a digit is more
	// likely that of a time of day.
	addressPart = regexp.MustCompile(`(?i)^\W*[a-z][\w+.-]+:(\D|$)|:.*@|(token|secret|accountkey|access_?key|signature)\w*\s*=`)
)

// OddFolderHint ends the hint of an error about what IsAddress has refused.
const OddFolderHint = "a folder whose name reads like an address must exist already"

// IsAddress reports whether what would be taken for a path is rather the address of something that lakeferry does not
// know, which may hold a secret. It looks at every name that would have to be made, because a configuration file has
// put its own folder in front.
func IsAddress(path string) bool {
	if neverAPath.MatchString(path) {
		return true
	}
	path, _ = expandHome(path) // LocalPath reports a failure
	names := strings.Split(path, "/")
	for i, name := range names {
		if !addressPart.MatchString(name) {
			continue
		}
		if _, err := os.Stat(strings.Join(names[:i+1], "/")); err != nil && !errors.Is(err, fs.ErrPermission) {
			return true
		}
	}
	return false
}

// LocalPath returns the absolute form of a path, unless DuckDB or DuckLake would misread it.
func LocalPath(path string) (string, error) {
	if path == "" {
		return "", fault.New(fault.Usage, fault.LakeInvalid, "no lake was given").WithHint("name a folder, such as ./lake")
	}
	path, err := expandHome(path)
	if err != nil {
		return "", err
	}
	if duck.HasPlaceholder(path) {
		return "", fault.New(fault.Usage, fault.LakeInvalid, "DuckLake would take part of %q for a placeholder", path).
			WithHint("choose a path without braces")
	}
	path, err = filepath.Abs(path)
	if strings.Contains(path, `\`) && strings.ContainsAny(path, "*?[") {
		return "", fault.New(fault.Usage, fault.LakeInvalid, "DuckDB cannot read files under %q, which has a backslash and a wildcard", path).
			WithHint("choose a path without a backslash")
	}
	return path, err
}

func expandHome(path string) (string, error) {
	if path != "~" && !strings.HasPrefix(path, "~/") {
		return path, nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return path, fault.New(fault.Usage, fault.LakeInvalid, "expand %q: %w", path, err).WithHint("give the full path")
	}
	return home + path[1:], nil
}

var urlScheme = regexp.MustCompile(`^[a-zA-Z][a-zA-Z0-9+.-]*://`)

// IsURL tells a URL, of a known store or not, from a local path.
func IsURL(path string) bool { return urlScheme.MatchString(path) }

// Check refuses a URL that cannot be a lake's data path. It does not repeat the URL, which may hold a secret.
func Check(url string) error {
	_, bucket, key := split(url)
	switch {
	case Extension(url) == "":
		return fault.New(fault.Usage, fault.LakeUnsupported, "the data path is in a store that lakeferry cannot write to").
			WithHint("use a folder, or a URL that starts with s3://, gs:// or az://")
	case bucket == "" || strings.ContainsAny(bucket, "@: ") || strings.ContainsAny(bucket+key, `?*[{}\`) ||
		slices.ContainsFunc([]string{"//", "/./", "/../"}, func(odd string) bool { return strings.Contains("/"+key, odd) }):
		return fault.New(fault.Usage, fault.LakeInvalid, "the data path is not a bucket and a plain folder in it").
			WithHint(`write it as s3://bucket/folder, without a login, parameters, dots for folders or any of * [ { } \`)
	}
	return nil
}
