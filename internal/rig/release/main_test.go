package release

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/lakeferry/lakeferry/internal/rig/checkout"
	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

// work holds the clone and the installed program, which the tests share because linking DuckDB is slow.
var work string

func TestMain(m *testing.M) {
	testenv.Main(m, func(t testenv.T) {
		var err error
		if work, err = os.MkdirTemp("", "lakeferry-release-"); err != nil {
			t.Fatalf("%v", err)
		}
		t.Cleanup(func() { _ = os.RemoveAll(work) })
	})
}

func clone() string { return filepath.Join(work, "clone") }

// developer returns the environment of somebody who has Go, its module cache, and no network.
func developer() []string {
	environment := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return strings.HasPrefix(entry, "LAKEFERRY_") || strings.HasPrefix(entry, "PG") || strings.HasPrefix(entry, "MAKE")
	})
	return append(environment, "GOBIN="+filepath.Join(work, "bin"), "GOPROXY=off", "GOWORK=off")
}

var installOnce sync.Once

// installed returns the program that `go install` makes from a clone.
func installed(t *testing.T) string {
	t.Helper()
	installOnce.Do(func() {
		copySource(t, clone())
		run(t, clone(), developer(), "go", "install", "./cmd/lakeferry")
	})
	program := filepath.Join(work, "bin", "lakeferry")
	if _, err := os.Stat(program); err != nil {
		t.Fatalf("go install has failed: %v", err)
	}
	return program
}

// copySource copies what a clone would hold if the working tree were committed.
func copySource(t *testing.T, to string) {
	t.Helper()
	ignored := append(strings.Fields(read(t, checkout.Path(".gitignore"))), ".git")
	err := fs.WalkDir(os.DirFS(checkout.Path()), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		skip := slices.ContainsFunc(ignored, func(pattern string) bool {
			name := entry.Name()
			if strings.HasPrefix(pattern, "/") {
				name = path
			}
			matched, _ := filepath.Match(strings.Trim(pattern, "/"), name)
			return matched
		})
		info, err := entry.Info()
		switch {
		case skip && entry.IsDir():
			return fs.SkipDir
		case skip || err != nil:
			return err
		case entry.IsDir():
			return os.MkdirAll(filepath.Join(to, path), 0o755)
		}
		return os.WriteFile(filepath.Join(to, path), []byte(read(t, checkout.Path(path))), info.Mode().Perm())
	})
	if err != nil {
		t.Fatal(err)
	}
}

// run returns a command's standard output, and fails the test unless it succeeds.
func run(t *testing.T, dir string, environment []string, command ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), command[0], command[1:]...)
	var stderr strings.Builder
	cmd.Dir = dir
	cmd.Env = environment
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%.200s: %v\n%s\n%s", strings.Join(command, " "), err, out, stderr.String())
	}
	return string(out)
}

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func write(t *testing.T, path, content string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
		t.Fatal(err)
	}
}

// sourceWithRows returns a database whose table numbers holds 1 to 100.
func sourceWithRows(t *testing.T) string {
	t.Helper()
	source := testenv.Database(t)
	testenv.Exec(t, source, "CREATE TABLE numbers (n int PRIMARY KEY); INSERT INTO numbers SELECT generate_series(1, 100)")
	return source
}
