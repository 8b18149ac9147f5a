package lock

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/gofrs/flock"
)

// File is the lock of a catalog that is a file. The holder's note is in the lock file. Each waiter has a file of its
// own beside it, which counts only while it is locked, so a killed one leaves nothing that misleads.
type File struct{ Path string }

const (
	pollEvery = 20 * time.Millisecond
	// queueAfter spares the waits that are over before anybody could look.
	queueAfter = 200 * time.Millisecond
	waiterMark = ".wait-"
	// noteBytes is the length to which notes are padded, so that one write replaces the whole of the one before.
	noteBytes = 256
)

// Take implements Lock.
func (f File) Take(ctx context.Context, waiter Process) (Hold, error) {
	lock := flock.New(f.Path, flock.SetPermissions(0o666))
	brief, cancel := context.WithTimeout(ctx, queueAfter)
	defer cancel()
	_, err := lock.TryLockContext(brief, pollEvery)
	if errors.Is(err, context.DeadlineExceeded) {
		defer f.queue(waiter)()
		_, err = lock.TryLockContext(ctx, pollEvery)
	}
	if err != nil {
		return nil, err
	}
	return holdOn(lock), nil
}

// queue lists a waiter until leave is called. One that cannot be listed waits all the same.
func (f File) queue(waiter Process) (leave func()) {
	for _, path := range f.waiterFiles() {
		// A file that is still empty may be about to be locked.
		_, noted := readNote(path)
		if held, err := isLocked(path); noted && err == nil && !held {
			_ = os.Remove(path)
		}
	}
	lock := flock.New(f.Path+waiterMark+rand.Text(), flock.SetPermissions(0o666))
	if err := lock.Lock(); err != nil {
		return func() {}
	}
	place := holdOn(lock)
	place.Publish(waiter)
	return func() {
		_ = os.Remove(lock.Path())
		place.Release()
	}
}

func (f File) waiterFiles() []string {
	folder, name := filepath.Split(f.Path)
	entries, _ := os.ReadDir(folder) // without the right to list it, no waiter is known
	var paths []string
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), name+waiterMark) {
			paths = append(paths, folder+entry.Name())
		}
	}
	return paths
}

// Look implements Lock.
func (f File) Look(context.Context) (State, error) {
	held, err := isLocked(f.Path)
	if err != nil || !held {
		return State{}, err
	}
	holder := f.holder()
	state := State{Holder: &holder}
	for _, path := range f.waiterFiles() {
		waiter, noted := readNote(path)
		if held, _ := isLocked(path); held && noted {
			state.Waiters = append(state.Waiters, waiter)
		}
	}
	slices.SortFunc(state.Waiters, func(a, b Process) int { return a.Since.Compare(b.Since) })
	return state, nil
}

// holder goes by the note, unless a killed process has left it and one that writes none has the lock now.
func (f File) holder() Process {
	noted, ok := readNote(f.Path)
	if ok && (noted.Host != hostname() || !errors.Is(syscall.Kill(noted.PID, 0), syscall.ESRCH)) {
		return noted
	}
	return cmp.Or(lockedBy(f.Path), noted)
}

// isLocked has a free lock for an instant, in shared mode, which costs a writer at most one more attempt.
func isLocked(path string) (bool, error) {
	probe := flock.New(path, flock.SetFlag(os.O_RDONLY))
	defer probe.Close()
	free, err := probe.TryRLock()
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return !free, err
}

func readNote(path string) (Process, bool) {
	note, _ := os.ReadFile(path) // what cannot be read is no note
	return ParseNote(string(note))
}

type fileHold struct {
	lock *flock.Flock
	// notes is nil if this user may only read the file, which is enough to lock it.
	notes *os.File
}

func holdOn(lock *flock.Flock) fileHold {
	notes, _ := os.OpenFile(lock.Path(), os.O_WRONLY, 0)
	return fileHold{lock, notes}
}

func (g fileHold) Publish(holder Process) {
	if g.notes != nil {
		_, _ = g.notes.WriteAt(fmt.Appendf(nil, "%-*s\n", noteBytes-1, holder.Note()), 0)
	}
}

func (g fileHold) Release() {
	if g.notes != nil {
		_ = g.notes.Truncate(0) // or a holder that leaves no note would be taken for this one
		_ = g.notes.Close()
	}
	_ = g.lock.Close()
}
