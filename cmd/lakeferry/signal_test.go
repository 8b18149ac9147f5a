package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/lakeferry/lakeferry/internal/rig/pgserver"
	"github.com/lakeferry/lakeferry/internal/rig/testenv"
	"github.com/lakeferry/lakeferry/loader"
)

func exitCode(t *testing.T, err error) int {
	t.Helper()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return exit.ExitCode()
	}
	if err != nil {
		t.Fatal(err)
	}
	return 0
}

func TestSignalStopsASyncCleanly(t *testing.T) {
	// An open transaction holds up the slots of its whole server, so this test has its own.
	source := testenv.StartPostgres(t, pgserver.Options{}).URL("postgres")
	testenv.Exec(t, source, `CREATE TABLE orders (id int PRIMARY KEY)`)
	blocker, observer := testenv.Connect(t, source), testenv.Connect(t, source)

	args := []string{"sync", source, filepath.Join(t.TempDir(), "lake"), "--json", "--extension-dir", testenv.ExtensionDir(t)}

	for _, signal := range []os.Signal{os.Interrupt, syscall.SIGTERM} {
		if _, err := blocker.Exec(t.Context(), `BEGIN; SELECT pg_current_xact_id()`); err != nil {
			t.Fatal(err)
		}
		var stdout bytes.Buffer
		sync := exec.CommandContext(t.Context(), "lakeferry", args...)
		sync.Stdout = &stdout
		if err := sync.Start(); err != nil {
			t.Fatal(err)
		}
		for waiting, deadline := false, time.Now().Add(time.Minute); !waiting; time.Sleep(10 * time.Millisecond) {
			err := observer.QueryRow(t.Context(), `SELECT EXISTS (SELECT FROM pg_locks WHERE NOT granted)`).Scan(&waiting)
			if err != nil || time.Now().After(deadline) {
				t.Fatalf("the sync did not come to wait for the open transaction: %v", err)
			}
		}

		if signal == os.Interrupt {
			if code := exitCode(t, exec.CommandContext(t.Context(), "lakeferry", args...).Run()); code != 4 {
				t.Errorf("a second run at the same time exits with %d, want 4", code)
			}
		}

		if err := sync.Process.Signal(signal); err != nil {
			t.Fatal(err)
		}
		code := exitCode(t, sync.Wait())
		var report loader.Report
		if err := json.Unmarshal(stdout.Bytes(), &report); err != nil || code != 130 || report.Error == nil || report.Error.Code != "interrupted" {
			t.Fatalf("%v: exit code %d, stdout %s", signal, code, &stdout)
		}

		if _, err := blocker.Exec(t.Context(), `COMMIT`); err != nil {
			t.Fatal(err)
		}
	}
	if out, err := exec.CommandContext(t.Context(), "lakeferry", args...).CombinedOutput(); err != nil {
		t.Fatalf("the run after the signals: %v\n%s", err, out)
	}
}

func TestSecondSignalEndsAStuckProcess(t *testing.T) {
	source, lake := testenv.Database(t), t.TempDir()
	testenv.Exec(t, source, `CREATE TABLE orders (id int PRIMARY KEY)`)
	t.Setenv("LAKEFERRY_EXTENSION_DIR", testenv.ExtensionDir(t))
	if out, err := exec.CommandContext(t.Context(), "lakeferry", "sync", source, lake).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}

	// The value is larger than a pipe and is read only in part, so the write blocks and ignores the context.
	query := exec.CommandContext(t.Context(), "lakeferry", "query", lake, `SELECT repeat('x', 4000000)`, "--format", "csv")
	stdout, err := query.StdoutPipe()
	if err := errors.Join(err, query.Start()); err != nil {
		t.Fatal(err)
	}
	if _, err := io.CopyN(io.Discard, stdout, 1); err != nil {
		t.Fatal(err)
	}
	// Two signals of one kind could be merged into one.
	if err := errors.Join(query.Process.Signal(os.Interrupt), query.Process.Signal(syscall.SIGTERM)); err != nil {
		t.Fatal(err)
	}
	if code := exitCode(t, query.Wait()); code != 130 {
		t.Errorf("exit code %d, want 130", code)
	}
}
