package lake

import (
	"cmp"
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/objstore"
	"github.com/lakeferry/lakeferry/internal/pgcatalog"
	"github.com/lakeferry/lakeferry/internal/turn"
)

// Lake is an attached DuckLake. Its methods are safe for concurrent use.
//
// After an error with the code lake_unreachable or store_unreachable, close it and open it again.
type Lake struct {
	db        *sql.DB
	opts      Options
	loc       location
	settings  map[Name]map[string]string // see setting
	data      string                     // the data path, with a trailing slash
	memory    int64
	owner     string // see Claim
	spill     string
	partBytes int64
	serial    atomic.Int64
	arranging sync.Mutex // see arrange
	threads   threads

	// These are nil unless the catalog is in Postgres.
	server   *pgcatalog.Catalog
	relay    *pgcatalog.Relay
	database *pgcatalog.Identity

	// store is nil if the files are local.
	store        objstore.Store
	stopRenewing func()

	guard   guard
	turns   *turn.Taker
	starved atomic.Bool // the warning has been given
	// unshielded holds what shieldCommitted has yet to do.
	unshielded struct {
		sync.Mutex
		tables Claims
	}
}

// Open attaches a lake. If there is none and opts.Create is not set, the error wraps ErrMissing.
func Open(ctx context.Context, opts Options) (*Lake, error) {
	l, err := newLake(opts)
	if err != nil {
		return nil, err
	}
	if err := l.open(ctx); err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return l, nil
}

// newLake checks the options, and touches nothing.
func newLake(opts Options) (*Lake, error) {
	loc, err := parseLocation(opts.Location, opts.Data)
	if err != nil {
		return nil, err
	}
	if opts.MetadataSchema != "" && loc.kind == sqliteCatalog {
		return nil, fault.New(fault.Usage, fault.LakeInvalid, "a SQLite catalog has no schemas").WithHint("leave --metadata-schema out")
	}
	l := &Lake{
		opts: opts, loc: loc, memory: cmp.Or(opts.Memory, 512<<20), owner: "0", partBytes: defaultPartBytes,
		spill: filepath.Join(os.TempDir(), "lakeferry-"+rand.Text()),
	}
	if err := loc.checkShared(""); opts.Shared && err != nil {
		return nil, err
	}
	if loc.kind == postgresCatalog {
		l.server = pgcatalog.New(loc.server, opts.MetadataSchema, opts.stall())
	}
	l.unshielded.tables = Claims{}
	l.turns = turn.NewTaker(l.lockOf(), cmp.Or(opts.Work, "lakeferry"), opts.stall(), opts.log())
	return l, nil
}

func (l *Lake) open(ctx context.Context) error {
	exists, data, err := l.look(ctx)
	if err != nil {
		return err
	}
	if !exists && !l.opts.Create {
		return l.missing()
	}
	if !exists && data == "" {
		return errNoData()
	}
	if err := l.loc.checkShared(data); l.opts.Shared && err != nil {
		return err
	}
	// Loading extensions takes CPU time, and reaching the store takes round trips.
	var group errgroup.Group
	group.Go(func() error { return l.start(ctx, l.loc.extensions(data)) })
	group.Go(func() error { return l.openStore(ctx, data) })
	if err := group.Wait(); err != nil {
		return err
	}
	defer l.serially(ctx)()
	if err := l.attach(ctx, exists); err != nil {
		return err
	}
	if err := l.readSettings(ctx, l.opts); err != nil {
		return err
	}
	if err := l.keepReadsWhole(ctx); err != nil {
		return err
	}
	if err := l.openStore(ctx, l.data); err != nil {
		return err
	}
	return l.grantAccess(ctx)
}

// look finds out without DuckDB whether there is a catalog. data is the data path that the lake has or would get, or
// is empty if only DuckDB can read it.
func (l *Lake) look(ctx context.Context) (exists bool, data string, err error) {
	if l.server != nil {
		facts, err := l.server.Look(ctx)
		l.database = facts.Database
		return facts.DataPath != "", cmp.Or(facts.DataPath, l.loc.data), err
	}
	if _, err = os.Stat(l.loc.file); errors.Is(err, fs.ErrNotExist) {
		return false, l.loc.data, nil
	} else if err != nil {
		return false, "", unusable(l.loc, err)
	}
	return true, "", nil
}

func (l *Lake) missing() error {
	failure := fault.New(fault.Usage, fault.LakeMissing, "%w at %q", ErrMissing, l.loc)
	if l.server != nil {
		return failure.WithHint("check the database and --metadata-schema, or run `lakeferry sync` to make the lake")
	}
	return failure.WithHint("check the path, or run `lakeferry sync` to make the lake")
}

func errNoData() error {
	return fault.New(fault.Usage, fault.LakeInvalid, "a new lake with a Postgres catalog needs a place for its files").
		WithHint("add --data with a URL such as s3://bucket/lake, or a folder that all its users can reach")
}

func (l *Lake) warn(format string, args ...any) {
	if l.opts.Warn != nil {
		l.opts.Warn(fmt.Sprintf(format, args...))
	}
}

// Attach returns the argument of ATTACH with which any DuckDB opens this lake. It holds no password.
func (l *Lake) Attach() string { return l.loc.attach() }

// IsCatalogTable reports whether a table of some Postgres database is part of this lake's catalog.
func (l *Lake) IsCatalogTable(database *pgcatalog.Identity, schema, table string) bool {
	return l.database.Same(database) && l.server.Owns(schema, table)
}

// Close detaches the lake and removes what was spilled to disk.
func (l *Lake) Close() (err error) {
	if l.stopRenewing != nil {
		l.stopRenewing()
	}
	if l.db != nil {
		err = l.db.Close()
	}
	if l.relay != nil {
		l.relay.Close()
	}
	if l.server != nil {
		l.server.Close()
	}
	if l.store != nil {
		l.store.Close()
	}
	return errors.Join(err, os.RemoveAll(l.spill))
}

// DataPath returns the folder or URL under which the lake has its files, with a trailing slash.
func (l *Lake) DataPath() string { return l.data }

// UniqueName returns a name for a scratch table that this Lake has not returned before.
func (l *Lake) UniqueName(prefix string) string {
	return fmt.Sprintf("%s_%d", prefix, l.serial.Add(1))
}
