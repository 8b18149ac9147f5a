// Package testenv gives tests real Postgres servers, object stores, Temporal and DuckDB's extensions. What it cannot provide
// fails the test; nothing is skipped. A package that uses it must call Main from its TestMain.
package testenv

import (
	"fmt"
	"os"
	"slices"
	"testing"

	"go.uber.org/goleak"
)

// T is the part of testing.TB that this package needs. A *rapid.T has it too.
type T interface {
	Helper()
	Cleanup(func())
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
}

// Main runs the tests as Run does, and exits.
func Main(m *testing.M, setups ...func(T)) {
	os.Exit(Run(m, setups...))
}

// Run runs the tests, stops the shared servers, checks that no goroutine is left, and returns the exit code.
//
// The setups run first, with a T that lasts until all tests have ended. They serve Example functions, which have
// no T of their own.
func Run(m *testing.M, setups ...func(T)) int {
	var whole wholeRun
	isolate(&whole)
	for _, setup := range setups {
		setup(&whole)
	}
	code := m.Run()
	whole.finish()
	if code == 0 {
		if err := goleak.Find(); err != nil {
			whole.Errorf("%v", err)
		}
	}
	if whole.failed {
		return 1
	}
	return code
}

// wholeRun is the T of a test binary.
type wholeRun struct {
	cleanups []func()
	failed   bool
}

func (*wholeRun) Helper() {}

func (w *wholeRun) Cleanup(cleanup func()) { w.cleanups = append(w.cleanups, cleanup) }

func (w *wholeRun) Errorf(format string, args ...any) {
	w.failed = true
	fmt.Fprintf(os.Stderr, "testenv: %s\n", fmt.Sprintf(format, args...))
}

func (w *wholeRun) Fatalf(format string, args ...any) {
	w.Errorf(format, args...)
	w.finish()
	os.Exit(1)
}

func (w *wholeRun) finish() {
	cleanups := w.cleanups
	w.cleanups = nil
	for _, cleanup := range slices.Backward(cleanups) {
		cleanup()
	}
	if err := stopShared(); err != nil {
		w.Errorf("stop Postgres: %v", err)
	}
	if err := stopSharedS3(); err != nil {
		w.Errorf("stop SeaweedFS: %v", err)
	}
	if err := stopSharedTemporal(); err != nil {
		w.Errorf("stop Temporal: %v", err)
	}
}
