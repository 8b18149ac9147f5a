// Package checkout locates the source tree, for the tests and tools that run inside it.
package checkout

import (
	"bytes"
	"os"
	"path/filepath"
)

// root is found at start-up because tests change their working directory.
var root = findRoot()

// Path joins elem to the top of the source tree. It is empty if the process was started outside the tree.
func Path(elem ...string) string {
	if root == "" {
		return ""
	}
	return filepath.Join(append([]string{root}, elem...)...)
}

func findRoot() string {
	dir, err := os.Getwd()
	if err != nil {
		return ""
	}
	for {
		mod, err := os.ReadFile(filepath.Join(dir, "go.mod"))
		if err == nil && bytes.HasPrefix(mod, []byte("module github.com/lakeferry/lakeferry")) {
			return dir
		}
		parent := filepath.Dir(dir)
		if parent == dir {
			return ""
		}
		dir = parent
	}
}
