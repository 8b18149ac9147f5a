package lake

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/objstore"
)

// openStore reaches the store of a data path, unless it has done so or there is none. A writer also tries its rights.
func (l *Lake) openStore(ctx context.Context, data string) error {
	if l.store != nil || objstore.Extension(data) == "" {
		return nil
	}
	store, err := objstore.Open(ctx, data, l.opts.store())
	if l.store = store; err != nil || l.opts.ReadOnly {
		return err
	}
	removing, err := objstore.Probe(ctx, store, data)
	if hasCode(removing, fault.StoreUnreachable) {
		return removing
	} else if removing != nil {
		l.warn("files that the lake no longer needs will stay in the store: %v", removing)
	}
	return err
}

// probeStore fails unless there are credentials that may list a data path. It writes nothing.
func probeStore(ctx context.Context, opts Options, data string) error {
	opts.ReadOnly = false
	store, err := objstore.Open(ctx, data, opts.store())
	if err != nil {
		return err
	}
	defer store.Close()
	return store.List(ctx, data+".lakeferry-probe", func(objstore.Object) {})
}

// grantAccess gives DuckDB the store's credentials, and new ones before those expire, until the lake is closed.
func (l *Lake) grantAccess(ctx context.Context) error {
	if l.store == nil {
		return nil
	}
	if objstore.Extension(l.data) == "httpfs" {
		// DuckDB tries a request three times, so that all of them together take the stall timeout.
		err := l.Exec(ctx, "SET GLOBAL http_retries = 2", fmt.Sprintf("SET GLOBAL http_timeout = %d", max(int(l.opts.stall().Seconds()/3), 1)))
		if err != nil {
			return err
		}
	}
	expires, err := l.passCredentials(ctx)
	if err != nil || expires.IsZero() {
		return err
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stopped := make(chan struct{})
	l.stopRenewing = func() { cancel(); <-stopped }
	go func() {
		defer close(stopped)
		for {
			// Timers stand still while a machine sleeps, so the wait is short.
			select {
			case <-time.After(min(max(time.Until(expires), l.opts.stall()/6), time.Minute)):
			case <-ctx.Done():
				return
			}
			// If failures last until the credentials expire, the next use of the store reports that.
			if next, err := l.passCredentials(ctx); err == nil {
				expires = next
			}
		}
	}()
	return nil
}

func (l *Lake) passCredentials(ctx context.Context) (expires time.Time, err error) {
	statements, expires, err := l.store.Access(ctx)
	if err != nil {
		return expires, err
	}
	if err := l.Exec(ctx, statements...); err != nil {
		return expires, errors.Join(errors.New("DuckDB refused the store's credentials"), ctx.Err()) // its error may quote them
	}
	return expires, nil
}

// upload copies a local file to the store.
func (l *Lake) upload(ctx context.Context, local, url string) error {
	if err := l.checkInStore(url); err != nil {
		return err
	}
	file, err := os.Open(local)
	if err != nil {
		return explain(err)
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return explain(err)
	}
	defer l.turns.Transferring()()
	return l.store.Put(ctx, url, io.NewSectionReader(file, 0, info.Size()))
}

// storedFile is a file under the data path.
type storedFile struct {
	// path is a URL or a local path, as the catalog would spell it.
	path     string
	size     int64
	modified time.Time
}

// listFiles calls visit, in no order, for every file at any depth whose path starts with prefix. The prefix is a
// folder with its trailing slash, and may go on with the start of a name. A missing folder has no files.
func (l *Lake) listFiles(ctx context.Context, prefix string, visit func(storedFile)) error {
	if isURL(prefix) {
		if err := l.checkInStore(prefix); err != nil {
			return err
		}
		return l.store.List(ctx, prefix, func(o objstore.Object) { visit(storedFile{path: o.URL, size: o.Size, modified: o.Modified}) })
	}
	folder, _ := filepath.Split(prefix)
	return explain(filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return errors.Join(ignoreMissing(err), ctx.Err())
		}
		if path = folder + strings.TrimPrefix(path, filepath.Clean(folder)+"/"); !strings.HasPrefix(path, prefix) {
			return nil
		}
		info, err := entry.Info()
		if err == nil {
			visit(storedFile{path: path, size: info.Size(), modified: info.ModTime()})
		}
		return ignoreMissing(err)
	}))
}

// removeFiles removes the files that exist among paths.
func (l *Lake) removeFiles(ctx context.Context, paths []string) error {
	var urls []string
	for _, path := range paths {
		if isURL(path) {
			if err := l.checkInStore(path); err != nil {
				return err
			}
			urls = append(urls, path)
		} else if err := ignoreMissing(os.Remove(path)); err != nil {
			return explain(err)
		}
		l.turns.Step()
	}
	defer l.turns.Transferring()()
	return objstore.RemoveAll(ctx, l.store, urls)
}

// checkInStore refuses the URL of a table or a file that somebody has put in another kind of store than the lake's.
func (l *Lake) checkInStore(url string) error {
	if scheme, _, _ := strings.Cut(url, "://"); l.store == nil || !strings.HasPrefix(l.data, scheme+"://") {
		return fault.New(fault.Act, fault.LakeUnsupported, "%q is not in the store of the lake's data path, %q", url, l.data).
			WithHint("lakeferry works with one store per lake: move the file, or handle it with DuckDB")
	}
	return nil
}
