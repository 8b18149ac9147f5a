package lake

import (
	"errors"
	"io/fs"
	"os"
	"regexp"
	"strings"
)

var (
	// neverAPath matches what is an address even if an earlier mistake has made a folder of it.
	neverAPath = regexp.MustCompile(`(?i)://|(password|passwd|pwd)\s*=`)
	// addressPart matches a name that starts with a scheme, or holds a login or a secret. A colon before a digit is more
	// likely that of a time of day.
	addressPart = regexp.MustCompile(`(?i)^\W*[a-z][\w+.-]+:(\D|$)|:.*@|(token|secret|accountkey|access_?key|signature)\w*\s*=`)
)

const oddFolderHint = "a folder whose name reads like an address must exist already"

// isAddress reports whether what would be taken for a path is rather the address of something that lakeferry does not
// know, which may hold a secret. It looks at every name that would have to be made, because a configuration file has
// put its own folder in front.
func isAddress(path string) bool {
	if neverAPath.MatchString(path) {
		return true
	}
	path, _ = expandHome(path) // localPath reports a failure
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
