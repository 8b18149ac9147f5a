// Package catalog reaches the database in which DuckLake keeps a lake's metadata: Postgres, a SQLite file or a DuckDB file.
// All that differs between them, their bugs included, is behind the interface Catalog.
package catalog

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/internal/extension"
	"github.com/lakeferry/lakeferry/internal/libpq"
	"github.com/lakeferry/lakeferry/internal/term"
	"github.com/lakeferry/lakeferry/lake/internal/engine"
	"github.com/lakeferry/lakeferry/lake/internal/lock"
	"github.com/lakeferry/lakeferry/lake/internal/meta"
	"github.com/lakeferry/lakeferry/lake/internal/pgcatalog"
)

// ErrMissing means that there is no lake.
var ErrMissing = errors.New("there is no lake")

// Catalog is the catalog of one lake. Once Attach has returned, its methods are safe for concurrent use.
type Catalog interface {
	// Target is the argument of ATTACH for another DuckDB, and ReaderSQL its whole statement. They hold no secret.
	Target() string
	ReaderSQL(readOnly bool) string
	// Extensions lists what DuckDB needs for the catalog.
	Extensions() []string
	// NewData returns the data path that a new lake would get, if there is any, and whether the user has chosen it.
	NewData() (path string, given bool)
	// Shared reports whether processes on several machines can reach the catalog.
	Shared() bool
	// SlowStatistics reports whether it takes longer to skip files by their statistics than to scan a small table.
	SlowStatistics() bool

	// Look finds out without DuckDB whether there is a catalog. data is the data path that the lake has or would get, or
	// is empty if only DuckDB can read it.
	Look(ctx context.Context) (exists bool, data string, err error)
	// Missing returns the error that there is no lake. It wraps ErrMissing.
	Missing() error
	// CheckRights returns what would keep a writer from using or making the catalog. It changes nothing. reachable says
	// that Look has succeeded.
	CheckRights(ctx context.Context, reachable bool) []error
	// Holds reports whether a table of some Postgres database is one of the catalog's own.
	Holds(database *pgcatalog.Identity, schema, table string) bool

	// Attach attaches the lake to an engine. If there is none and Options.Create is set, it calls creating and makes one.
	// exists is what Look has found, and only a guess, since another process can be making the lake too.
	Attach(ctx context.Context, e *engine.Engine, exists bool, creating func() error) error
	// Guard does what must be done once, after Attach, so that no reader sees half a commit.
	Guard(ctx context.Context) error
	// Table names one of the catalog's own tables for a statement that writes to it.
	Table(name string) string

	// Lock takes the catalog lock, which every commit is made under. Without DuckLake's own retry, any commit fails all
	// transactions that are open, whichever tables they touch.
	Lock(ctx context.Context) (unlock func(), err error)
	// Taker is what takes the lock, and is told of the work that is done under it.
	Taker() *lock.Taker
	// Settle returns once no commit of an earlier process can still land.
	Settle(ctx context.Context) error
	// Commit commits a session's transaction.
	Commit(ctx context.Context, s engine.Session) error
	// Vacuum removes from the catalog's files what was deleted from the catalog. Only Close may follow it.
	Vacuum(ctx context.Context) error
	// Close must follow that of the engine.
	Close()
}

// Options says which catalog to reach, and how. The fields have the meanings of lake.Options, but no defaults.
type Options struct {
	Location, Data, Schema string
	Auth                   libpq.Auth
	Create, ReadOnly       bool
	Snapshot               *int64
	Stall                  time.Duration
	Work                   string
	Log                    *slog.Logger
}

// New checks the options, and touches nothing.
func New(opts Options) (Catalog, error) {
	loc, err := parse(opts.Location, opts.Data)
	if err != nil {
		return nil, err
	}
	if loc.server == nil && opts.Auth != "" && opts.Auth != libpq.Password {
		return nil, fault.OfSetting(fault.ConfigInvalid, term.CatalogAuth, "is only for a Postgres catalog").WithHint("leave it out")
	}
	return loc.kind(base{loc: loc, opts: opts})
}

// base is what all catalogs have in common.
type base struct {
	loc   location
	opts  Options
	taker *lock.Taker
	// target and own are the argument and the options of ATTACH that every DuckDB needs for this kind of catalog.
	target string
	own    []string
	// scanners are the extensions that DuckDB needs for it, besides DuckLake.
	scanners []string
	// address says what a user should check if there is no lake.
	address string
	// engine is nil until Attach.
	engine *engine.Engine
}

func (b *base) useLock(l lock.Lock) {
	b.taker = lock.NewTaker(l, b.opts.Work, b.opts.Stall, b.opts.Log)
}

func (b *base) Target() string { return b.target }

func (b *base) Extensions() []string { return append([]string{"ducklake"}, b.scanners...) }

func (b *base) Shared() bool { return b.loc.server != nil }

func (b *base) NewData() (path string, given bool) { return b.loc.data, b.loc.dataGiven }

func (b *base) SlowStatistics() bool { return false }

func (b *base) Guard(context.Context) error { return nil }

func (b *base) Table(name string) string { return meta.Schema + "." + name }

func (b *base) Taker() *lock.Taker { return b.taker }

func (b *base) Lock(ctx context.Context) (unlock func(), err error) {
	unlock, err = b.taker.Take(ctx)
	if err != nil && ctx.Err() == nil {
		return nil, b.unusable(engine.Explain(err))
	}
	return unlock, err
}

func (b *base) Missing() error {
	return fault.New(fault.Usage, fault.LakeMissing, "%w at %q", ErrMissing, b.loc).
		WithHint("check %s, or run %s to make the lake", b.address, term.Sync)
}

// options returns the options of ATTACH that every DuckDB needs for this lake, and some more.
func (b *base) options(readOnly bool, more ...string) []string {
	var options []string
	if b.opts.Schema != "" {
		options = append(options, "METADATA_SCHEMA "+duck.Literal(b.opts.Schema))
	}
	options = slices.Concat(options, b.own, more)
	if readOnly {
		options = append(options, "READ_ONLY")
	}
	return options
}

func (b *base) ReaderSQL(readOnly bool) string {
	return attachStatement(b.target, append([]string{onlyExisting}, b.options(readOnly)...))
}

const onlyExisting = "CREATE_IF_NOT_EXISTS false"

func attachStatement(target string, options []string) string {
	return fmt.Sprintf("ATTACH %s AS %s (%s)", duck.Literal(target), meta.Alias, strings.Join(options, ", "))
}

// ownOptions returns the options of ATTACH for this process's DuckDB.
func (b *base) ownOptions(more []string) []string {
	// Inlined rows have open bugs that double or lose deletes.
	options := append(b.options(b.opts.ReadOnly, more...), "DATA_INLINING_ROW_LIMIT 0")
	if b.opts.ReadOnly && b.opts.Snapshot != nil {
		options = append(options, fmt.Sprintf("SNAPSHOT_VERSION %d", *b.opts.Snapshot))
	}
	return options
}

// attach attaches the lake, or makes it. The caller holds the lock if it may make one.
func (b *base) attach(ctx context.Context, target string, creating func() error, more ...string) error {
	err := b.tryAttach(ctx, attachStatement(target, append(b.ownOptions(more), onlyExisting)))
	switch {
	case !engine.Dissect(err).Opens("Invalid Input", "Existing DuckLake at metadata catalog"):
		return b.explainAttach(ctx, err)
	case !b.opts.Create:
		return b.Missing()
	}
	return b.create(ctx, target, creating, more...)
}

// create makes a lake that is known to be missing. The caller holds the lock.
func (b *base) create(ctx context.Context, target string, creating func() error, more ...string) error {
	if err := creating(); err != nil {
		return err
	}
	return b.explainAttach(ctx, b.tryAttach(ctx, attachStatement(target, append(b.ownOptions(more), "DATA_PATH "+duck.Literal(b.loc.data)))))
}

func (b *base) explainAttach(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	return b.nameHolder(ctx, b.unusable(err))
}

var needsExtension = regexp.MustCompile(`^Data path \S+ requires (?:the )?extension (httpfs|azure)\b`)

// tryAttach loads the store's extension when DuckDB asks for it. Only DuckDB can read where a catalog file keeps its
// data, and loading an extension on a guess is slow.
func (b *base) tryAttach(ctx context.Context, statement string) error {
	err := b.engine.Exec(ctx, statement)
	match := needsExtension.FindStringSubmatch(engine.Dissect(err).Core)
	if match == nil {
		return err
	}
	if err := b.engine.Load(ctx, match[1]); err != nil {
		return err
	}
	return b.engine.Exec(ctx, statement)
}

// nameHolder adds to the error for a catalog file that is locked which other lakeferry is writing to it, if one is.
func (b *base) nameHolder(ctx context.Context, err error) error {
	if fault.CodeOf(err) != fault.LakeLocked || b.taker.Holding() {
		return err
	}
	state, _ := b.taker.Look(ctx) // the error stands without it
	if state.Holder == nil || state.Holder.Since.IsZero() {
		return err
	}
	return fmt.Errorf("%s has held the lake's lock since %s: %w", state.Holder, state.Holder.Since.Format(time.RFC3339), err)
}

// olderVersion matches the error for a catalog from before DuckLake 1.0.
var olderVersion = regexp.MustCompile(`^[^"']*\bcatalog version is 0\.`)

func firstSentence(text string) string {
	line, _, _ := strings.Cut(text, "\n")
	sentence, _, _ := strings.Cut(line, ". ")
	return sentence
}

// otherVersion matches the errors that speak of a version before they quote anything.
var otherVersion = regexp.MustCompile(`^[^"']*\bversions?\b`)

func (b *base) unusable(err error) error {
	if fault.CodeOf(err) != "" || errors.Is(err, context.Canceled) {
		return err
	}
	failure := func(exit fault.Exit, code fault.Code) *fault.Error {
		return fault.New(exit, code, "open the lake %q: %w", b.loc, err)
	}
	switch f := engine.Dissect(err); {
	case f.Opens("IO", "Could not set lock"), f.Reason() == "database is locked":
		return failure(fault.Retry, fault.LakeLocked).WithHint("another process holds the catalog; run again when it has finished")
	case f.Opens("Invalid Input", "No snapshot found"):
		return failure(fault.Usage, fault.SnapshotMissing).WithHint("%s lists those that the lake still has", term.Snapshots)
	case olderVersion.MatchString(f.Core):
		return failure(fault.Act, fault.LakeUnusable).
			WithHint("an earlier DuckDB made this catalog: back it up, and attach it once in DuckDB %s with AUTOMATIC_MIGRATION", extension.DuckDBVersion)
	case otherVersion.MatchString(f.Core):
		// DuckDB's own message advises a migration, which goes only forwards.
		return fault.New(fault.Act, fault.LakeUnusable, "open the lake %q: a later DuckDB has made or migrated its catalog (%s)",
			b.loc, firstSentence(f.Core)).
			WithHint("use a new lake, which lakeferry makes itself, or DuckDB 2.0 with ATTACH … (DUCKLAKE_VERSION '1.0'); " +
				"DuckDB 2.0 can read and write that, and move tables into it with COPY FROM DATABASE")
	}
	return failure(fault.Act, fault.LakeUnusable).WithHint("check that it is a lake, or a place where this user can make one")
}
