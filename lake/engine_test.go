package lake

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/extension"
	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

func TestCheckExtensionTakesOneThatNeedsAnother(t *testing.T) {
	path := extension.Path(testenv.ExtensionDir(t), "iceberg")
	if err := CheckExtension(t.Context(), path); err != nil {
		t.Fatal(err)
	}
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	content[len(content)/2]++
	spoilt := filepath.Join(t.TempDir(), filepath.Base(path))
	if err := os.WriteFile(spoilt, content, 0o600); err != nil {
		t.Fatal(err)
	}
	if err := CheckExtension(t.Context(), spoilt); fault.CodeOf(err) != "extension_invalid" {
		t.Errorf("a changed file gave %v", err)
	}
}
