package testenv

import (
	"os"
	"path/filepath"

	"github.com/lakeferry/lakeferry/internal/extension"
	"github.com/lakeferry/lakeferry/internal/rig/checkout"
)

// ExtensionDir returns a folder that holds every extension, so that no test downloads one: LAKEFERRY_EXTENSION_DIR,
// else the one that `make` fills, else DuckDB's own.
func ExtensionDir(t T) string {
	t.Helper()
	candidates := []string{checkout.Path(".cache", "extensions"), extension.DuckDBDir()}
	if dir := os.Getenv("LAKEFERRY_EXTENSION_DIR"); dir != "" {
		candidates = []string{dir}
	}
	for _, dir := range candidates {
		if absolute, err := filepath.Abs(dir); err == nil && dir != "" && complete(dir) {
			return absolute
		}
	}
	t.Fatalf("DuckDB's extensions %v are not all in any of %q: run `make test`, or `lakeferry extensions install --from pypi`",
		extension.Names(), candidates)
	return ""
}

func complete(dir string) bool {
	for _, name := range extension.Names() {
		if _, err := os.Stat(extension.Path(dir, name)); err != nil {
			return false
		}
	}
	return true
}
