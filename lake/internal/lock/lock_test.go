package lock

import (
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/gofrs/flock"

	"github.com/lakeferry/lakeferry/fault"
)

func takerOf(lock Lock) *Taker {
	return NewTaker(lock, "test", time.Second, slog.New(slog.DiscardHandler))
}

func TestAHolderThatWaitsForItselfGetsAnError(t *testing.T) {
	t.Parallel()
	taker := takerOf(File{filepath.Join(t.TempDir(), "lock")})
	release, err := taker.Take(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer release()
	for attempt, limit := range []time.Duration{time.Minute, Patience(time.Second)} {
		began := time.Now()
		_, err := taker.Take(t.Context())
		if failure, ok := errors.AsType[*fault.Error](err); !ok || failure.Code != "lake_locked" || time.Since(began) >= limit {
			t.Errorf("attempt %d: got %v after %s", attempt, err, time.Since(began))
		}
	}
}

func TestATransferIsProgress(t *testing.T) {
	t.Parallel()
	lock := File{filepath.Join(t.TempDir(), "lock")}
	holder := takerOf(lock)
	release, err := holder.Take(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer holder.Transferring()()
	time.AfterFunc(2*Patience(time.Second), release)
	release, err = takerOf(lock).Take(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	release()
	if left := lock.waiterFiles(); len(left) > 0 {
		t.Errorf("the waiter has left %v", left)
	}
}

func TestTheNotesOfKilledProcessesAreNotBelieved(t *testing.T) {
	t.Parallel()
	lock := File{filepath.Join(t.TempDir(), "lock")}
	dead := self("killed")
	dead.PID = 1 << 30
	for _, path := range []string{lock.Path, lock.Path + waiterMark + "X"} {
		if err := os.WriteFile(path, []byte(dead.Note()), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if state, err := lock.Look(t.Context()); err != nil || state.Holder != nil {
		t.Errorf("the free lock shows %+v, %v", state, err)
	}
	silent := flock.New(lock.Path)
	if err := silent.Lock(); err != nil {
		t.Fatal(err)
	}
	defer silent.Close()
	state, err := lock.Look(t.Context())
	if err != nil || state.Holder == nil || len(state.Waiters) > 0 || runtime.GOOS == "linux" && state.Holder.PID != os.Getpid() {
		t.Errorf("a holder without a note shows as %+v with the waiters %v: %v", state.Holder, state.Waiters, err)
	}
}
