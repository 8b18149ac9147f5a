package fault

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/lakeferry/lakeferry/internal/rig/checkout"
)

var (
	// actCode finds a code that goes with Act, or with an exit code that is worked out and so may be Act.
	actCode       = regexp.MustCompile(`(?:fault\.Act|fault\.New\([a-z]\w*),\s+"(\w+)"`)
	documentedRow = regexp.MustCompile("(?m)^\\| `(\\w+)` \\|")
)

func TestEveryCodeThatNeedsAPersonIsDocumented(t *testing.T) {
	root, inSource := checkout.Path(), map[string]bool{}
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != root && strings.HasPrefix(entry.Name(), ".") {
			return fs.SkipDir
		}
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		text, err := os.ReadFile(path)
		for _, match := range actCode.FindAllSubmatch(text, -1) {
			inSource[string(match[1])] = true
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	page, err := os.ReadFile(checkout.Path("docs", "reliability.md"))
	_, section, found := strings.Cut(string(page), "\n## Errors that need a person\n")
	if err != nil || !found {
		t.Fatalf("docs/reliability.md has no section on errors: %v", err)
	}
	for _, match := range documentedRow.FindAllStringSubmatch(section, -1) {
		if !inSource[match[1]] {
			t.Errorf("docs/reliability.md lists %s, which nothing returns with exit code 3", match[1])
		}
		delete(inSource, match[1])
	}
	if len(inSource) > 0 {
		t.Errorf("docs/reliability.md does not say what to do about %v", slices.Sorted(maps.Keys(inSource)))
	}
}
