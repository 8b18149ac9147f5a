package engine

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/apache/arrow-go/v18/parquet/metadata"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/extension"
	"github.com/lakeferry/lakeferry/internal/store"
	"github.com/lakeferry/lakeferry/lake/internal/parquet"
)

// Store is a folder, or a folder in an object store, that both this process and an engine can reach. Its methods take
// whole paths or URLs, and are safe for concurrent use once Grant has returned.
type Store struct {
	// Store is that of root. A lake in an object store may have tables in local folders all the same.
	store.Store
	local   store.Store
	options store.Options

	engine       *Engine
	root         string
	stopRenewing func()
	// prefetcher is nil unless DuckDB keeps what it reads.
	prefetcher *prefetcher
}

// NewStore returns a store that reaches only local folders until Connect is called.
func NewStore(options store.Options) *Store {
	local := store.Local(options.Meter)
	return &Store{Store: local, local: local, options: options, stopRenewing: func() {}}
}

// Open reaches one more folder or folder's URL, which ends with a slash, with the same options and for writing.
func (s *Store) Open(ctx context.Context, root string) (*Store, error) {
	other := NewStore(s.options)
	other.options.Anonymous = false
	other.options.Scope = root
	err := other.Connect(ctx, root)
	if err == nil && other.Remote() {
		err = s.engine.Load(ctx, store.Extension(root))
	}
	if err == nil {
		err = other.Grant(ctx, s.engine, root)
	}
	if err != nil {
		other.Close()
		return nil, err
	}
	return other, nil
}

// Connect finds the store of a folder, and its credentials. It needs no engine, which can start meanwhile.
func (s *Store) Connect(ctx context.Context, folder string) error {
	files, err := store.Open(ctx, folder, s.options)
	if err == nil {
		s.Store = files
	}
	return err
}

// Grant gives an engine the credentials for root, and new ones before those expire, until the store is closed.
func (s *Store) Grant(ctx context.Context, e *Engine, root string) error {
	s.engine = e
	s.root = root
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
			case <-time.After(min(max(time.Until(expires), s.options.Stall/6), time.Minute)):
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
	statements, expires, err := s.Access(ctx)
	if err != nil {
		return expires, err
	}
	if err := s.engine.Exec(ctx, statements...); err != nil {
		return expires, errors.Join(errors.New("DuckDB refused the store's credentials"), ctx.Err()) // its error may quote them
	}
	return expires, nil
}

// Close ends the store's connections, and the renewal of its credentials.
func (s *Store) Close() {
	s.dropPrefetches()
	s.AwaitPrefetches()
	s.stopRenewing()
	s.Store.Close()
}

// of returns the store of a path. It refuses a table or a file that somebody has put in another kind of object store.
func (s *Store) of(path string) (store.Store, error) {
	if !store.IsURL(path) {
		return s.local, nil
	}
	if scheme, _, _ := strings.Cut(path, "://"); !s.Remote() || !strings.HasPrefix(s.root, scheme+"://") {
		return nil, fault.New(fault.Act, fault.LakeUnsupported, "%q is not in the store of the lake's data path, %q", path, s.root).
			WithHint("lakeferry works with one store per lake: move the file, or handle it with DuckDB")
	}
	return s.Store, nil
}

// Make is that of store.Store, with the engine's own scratch folder. An error of write is returned as it is.
func (s *Store) Make(ctx context.Context, path string, write func(local string) (keep bool, err error)) (size int64, err error) {
	files, err := s.of(path)
	if err != nil {
		return 0, err
	}
	var failed error
	size, err = files.Make(ctx, path, s.engine.spill, func(local string) (keep bool, _ error) {
		keep, failed = write(local)
		return keep, failed
	})
	return size, cmp.Or(failed, Explain(err))
}

// Put makes a small file appear whole.
func (s *Store) Put(ctx context.Context, path string, content []byte) error {
	files, err := s.of(path)
	if err != nil {
		return err
	}
	return Explain(files.Put(ctx, path, content))
}

// Read copies a file from an offset on, as store.Store does. Unlike DuckDB, it keeps nothing of it.
func (s *Store) Read(ctx context.Context, path string, from int64, to io.Writer) error {
	files, err := s.of(path)
	if err != nil {
		return err
	}
	return files.Read(ctx, path, from, to)
}

// Get returns the content of a small file.
func (s *Store) Get(ctx context.Context, path string) ([]byte, error) {
	var content bytes.Buffer
	err := s.Read(ctx, path, 0, &content)
	return content.Bytes(), err
}

// Footer returns that of a Parquet file of some size.
func (s *Store) Footer(ctx context.Context, path string, size int64) (*metadata.FileMetaData, error) {
	footer, _, err := parquet.ReadFooter(&fileEnd{from: size, read: func(from int64, to io.Writer) error {
		return s.Read(ctx, path, from, to)
	}}, size)
	return footer, err
}

// fileEnd reads at the end of a file, with one request for most footers.
type fileEnd struct {
	read func(from int64, to io.Writer) error
	// content is the file from the offset from on.
	from    int64
	content bytes.Buffer
}

func (f *fileEnd) ReadAt(p []byte, offset int64) (int, error) {
	const usualFooter = 64 << 10
	if offset < f.from {
		f.from = max(min(offset, f.from-usualFooter), 0)
		f.content.Reset()
		if err := f.read(f.from, &f.content); err != nil {
			return 0, err
		}
	}
	return bytes.NewReader(f.content.Bytes()).ReadAt(p, offset-f.from)
}

// List visits the files whose path starts with prefix, as store.Store does.
func (s *Store) List(ctx context.Context, prefix string, visit func(store.File)) error {
	files, err := s.of(prefix)
	if err != nil {
		return err
	}
	return Explain(files.List(ctx, prefix, visit))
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
		return Explain(err)
	}
	return s.Store.Remove(ctx, remote)
}

// CheckVortex fails unless DuckDB could read Vortex files under the data path. Its reader has a client of its own,
// which ignores DuckDB's secrets.
func (s *Store) CheckVortex() error {
	if !s.Remote() {
		return nil
	}
	missing, ok := store.MissingVariables(s.Store)
	if !ok || !strings.HasPrefix(s.root, "s3://") {
		return fault.New(fault.Usage, fault.FormatUnsupported, "Vortex tables need a data path that is a folder or starts with s3://").
			WithHint("keep the table in Parquet")
	}
	if len(missing) > 0 {
		return fault.New(fault.Usage, fault.FormatUnsupported, "DuckDB's Vortex reader finds the store only through environment variables").
			WithHint("set %s", strings.Join(missing, " "))
	}
	return nil
}

// LoadVortex loads the extension that reads and writes Vortex files. It costs nothing the second time.
func (s *Store) LoadVortex(ctx context.Context) error {
	if err := s.CheckVortex(); err != nil {
		return err
	}
	return s.engine.Load(ctx, extension.Vortex)
}

var lacksVortex = regexp.MustCompile(`^Table Function with name "?read_vortex\b`)

// WithVortex calls read, and once more if it needed the Vortex extension, which takes long to load.
func (s *Store) WithVortex(ctx context.Context, read func() error) error {
	err := read()
	if f := Dissect(err); f.Kind != "Catalog" || !lacksVortex.MatchString(f.Core) {
		return err
	}
	if err := s.LoadVortex(ctx); err != nil {
		return err
	}
	return read()
}
