package store

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/lakeferry/lakeferry/fault"
)

// local is the Store of this machine's folders. DuckDB needs nothing to reach them.
type local struct{ meter Meter }

// Local returns the store of this machine's folders. The meter may be nil.
func Local(meter Meter) Store { return local{cmp.Or[Meter](meter, noMeter{})} }

func (local) Remote() bool { return false }

func (local) Make(_ context.Context, path, _ string, write func(local string) (bool, error)) (size int64, err error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return 0, err
	}
	keep, err := write(path)
	if err == nil && keep {
		var info fs.FileInfo
		if info, err = os.Stat(path); err == nil {
			size = info.Size()
			err = Sync(path)
		}
	}
	if err != nil || !keep {
		_ = os.Remove(path) // it may never have been made
	}
	return size, err
}

func (local) Put(_ context.Context, path string, content []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	draft := path + ".draft"
	if err := errors.Join(os.WriteFile(draft, content, 0o666), Sync(draft)); err != nil {
		_ = os.Remove(draft) // it may never have been made
		return err
	}
	return os.Rename(draft, path)
}

func (local) Read(_ context.Context, path string, from int64, to io.Writer) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := file.Seek(from, io.SeekStart); err != nil {
		return err
	}
	_, err = io.Copy(to, file)
	return err
}

func (local) List(ctx context.Context, prefix string, visit func(File)) error {
	folder, _ := filepath.Split(prefix)
	return filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return errors.Join(IgnoreMissing(err), ctx.Err())
		}
		path = folder + strings.TrimPrefix(path, filepath.Clean(folder)+"/")
		if !strings.HasPrefix(path, prefix) {
			return nil
		}
		info, err := entry.Info()
		if err == nil {
			visit(File{Path: path, Size: info.Size(), Modified: info.ModTime()})
		}
		return IgnoreMissing(err)
	})
}

func (l local) Remove(_ context.Context, paths []string) error {
	for _, path := range paths {
		if err := IgnoreMissing(os.Remove(path)); err != nil {
			return err
		}
		l.meter.Step()
	}
	return nil
}

func (local) CheckRights(_ context.Context, folder string) error { return Writable(folder, true) }

func (local) Probe(context.Context, string) (removing, err error) { return nil, nil }

func (local) Access(context.Context) ([]string, time.Time, error) { return nil, time.Time{}, nil }

func (local) ReaderSQL() (extensions, statements []string) { return nil, nil }

func (local) Close() {}

// Writable fails unless this user can write to a file or folder, or could make it.
func Writable(path string, folder bool) error {
	const write, enter = 2, 1
	path = filepath.Clean(path)
	info, err := os.Stat(path)
	switch {
	case (errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)) && path != filepath.Dir(path):
		return Writable(filepath.Dir(path), true)
	case err != nil:
		err = errors.Unwrap(err)
	case folder && !info.IsDir():
		err = syscall.ENOTDIR
	case folder:
		err = syscall.Access(path, write|enter)
	default:
		err = syscall.Access(path, write)
	}
	if err != nil {
		return fault.New(fault.Act, fault.LakeUnwritable, "cannot write to %q: %w", path, err).
			WithHint("give this user write access there, or choose another place")
	}
	return nil
}

// Sync flushes a local file or folder to its disk.
func Sync(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

// MostSyncs is how many calls of Sync to make side by side. A file system serves them with one write to its journal.
const MostSyncs = 16

// IgnoreMissing returns nil for the error that a file does not exist.
func IgnoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
