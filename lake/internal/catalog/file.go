package catalog

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/lakeferry/lakeferry/internal/store"
	"github.com/lakeferry/lakeferry/lake/internal/engine"
	"github.com/lakeferry/lakeferry/lake/internal/lock"
	"github.com/lakeferry/lakeferry/lake/internal/pgcatalog"
)

// file is what the catalogs in a local file have in common. The outcome of their commits is always known.
type file struct{ base }

func newFile(b base, prefix string) file {
	b.target = prefix + b.loc.file
	b.address = "the path"
	b.useLock(lock.File{Path: b.loc.file + ".lock"})
	return file{b}
}

func (f *file) Look(context.Context) (exists bool, data string, err error) {
	if _, err = os.Stat(f.loc.file); errors.Is(err, fs.ErrNotExist) {
		return false, f.loc.data, nil
	} else if err != nil {
		return false, "", f.unusable(err)
	}
	return true, "", nil
}

func (f *file) CheckRights(context.Context, bool) []error {
	return []error{store.Writable(filepath.Dir(f.loc.file), true), store.Writable(f.loc.file, false)}
}

func (f *file) Holds(*pgcatalog.Identity, string, string) bool { return false }

// attachFile makes the catalog's folder and takes the lock if it may make a lake, because two processes must not both
// set up its tables.
func (f *file) attachFile(ctx context.Context, creating func() error, more ...string) error {
	if f.opts.Create {
		if err := os.MkdirAll(filepath.Dir(f.loc.file), 0o777); err != nil {
			return f.unusable(err)
		}
		unlock, err := f.Lock(ctx)
		if err != nil {
			return err
		}
		defer unlock()
	}
	return f.attach(ctx, f.target, creating, more...)
}

func (f *file) Settle(context.Context) error { return nil }

func (f *file) Commit(ctx context.Context, s engine.Session) error { return s.Exec(ctx, "COMMIT") }

func (f *file) Close() {}

// underLock runs work on the catalog's file under the catalog lock.
func (f *file) underLock(ctx context.Context, work func() error) error {
	unlock, err := f.Lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	defer f.taker.Computing()()
	return work()
}

// resolved follows the links in a path, if it can.
func resolved(path string) string {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	}
	return path
}
