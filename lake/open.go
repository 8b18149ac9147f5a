package lake

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/jackc/pgx/v5/pgconn"
	"golang.org/x/sync/errgroup"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/extension"
	"github.com/lakeferry/lakeferry/internal/store"
	"github.com/lakeferry/lakeferry/internal/term"
	"github.com/lakeferry/lakeferry/lake/internal/catalog"
	"github.com/lakeferry/lakeferry/lake/internal/engine"
	"github.com/lakeferry/lakeferry/lake/internal/meta"
	"github.com/lakeferry/lakeferry/lake/internal/pgcatalog"
)

// Alias is the name under which a Session knows the lake.
const Alias = meta.Alias

// Lake is an attached DuckLake. Its methods are safe for concurrent use.
//
// After an error with the code fault.LakeUnreachable or fault.StoreUnreachable, close it and open it again.
type Lake struct {
	opts     Options
	settings settings
	// owner is the word that the names of new files carry.
	owner string
	// partBytes limits the records that wait in one local file for their upload. Without it they could fill the disk.
	partBytes int64

	// digest is the name of the function behind Digest.
	digest string
	// drafted counts the bytes of the drafts.
	drafted atomic.Int64

	engine  *engine.Engine
	catalog catalog.Catalog
	store   *engine.Store

	// large holds the folders of the tables that are worth all threads. It is nil until the catalog has been read.
	large       atomic.Pointer[map[string]bool]
	unshielded  unshielded
	definitions definitions
	// sorting lets one writer sort at a time, because a sort takes what memory there is.
	sorting sync.Mutex
	// rebased is set once a transaction has let DuckLake move it on top of other commits.
	rebased atomic.Bool
}

// Open attaches a lake. If there is none and opts.Create is not set, the error wraps ErrMissing.
func Open(ctx context.Context, opts Options) (*Lake, error) {
	l, err := newLake(opts)
	if err != nil {
		return nil, err
	}
	return l.finishOpening(ctx)
}

// finishOpening opens a new Lake, or one that scout has attached. After an error it is closed.
func (l *Lake) finishOpening(ctx context.Context) (*Lake, error) {
	finish := l.open
	if l.engine != nil {
		finish = l.ready
	}
	if err := finish(ctx); err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return l, nil
}

// newLake checks the options, and touches nothing.
func newLake(opts Options) (*Lake, error) {
	c, err := catalog.New(opts.catalog())
	if err != nil {
		return nil, err
	}
	if err := checkShared(c, ""); opts.Shared && err != nil {
		return nil, err
	}
	return &Lake{opts: opts, owner: meta.Nobody, partBytes: 512 << 20, catalog: c, store: engine.NewStore(opts.store(c.Taker()))}, nil
}

func (l *Lake) open(ctx context.Context) error {
	exists, data, err := l.catalog.Look(ctx)
	if err != nil {
		return err
	}
	if !exists && !l.opts.Create {
		return l.catalog.Missing()
	}
	if !exists && data == "" {
		return errNoData()
	}
	if err := checkShared(l.catalog, data); l.opts.Shared && err != nil {
		return err
	}
	// Loading extensions takes CPU time, and both the store and the catalog take round trips.
	group, starting := errgroup.WithContext(ctx)
	approved := sync.OnceValue(l.opts.approve)
	reached := sync.OnceValue(func() error {
		if err := approved(); err != nil {
			return err
		}
		return l.reachStore(ctx, data)
	})
	group.Go(reached)
	group.Go(func() error {
		if err := cmp.Or(l.start(starting, data), approved()); err != nil {
			return err
		}
		return l.attach(ctx, exists, reached)
	})
	if err := group.Wait(); err != nil {
		return cmp.Or(approved(), err)
	}
	return l.ready(ctx)
}

// ready does what is left to do for a lake that is attached.
func (l *Lake) ready(ctx context.Context) error {
	if !l.opts.ReadOnly {
		if err := l.settings.checkWritable(l.catalog); err != nil {
			return err
		}
	}
	if err := l.catalog.Guard(ctx); err != nil {
		return err
	}
	if err := l.reachStore(ctx, l.DataPath()); err != nil {
		return err
	}
	if err := l.store.Grant(ctx, l.engine, l.DataPath()); err != nil || l.opts.ReadOnly {
		return err
	}
	return l.store.CacheRemoteFiles(ctx, sizesKeptFor)
}

// start starts the engine, with the extensions for the catalog and for a data path.
func (l *Lake) start(ctx context.Context, data string) (err error) {
	if l.engine, err = engine.Start(ctx, l.opts.ExtensionDir); err != nil {
		return err
	}
	l.engine.Memory = l.opts.memory()
	l.engine.Reserve = l.opts.Reserve
	if err := l.engine.Load(ctx, l.extensions(data)...); err != nil {
		return err
	}
	if l.opts.ReadOnly && l.opts.Memory == 0 {
		return nil
	}
	if err := l.engine.Limit(ctx); err != nil || l.opts.ReadOnly {
		return err
	}
	if l.opts.Frugal {
		l.engine.Economize(ctx)
	}
	if err := l.defineDigest(ctx); err != nil {
		return err
	}
	return l.engine.PrepareWriting(ctx)
}

func (l *Lake) extensions(data string) []string {
	if name := store.Extension(data); name != "" {
		return append(l.catalog.Extensions(), name)
	}
	return l.catalog.Extensions()
}

// attach attaches the lake and reads its settings. The data path is there for good, so a lake is made only once reached
// has found nothing wrong with its store.
func (l *Lake) attach(ctx context.Context, exists bool, reached func() error) error {
	if !exists {
		if err := reached(); err != nil {
			return err
		}
	}
	defer l.engine.Serially(ctx)()
	err := l.catalog.Attach(ctx, l.engine, exists, func() error {
		if err := reached(); err != nil {
			return err
		}
		data, _ := l.catalog.NewData()
		return l.reachStore(ctx, data)
	})
	if err != nil {
		return err
	}
	l.settings, err = readSettings(ctx, l.engine.Session)
	return err
}

// reachStore connects to the store of a data path, unless it has done so or none is needed. A writer also tries its rights.
func (l *Lake) reachStore(ctx context.Context, data string) error {
	if l.store.Remote() {
		return nil
	}
	if err := l.store.Connect(ctx, data); err != nil || l.opts.ReadOnly {
		return err
	}
	removing, err := l.store.Probe(ctx, data)
	if fault.CodeOf(removing) == fault.StoreUnreachable {
		return removing
	} else if removing != nil {
		l.opts.warn("files that the lake no longer needs will stay in the store: %v", removing)
	}
	return err
}

func errNoData() error {
	return fault.New(fault.Usage, fault.LakeInvalid, "a new lake with a Postgres catalog needs a place for its files").
		WithHint("add %s with a URL such as s3://bucket/lake, or a folder that all its users can reach", term.Data)
}

// Close detaches the lake and removes what was spilled to disk.
func (l *Lake) Close() (err error) {
	l.store.Close()
	if l.engine != nil {
		err = l.engine.Close()
	}
	l.catalog.Close()
	return err
}

// DataPath returns the folder or URL under which the lake has its files, with a trailing slash.
func (l *Lake) DataPath() string { return l.settings.dataPath() }

// Attach returns the argument of ATTACH with which any DuckDB opens this lake. It holds no password.
func (l *Lake) Attach() string { return l.catalog.Target() }

// ReaderSQL returns the statements, without semicolons, with which another DuckDB attaches this lake as "lake". They
// hold no secret: the reader's own environment supplies the catalog's password and the store's keys.
func (l *Lake) ReaderSQL(readOnly bool) []string {
	names := l.catalog.Extensions()
	views := "SELECT count(*) FROM (FROM " + meta.Schema + ".ducklake_view WHERE contains(sql, 'read_vortex') LIMIT 1)"
	if n, _ := l.Count(context.Background(), views); n > 0 { // after an error, the reader's DuckDB names the extension that it lacks
		names = append(names, extension.Vortex)
	}
	forStore, secrets := l.store.ReaderSQL()
	var statements []string
	for _, name := range append(names, forStore...) {
		statements = append(statements, "INSTALL "+name, "LOAD "+name)
	}
	return append(append(statements, secrets...), l.catalog.ReaderSQL(readOnly))
}

// Vacuum writes a catalog file anew and empties its log, so that what was deleted from the catalog is in neither. Other
// processes may read and write meanwhile, but the Lake must be idle, and can only be closed afterwards. A Postgres
// catalog is left to its server.
func (l *Lake) Vacuum(ctx context.Context) error {
	if err := l.catalog.Vacuum(ctx); err != nil {
		return fmt.Errorf("clear the catalog's free pages: %w", err)
	}
	return nil
}

// Database tells a Postgres database from others, by whatever address it is reached.
type Database struct{ identity *pgcatalog.Identity }

// IdentifyDatabase returns the database of a connection.
func IdentifyDatabase(ctx context.Context, conn *pgconn.PgConn) (Database, error) {
	identity, err := pgcatalog.Identify(ctx, conn)
	return Database{identity}, err
}

// IsCatalogTable reports whether a table of some Postgres database is part of this lake's catalog.
func (l *Lake) IsCatalogTable(database Database, schema, table string) bool {
	return l.catalog.Holds(database.identity, schema, table)
}

// CheckExtension loads an extension file into a DuckDB of its own, which checks its version and signature.
func CheckExtension(ctx context.Context, path string) error { return engine.CheckExtension(ctx, path) }

// Engine returns the embedded DuckDB, for the packages below this one.
func (l *Lake) Engine() *engine.Engine { return l.engine }

// Store returns the store of the data path, for the packages below this one. It is closed with the lake.
func (l *Lake) Store() *engine.Store { return l.store }

// MetadataTable names one of the catalog's own tables for a statement that writes to it.
func (l *Lake) MetadataTable(name string) string { return l.catalog.Table(name) }
