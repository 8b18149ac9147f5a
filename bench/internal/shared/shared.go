// Package shared gives a benchmark a lake of its own in the user's Postgres catalog and object store.
package shared

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/lakeferry/lakeferry/bench/internal/engine"
	"github.com/lakeferry/lakeferry/bench/internal/scratch"
	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/internal/store"
	"github.com/lakeferry/lakeferry/internal/term"
)

// Lake is a schema of the catalog's database, another with its saved rows, and a folder of the bucket. Nothing outside
// those is ever removed.
type Lake struct {
	// RoundTrip is the time in which the catalog answers.
	RoundTrip time.Duration

	place engine.Place
	store store.Store
	// saved holds the files of the saved lake, and is nil if there is none.
	saved map[string]int64
}

// Open makes sure that both can be reached, and makes nothing. name must be one that nobody else uses.
func Open(ctx context.Context, catalog, bucket, name string, options store.Options) (*Lake, error) {
	data := strings.TrimRight(bucket, "/") + "/" + name + "/"
	if store.Check(data) != nil {
		return nil, fault.New(fault.Usage, fault.BadUsage, "%s is not the URL of a store", term.Bucket).WithHint("write it as s3://bucket/folder")
	}
	conn, err := scratch.Connect(ctx, catalog)
	if err != nil {
		cause := fault.Classify(ctx, err)
		return nil, fault.New(cause.Exit, fault.LakeUnusable, "%s cannot be used: %s", term.Catalog, cause.Message).
			WithHint("give the URL of a Postgres database that exists, in which the role may create a schema")
	}
	start := time.Now()
	err = conn.Ping(ctx)
	roundTrip := time.Since(start)
	source.Close(ctx, conn.PgConn())
	if err != nil {
		return nil, pg.Explain(err, "reach the catalog")
	}
	files, err := store.Open(ctx, data, options)
	if err != nil {
		return nil, err
	}
	removing, err := files.Probe(ctx, data)
	if err := cmp.Or(err, removing); err != nil {
		files.Close()
		return nil, err
	}
	return &Lake{RoundTrip: roundTrip, place: engine.Place{Catalog: catalog, Schema: name + "_catalog", Data: data}, store: files}, nil
}

// Place returns the lake's place, with the keys that Restore has got.
func (l *Lake) Place() engine.Place { return l.place }

func (l *Lake) savedSchema() string { return l.place.Schema + "_saved" }

// Files returns the sizes of the lake's files.
func (l *Lake) Files(ctx context.Context) (map[string]int64, error) {
	files := map[string]int64{}
	return files, l.store.List(ctx, l.place.Data, func(o store.File) { files[o.Path] = o.Size })
}

// Save copies the catalog's rows. The files need no copy, because a sync only adds to them within the hour.
func (l *Lake) Save(ctx context.Context) (err error) {
	if l.saved, err = l.Files(ctx); err != nil {
		return err
	}
	return l.exec(ctx, "save the scratch catalog",
		"CREATE SCHEMA "+pg.Ident(l.savedSchema())+"; "+l.forEachTable(l.place.Schema, "CREATE TABLE %2$I.%3$I AS TABLE %1$I.%3$I"))
}

// Restore returns to the saved lake, or to none.
func (l *Lake) Restore(ctx context.Context) (err error) {
	if l.place.Access, _, err = l.store.Access(ctx); err != nil {
		return err
	}
	if l.saved == nil {
		return l.Clear(ctx)
	}
	const refill = "TRUNCATE %1$I.%3$I; INSERT INTO %1$I.%3$I TABLE %2$I.%3$I"
	if err := l.exec(ctx, "restore the scratch catalog", l.forEachTable(l.savedSchema(), refill)); err != nil {
		return err
	}
	return l.removeUnsaved(ctx)
}

// forEachTable returns a statement that runs another for each table of a schema. That one is a format, whose arguments
// are the catalog's schema, the saved one and the table.
func (l *Lake) forEachTable(schema, format string) string {
	return "DO " + pg.Literal(fmt.Sprintf(`DECLARE name text; BEGIN
		FOR name IN SELECT tablename FROM pg_tables WHERE schemaname = %s LOOP EXECUTE format(%s, %s, %s, name); END LOOP; END`,
		pg.Literal(schema), pg.Literal(format), pg.Literal(l.place.Schema), pg.Literal(l.savedSchema())))
}

// Clear removes the lake and the saved one, if there are any.
func (l *Lake) Clear(ctx context.Context) error {
	l.saved = nil
	drop := fmt.Sprintf("DROP SCHEMA IF EXISTS %s, %s CASCADE", pg.Ident(l.place.Schema), pg.Ident(l.savedSchema()))
	if err := l.exec(ctx, "drop the scratch catalog", drop); err != nil {
		return err
	}
	return l.removeUnsaved(ctx)
}

func (l *Lake) exec(ctx context.Context, purpose, statements string) error {
	conn, err := scratch.Connect(ctx, l.place.Catalog)
	if err != nil {
		return err
	}
	defer source.Close(ctx, conn.PgConn())
	_, err = conn.Exec(ctx, statements)
	return pg.Explain(err, purpose)
}

func (l *Lake) removeUnsaved(ctx context.Context) error {
	files, err := l.Files(ctx)
	if err != nil {
		return err
	}
	for url := range l.saved {
		delete(files, url)
	}
	return l.store.Remove(ctx, slices.Collect(maps.Keys(files)))
}

// Remove clears the lake for good, even if ctx has ended.
func (l *Lake) Remove(ctx context.Context) error {
	defer l.store.Close()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Minute)
	defer cancel()
	if err := l.Clear(ctx); err != nil {
		return fault.New(fault.Act, fault.BenchLeftovers, "the benchmark could not clean up: %v", err).
			WithHint("drop the catalog's schemas whose names start with %s, and remove %s", l.place.Schema, l.place.Data)
	}
	return nil
}
