package lake

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/extension"
)

// Probe finds what would keep a writer from opening or making the lake. It makes, changes and downloads nothing. It
// returns the lake, open for reading, if there is one and it can be read.
func Probe(ctx context.Context, opts Options) (*Lake, []error) {
	opts.Create, opts.ReadOnly = false, true
	scout, err := newLake(opts)
	if err != nil {
		return nil, []error{err}
	}
	exists, data, lookErr := scout.scout(ctx)
	absent := scout.missingExtensions(data)
	problems := []error{lookErr, absent}
	if loc := scout.loc; loc.file != "" {
		problems = append(problems, writable(filepath.Dir(loc.file), true), writable(loc.file, false))
	} else if lookErr == nil {
		problems = append(problems, scout.server.CheckRights(ctx))
	}
	problems = append(problems, scout.Close())

	var l *Lake
	if exists && lookErr == nil && absent == nil {
		if l, err = Open(ctx, opts); errors.Is(err, ErrMissing) {
			data, err = scout.loc.data, nil
		} else if err == nil {
			opts.ReadOnly = false
			data, err = l.data, l.readSettings(ctx, opts)
		}
		problems = append(problems, err)
	}
	switch {
	case isURL(data):
		problems = append(problems, probeStore(ctx, opts, data))
	case data != "":
		problems = append(problems, writable(data, true))
	case !exists && lookErr == nil:
		problems = append(problems, errNoData())
	}
	return l, slices.DeleteFunc(problems, func(err error) bool { return err == nil })
}

// scout is look, and also reads the data path from a catalog file: Open would download the extension for its store.
func (l *Lake) scout(ctx context.Context) (exists bool, data string, err error) {
	exists, data, err = l.look(ctx)
	if !exists || data != "" || l.missingExtensions("") != nil {
		return exists, data, err
	}
	if err = l.start(ctx, l.loc.extensions("")); err == nil {
		err = l.attach(ctx, true)
	}
	if err == nil {
		err = l.readSettings(ctx, l.opts)
	}
	if errors.Is(err, ErrMissing) {
		return false, l.loc.data, nil
	}
	return true, l.data, err
}

func (l *Lake) missingExtensions(data string) error {
	missing := slices.DeleteFunc(l.loc.extensions(data), func(name string) bool { return extension.Present(name, l.opts.ExtensionDir) })
	if len(missing) == 0 {
		return nil
	}
	return fault.New(fault.Act, fault.ExtensionMissing, "DuckDB extensions are not installed, so a sync would have to download them: %s", strings.Join(missing, ", ")).
		WithHint("run `lakeferry extensions install` with the same --extension-dir, if any; --from takes pypi, a folder or a mirror's URL")
}

// writable fails unless this user can write to a file or folder, or could make it.
func writable(path string, folder bool) error {
	const write, enter = 2, 1
	path = filepath.Clean(path)
	info, err := os.Stat(path)
	switch {
	case (errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)) && path != filepath.Dir(path):
		return writable(filepath.Dir(path), true)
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
		return fault.New(fault.Act, fault.LakeUnwritable, "cannot write to %q: %w", path, err).WithHint("give this user write access there, or choose another place")
	}
	return nil
}
