package lake

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/store"
	"github.com/lakeferry/lakeferry/lake/internal/engine"
)

// Store is a folder, or a folder in an object store, that both this process and the lake's DuckDB can reach.
// Its methods take whole paths or URLs, and are safe for concurrent use.
type Store struct {
	lake *Lake
	root string
	// files is the store of root. A lake in an object store may have tables in local folders all the same.
	files, local store.Store
	// partBytes limits the records that wait in one local file for their upload. Without it they could fill the disk.
	partBytes    int64
	stopRenewing func()
}

// StoredFile is a file in a Store.
type StoredFile struct {
	// Path is a URL or a local path, as the catalog would spell it.
	Path     string
	Size     int64
	Modified time.Time
}

// Store returns the store of the lake's data path. It is closed with the lake.
func (l *Lake) Store() *Store { return l.store }

// OpenStore reaches one more folder or folder's URL, which ends with a slash, with the lake's options and for writing.
func (l *Lake) OpenStore(ctx context.Context, root string) (*Store, error) {
	options := l.opts.store()
	options.Anonymous = false
	options.Scope = root
	s := l.newStore(root)
	err := s.connect(ctx, root, options)
	if err == nil && s.Remote() {
		err = l.engine.Load(ctx, store.Extension(root))
	}
	if err == nil {
		err = s.grantAccess(ctx)
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (l *Lake) newStore(root string) *Store {
	local := store.Local(l.catalog.Taker())
	return &Store{lake: l, root: root, files: local, local: local, partBytes: 512 << 20, stopRenewing: func() {}}
}

func (s *Store) connect(ctx context.Context, folder string, options store.Options) error {
	options.Meter = s.lake.catalog.Taker()
	files, err := store.Open(ctx, folder, options)
	if err == nil {
		s.files = files
	}
	return err
}

// grantAccess gives DuckDB the store's credentials, and new ones before those expire, until the store is closed.
func (s *Store) grantAccess(ctx context.Context) error {
	expires, err := s.passCredentials(ctx)
	if err != nil || expires.IsZero() {
		return err
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var renewing sync.WaitGroup
	s.stopRenewing = func() {
		cancel()
		renewing.Wait()
	}
	renewing.Go(func() {
		for {
			// Timers stand still while a machine sleeps, so the wait is short.
			select {
			case <-time.After(min(max(time.Until(expires), s.lake.opts.stall()/6), time.Minute)):
			case <-ctx.Done():
				return
			}
			// If failures last until the credentials expire, the next use of the store reports that.
			if next, err := s.passCredentials(ctx); err == nil {
				expires = next
			}
		}
	})
	return nil
}

func (s *Store) passCredentials(ctx context.Context) (expires time.Time, err error) {
	statements, expires, err := s.files.Access(ctx)
	if err != nil {
		return expires, err
	}
	if err := s.lake.Exec(ctx, statements...); err != nil {
		return expires, errors.Join(errors.New("DuckDB refused the store's credentials"), ctx.Err()) // its error may quote them
	}
	return expires, nil
}

// Close ends the store's connections, and the renewal of its credentials.
func (s *Store) Close() {
	s.stopRenewing()
	s.files.Close()
}

// Remote reports whether the store is an object store.
func (s *Store) Remote() bool { return s.files.Remote() }

// of returns the store of a path. It refuses a table or a file that somebody has put in another kind of object store.
func (s *Store) of(path string) (store.Store, error) {
	if !store.IsURL(path) {
		return s.local, nil
	}
	if scheme, _, _ := strings.Cut(path, "://"); !s.Remote() || !strings.HasPrefix(s.root, scheme+"://") {
		return nil, fault.New(fault.Act, fault.LakeUnsupported, "%q is not in the store of the lake's data path, %q", path, s.root).
			WithHint("lakeferry works with one store per lake: move the file, or handle it with DuckDB")
	}
	return s.files, nil
}

// Make has write create a file at a local path, makes it durable at path, and returns its size. No file is left if write
// fails or does not want to keep it. An error of write is returned as it is.
func (s *Store) Make(ctx context.Context, path string, write func(local string) (keep bool, err error)) (size int64, err error) {
	files, err := s.of(path)
	if err != nil {
		return 0, err
	}
	var failed error
	size, err = files.Make(ctx, path, s.lake.engine.Spill(), func(local string) (keep bool, _ error) {
		keep, failed = write(local)
		return keep, failed
	})
	return size, cmp.Or(failed, engine.Explain(err))
}

// Put makes a small file appear whole.
func (s *Store) Put(ctx context.Context, path string, content []byte) error {
	files, err := s.of(path)
	if err != nil {
		return err
	}
	return engine.Explain(files.Put(ctx, path, content))
}

// List calls visit, in no order, for every file at any depth whose path starts with prefix. The prefix is a folder with
// its trailing slash, and may go on with the start of a name. A missing folder has no files.
func (s *Store) List(ctx context.Context, prefix string, visit func(StoredFile)) error {
	files, err := s.of(prefix)
	if err != nil {
		return err
	}
	return engine.Explain(files.List(ctx, prefix, func(file store.File) { visit(StoredFile(file)) }))
}

// Remove removes the files that exist among paths.
func (s *Store) Remove(ctx context.Context, paths []string) error {
	var local, remote []string
	for _, path := range paths {
		switch files, err := s.of(path); {
		case err != nil:
			return err
		case files.Remote():
			remote = append(remote, path)
		default:
			local = append(local, path)
		}
	}
	if err := s.local.Remove(ctx, local); err != nil {
		return engine.Explain(err)
	}
	return s.files.Remove(ctx, remote)
}
