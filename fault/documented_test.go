package fault

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/lakeferry/lakeferry/internal/rig/checkout"
)

var (
	codeConstant  = regexp.MustCompile(`(?m)^\t(\w+) +Code = "(\w+)"`)
	documentedRow = regexp.MustCompile("(?m)^\\| `(\\w+)` \\| ([\\d, ]+) \\| [^|]+ \\| [^|]+ \\|$")
	// exitAndCode finds the places that give a code together with a constant exit code.
	exitAndCode = regexp.MustCompile(`fault\.(Retry|Usage|Act|Busy|Differs|Interrupted|OfSetting)[,(]\s*fault\.(\w+)`)

	exits = map[string]Exit{
		"Retry": Retry, "Usage": Usage, "Act": Act, "Busy": Busy, "Differs": Differs, "Interrupted": Interrupted, "OfSetting": Usage,
	}
)

func matches(t *testing.T, pattern *regexp.Regexp, path string) [][]string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return pattern.FindAllStringSubmatch(string(text), -1)
}

// documentedExits returns the exit codes that docs/errors.md gives, by the name of each code's constant.
func documentedExits(t *testing.T) map[string][]string {
	t.Helper()
	constants := map[string]string{}
	for _, match := range matches(t, codeConstant, "code.go") {
		constants[match[2]] = match[1]
	}
	documented := map[string][]string{}
	for _, row := range matches(t, documentedRow, checkout.Path("docs", "errors.md")) {
		if constants[row[1]] == "" {
			t.Errorf("docs/errors.md lists %s twice, or it is no code", row[1])
		}
		documented[constants[row[1]]] = strings.Split(row[2], ", ")
		delete(constants, row[1])
	}
	for code := range constants {
		t.Errorf("docs/errors.md has no row with the exit code, cause and remedy of %s", code)
	}
	return documented
}

func TestEveryCodeIsDocumentedWithItsExitCodes(t *testing.T) {
	documented := documentedExits(t)
	root := checkout.Path()
	found := 0
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != root && strings.HasPrefix(entry.Name(), ".") {
			return fs.SkipDir
		}
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		for _, match := range matches(t, exitAndCode, path) {
			listed, isCode := documented[match[2]]
			if exit := strconv.Itoa(int(exits[match[1]])); isCode && !slices.Contains(listed, exit) {
				t.Errorf("%s gives %s the exit code %s, and docs/errors.md only %v", path, match[2], exit, listed)
			}
			found++
		}
		return nil
	})
	if err != nil || found < len(documented) {
		t.Fatalf("found only %d places that make an error: %v", found, err)
	}
}
