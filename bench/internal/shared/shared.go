// Package shared gives a benchmark a lake of its own in the user's Postgres catalog and object store.
package shared

import (
	"cmp"
	"context"
	"path"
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

// Lake is a schema of the catalog's database and a folder of the bucket. Nothing outside those is ever removed.
type Lake struct {
	place engine.Place
	store store.Store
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
	source.Close(ctx, conn.PgConn())
	files, err := store.Open(ctx, data, options)
	if err != nil {
		return nil, err
	}
	removing, err := files.Probe(ctx, data)
	if err := cmp.Or(err, removing); err != nil {
		files.Close()
		return nil, err
	}
	return &Lake{place: engine.Place{Catalog: catalog, Schema: name + "_catalog", Data: data}, store: files}, nil
}

// Place returns the lake's place, with keys that are fresh.
func (l *Lake) Place(ctx context.Context) (place engine.Place, err error) {
	place = l.place
	place.Access, _, err = l.store.Access(ctx)
	return place, err
}

// ParquetBytes returns the size of the lake's data and delete files.
func (l *Lake) ParquetBytes(ctx context.Context) (bytes int64, err error) {
	err = l.store.List(ctx, l.place.Data, func(o store.File) {
		if path.Ext(o.Path) == ".parquet" {
			bytes += o.Size
		}
	})
	return bytes, err
}

// Clear removes the lake, if there is one.
func (l *Lake) Clear(ctx context.Context) error {
	conn, err := scratch.Connect(ctx, l.place.Catalog)
	if err != nil {
		return err
	}
	defer source.Close(ctx, conn.PgConn())
	if _, err := conn.Exec(ctx, "DROP SCHEMA IF EXISTS "+pg.Ident(l.place.Schema)+" CASCADE"); err != nil {
		return pg.Explain(err, "drop the scratch catalog")
	}
	var urls []string
	if err := l.store.List(ctx, l.place.Data, func(o store.File) { urls = append(urls, o.Path) }); err != nil {
		return err
	}
	return l.store.Remove(ctx, urls)
}

// Remove clears the lake for good, even if ctx has ended.
func (l *Lake) Remove(ctx context.Context) error {
	defer l.store.Close()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Minute)
	defer cancel()
	if err := l.Clear(ctx); err != nil {
		return fault.New(fault.Act, fault.BenchLeftovers, "the benchmark could not clean up: %v", err).
			WithHint("drop schema %s of the catalog, and remove %s", l.place.Schema, l.place.Data)
	}
	return nil
}
