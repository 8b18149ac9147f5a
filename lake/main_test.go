package lake

import (
	"path/filepath"
	"testing"

	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// freshLake makes a folder lake that is closed and removed when the test ends.
func freshLake(t *testing.T) *Lake {
	t.Helper()
	return openLake(t, Options{Location: filepath.Join(t.TempDir(), "lake"), Create: true})
}

// openLake opens a lake with the tests' extensions, and closes it when the test ends.
func openLake(t *testing.T, opts Options) *Lake {
	t.Helper()
	opts.ExtensionDir = testenv.ExtensionDir(t)
	l, err := Open(t.Context(), opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := l.Close(); err != nil {
			t.Errorf("close the lake: %v", err)
		}
	})
	return l
}
