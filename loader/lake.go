package loader

import (
	"context"

	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/lake"
)

// lakeOptions says how to open the configured lake for writing.
func (c *Config) lakeOptions() lake.Options {
	return lake.Options{
		Location: c.Lake, Data: c.Data, MetadataSchema: c.MetadataSchema, S3: c.S3, ExtensionDir: c.ExtensionDir,
		Memory: c.engineMemory(), StallTimeout: c.StallTimeout, Logger: c.Logger, Work: pipelineWork(c.Name),
	}
}

// pipelineWork names a pipeline's runs among the users of the lake's lock.
func pipelineWork(name string) string { return "pipeline " + name }

func (r *run) openLake(ctx context.Context, create bool) (err error) {
	options := r.cfg.lakeOptions()
	options.Memory <<= r.doublings
	options.Shared = r.cfg.Copier != nil
	options.Create, options.Warn = create, func(warning string) { r.journal.warn("%s", warning) }
	if r.lake, err = lake.Open(ctx, options); err != nil {
		return err
	}
	if err := r.state.Read(ctx, r.lake); err != nil || r.state.Head.ID == "" {
		return err
	}
	return r.lake.Shield(ctx, r.state.Claims())
}

// catalogTables returns a function that reports whether a source table is part of the lake's own catalog. It asks the
// lake that is open when it is called: until there is one, the catalog has no tables.
func (r *run) catalogTables(ctx context.Context) (func(schema, table string) bool, error) {
	database, err := lake.IdentifyDatabase(ctx, r.control.PgConn())
	if err != nil {
		return nil, pg.Explain(err, "identify the source database")
	}
	return func(schema, table string) bool {
		return r.lake != nil && r.lake.IsCatalogTable(database, schema, table)
	}, nil
}
