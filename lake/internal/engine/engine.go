// Package engine runs the embedded DuckDB: its settings, extensions and threads, Arrow views, its access to stores, and
// the classes of its errors.
package engine

import (
	"context"
	"crypto/rand"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/duckdb/duckdb-go/v2"
	"golang.org/x/sync/semaphore"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/internal/extension"
	"github.com/lakeferry/lakeferry/internal/term"
)

// Engine is an in-memory DuckDB. Its Session runs each statement on any connection. It is safe for concurrent use.
type Engine struct {
	Session
	// Memory is the limit in bytes that the sizes of row groups, sorts and deletes go by.
	Memory int64
	// Reserve is how much more Persist may give to what does not fit otherwise.
	Reserve int64
	// ViewThrift is for the files that are written from an Arrow view.
	ViewThrift Thrift

	db           *sql.DB
	extensionDir string
	spill        string
	names        atomic.Int64
	threads      threads
	loans        loans
	outside      *semaphore.Weighted
	seal         sync.Once
	sealed       atomic.Bool
	stopPulse    func()
}

// Start starts a DuckDB that loads no extension by itself. extensionDir is searched first by Load.
func Start(ctx context.Context, extensionDir string) (*Engine, error) {
	const settings = "?autoinstall_known_extensions=false&autoload_known_extensions=false&threads="
	connector, err := duckdb.NewConnector(fmt.Sprint(settings, runtime.GOMAXPROCS(0)), prepareConnection)
	if err != nil {
		return nil, fmt.Errorf("start DuckDB: %w", err)
	}
	db := sql.OpenDB(connector)
	e := &Engine{Session: Session{on: db}, ViewThrift: Ample, db: db, extensionDir: extensionDir, stopPulse: startPulse()}
	e.outside = semaphore.NewWeighted(outsideShares)
	e.Session = e.Metered(e.Tidying)
	// DuckDB makes the folder when it first spills. Its default is the working directory.
	if err := e.SpillTo(ctx, filepath.Join(os.TempDir(), "lakeferry-"+rand.Text())); err != nil {
		return nil, errors.Join(err, e.Close())
	}
	return e, nil
}

// PrepareWriting gives the engine the settings that a lake's writer needs. DuckLake must be loaded.
func (e *Engine) PrepareWriting(ctx context.Context) error {
	return e.Exec(ctx,
		// Row groups can be limited by bytes only if order need not be kept.
		"SET GLOBAL preserve_insertion_order = false",
		disabling(unsafeOptimizers),
		// DuckLake's own retry backdates deletes into the other writer's snapshot. A transaction is replayed instead.
		"SET GLOBAL ducklake_max_retry_count = 0",
		// Cached file contents would fill the memory limit with data that is read once. But see Store.CacheRemoteFiles.
		"SET GLOBAL enable_external_file_cache = false",
	)
}

// SpillTo names the folder for temporary files, which Close removes. The engine must be idle.
func (e *Engine) SpillTo(ctx context.Context, folder string) error {
	e.spill = folder
	return e.Exec(ctx, "SET temp_directory = "+duck.Literal(folder))
}

// Spill returns the folder for temporary files, which may not exist yet.
func (e *Engine) Spill() string { return e.spill }

// SpillPath names a new file there. The name is random, because a run that has lost its lock may still be writing to the
// folder of the next one.
func (e *Engine) SpillPath(suffix string) string { return filepath.Join(e.spill, rand.Text()+suffix) }

// Load loads extensions, and downloads those that are missing. It costs nothing the second time.
func (e *Engine) Load(ctx context.Context, extensions ...string) error {
	for _, name := range extensions {
		path, err := extension.Find(ctx, name, e.extensionDir)
		if err != nil {
			return err
		}
		if err := e.loadFile(ctx, path); err != nil {
			return err
		}
	}
	return nil
}

func (e *Engine) loadFile(ctx context.Context, path string) error {
	if err := e.Exec(ctx, "LOAD "+duck.Literal(path)); err != nil {
		return fault.New(fault.Act, fault.ExtensionInvalid, "load extension %q: %w", path, err).
			WithHint("remove the file and run %s", term.InstallExtensions)
	}
	return nil
}

// CheckExtension loads an extension file into a DuckDB of its own, which checks its version and signature.
func CheckExtension(ctx context.Context, path string) error {
	e, err := Start(ctx, "")
	if err != nil {
		return err
	}
	// An extension that gets as far as asking for another has passed both checks.
	err = e.loadFile(ctx, path)
	if strings.Contains(strings.ReplaceAll(Dissect(err).Core, path, ""), "install the required extension") {
		err = nil
	}
	return errors.Join(err, e.Close())
}

// UniqueName returns a name that the engine has not returned before.
func (e *Engine) UniqueName(prefix string) string {
	return fmt.Sprintf("%s_%d", prefix, e.names.Add(1))
}

// Conn returns a connection of the caller's own, which must be given to Discard.
func (e *Engine) Conn(ctx context.Context) (*sql.Conn, error) { return e.db.Conn(ctx) }

// InTransaction calls work in a transaction on a connection of its own. It is rolled back unless work commits it.
func (e *Engine) InTransaction(ctx context.Context, work func(conn *sql.Conn) error) error {
	conn, err := e.Conn(ctx)
	if err != nil {
		return err
	}
	defer Discard(conn)
	if err := On(conn).Exec(ctx, "BEGIN"); err != nil {
		return err
	}
	return work(conn)
}

// Discard closes a connection instead of returning it to the pool, so that nothing of its state is left.
// It rolls back first: closing would too, but if that fails because the catalog is gone, DuckDB aborts the process.
func Discard(conn *sql.Conn) {
	_, _ = conn.ExecContext(context.Background(), "ROLLBACK") // most have no transaction
	_ = conn.Raw(func(any) error { return driver.ErrBadConn })
}

// Seal keeps the engine from touching any file, in any store. That cannot be undone.
func (e *Engine) Seal() {
	e.seal.Do(func() {
		e.sealed.Store(true)
		// This fails only if the engine is closed or invalid, and then it removes nothing either.
		_ = e.Exec(context.Background(), "SET GLOBAL enable_external_access = false")
	})
}

// Sealed reports whether Seal has been called.
func (e *Engine) Sealed() bool { return e.sealed.Load() }

// Close stops the engine and removes what was spilled to disk.
func (e *Engine) Close() error {
	defer e.stopPulse()
	return errors.Join(e.db.Close(), os.RemoveAll(e.spill))
}

// threads switches DuckDB between one thread and all.
//
// DuckLake runs about ten small queries on its catalog for each table that a transaction touches. With several threads
// each is handed to another while the caller spins, which doubles its CPU time. So catalog work runs on one.
type threads struct {
	mu sync.Mutex
	// serial counts those who want one thread, and single says that DuckDB has only one.
	serial int
	single bool
	// scans counts the statements that read an Arrow view. Taking threads away waits for their tasks, and such a task may
	// itself be waiting for a query.
	scans int
	// starved keeps it at one for good, to save memory.
	starved bool
}

// Serially has DuckDB use one thread, if it can, until the returned function is first called.
func (e *Engine) Serially(ctx context.Context) (done func()) {
	e.adjustThreads(ctx, func(t *threads) { t.serial++ })
	return sync.OnceFunc(func() { e.adjustThreads(ctx, func(t *threads) { t.serial-- }) })
}

// scanning keeps DuckDB from losing threads until the returned function is called.
func (e *Engine) scanning() (done func()) {
	add := func(n int) {
		e.threads.mu.Lock()
		defer e.threads.mu.Unlock()
		e.threads.scans += n
	}
	add(1)
	return func() { add(-1) }
}

func (e *Engine) adjustThreads(ctx context.Context, change func(*threads)) {
	t := &e.threads
	t.mu.Lock()
	defer t.mu.Unlock()
	change(t)
	single := t.serial > 0 || t.starved
	n := e.mostThreads()
	if n == 1 || single == t.single || single && t.scans > 0 {
		return
	}
	if single {
		n = 1
	}
	// A failure only costs time.
	if e.Exec(context.WithoutCancel(ctx), fmt.Sprint("SET threads = ", n)) == nil {
		t.single = single
	}
}
