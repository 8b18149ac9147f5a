package catalog

import (
	"cmp"
	"context"
	"sync/atomic"

	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/internal/term"
	"github.com/lakeferry/lakeferry/lake/internal/engine"
	"github.com/lakeferry/lakeferry/lake/internal/pgcatalog"
)

// postgres is a catalog in Postgres, which DuckDB reaches through a relay.
//
// When a COMMIT fails, DuckLake removes the transaction's data and delete files, although the server may have taken the
// commit and only its reply was lost. The relay tells of such a failure before DuckDB knows, and the engine is then sealed.
type postgres struct {
	base
	server *pgcatalog.Catalog
	relay  *pgcatalog.Relay
	// database is nil until Look has found it.
	database *pgcatalog.Identity
	// committing is set during Commit, so that a failure in what DuckLake does after the server's COMMIT counts too.
	committing atomic.Bool
}

func newPostgres(b base) (Catalog, error) {
	if err := b.loc.server.Use(b.opts.Auth, b.opts.Stall); err != nil {
		return nil, err
	}
	server := pgcatalog.New(b.loc.server, b.opts.Schema, b.opts.Stall)
	b.useLock(server.Lock())
	b.target = "ducklake:postgres:" + b.loc.server.Conninfo()
	b.scanners = []string{"postgres_scanner"}
	b.address = "the database and " + term.MetadataSchema.String()
	return &postgres{base: b, server: server}, nil
}

func (p *postgres) Look(ctx context.Context) (exists bool, data string, err error) {
	p.database, data, err = p.server.Look(ctx)
	if p.database != nil && err == nil && (data != "" || p.opts.Create) {
		p.server.DialAhead(ctx) // while DuckDB starts
	}
	return data != "", cmp.Or(data, p.loc.data), err
}

func (p *postgres) CheckRights(ctx context.Context, reachable bool) []error {
	if !reachable {
		return nil
	}
	return []error{p.server.CheckRights(ctx)}
}

func (p *postgres) Holds(database *pgcatalog.Identity, schema, table string) bool {
	return p.database.Same(database) && p.server.Owns(schema, table)
}

func (p *postgres) Attach(ctx context.Context, e *engine.Engine, exists bool, creating func() error) (err error) {
	p.engine = e
	// DuckDB would read a large table in ranges of blocks, each with a round trip that the relay cannot foresee.
	if err := e.Exec(ctx, "SET GLOBAL pg_pages_per_task = 4294967295"); err != nil {
		return err
	}
	if p.relay, err = p.server.StartRelay(ctx, p.failed, p.taker.Step); err != nil {
		return err
	}
	// The schema becomes the default one, and DuckDB reads the definitions of no other.
	target := "ducklake:postgres:" + p.relay.Conninfo()
	schema := "META_SCHEMA " + duck.Literal(p.server.Schema())
	if p.opts.Create && !exists {
		if err := p.createDatabase(ctx); err != nil {
			return err
		}
		// Two processes must not both set up the catalog's tables.
		unlock, err := p.Lock(ctx)
		if err != nil {
			return err
		}
		defer unlock()
		if exists, err = p.server.CreateSchema(ctx); err != nil {
			return err
		}
		if !exists {
			return p.create(ctx, target, creating, schema)
		}
	}
	return p.attach(ctx, target, creating, schema)
}

func (p *postgres) createDatabase(ctx context.Context) error {
	if p.database != nil {
		return nil
	}
	if err := p.server.CreateDatabase(ctx); err != nil {
		return err
	}
	_, _, err := p.Look(ctx)
	return err
}

func (p *postgres) failed(duringCommit bool) {
	if duringCommit || p.committing.Load() {
		p.engine.Seal()
	}
}

// Settle waits for the lock only if a commit is under way. Taking the lock has settled them all, so a read from within
// a transaction never waits for that transaction.
func (p *postgres) Settle(ctx context.Context) error {
	if p.opts.ReadOnly || p.taker.Holding() {
		return nil
	}
	if committing, err := p.server.Committing(ctx); err != nil || !committing {
		return err
	}
	unlock, err := p.Lock(ctx)
	if err == nil {
		unlock()
	}
	return err
}

func (p *postgres) Commit(ctx context.Context, s engine.Session) error {
	p.committing.Store(true)
	defer p.committing.Store(false)
	return s.Exec(ctx, "COMMIT")
}

// Vacuum leaves the catalog to its server.
func (p *postgres) Vacuum(context.Context) error { return nil }

func (p *postgres) Close() {
	if p.relay != nil {
		p.relay.Close()
	}
	p.server.Close()
}
