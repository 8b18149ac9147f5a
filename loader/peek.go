package loader

import (
	"context"
	"errors"
	"hash/fnv"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/admin"
)

// The calls that look at a pipeline or remove it use a run that is never played, and open its sides with these methods.
// They must work with a source that could not serve a sync.

// peekSource opens one ordinary session.
func (r *run) peekSource(ctx context.Context) (err error) {
	if r.source, err = source.New(r.cfg.Source, r.cfg.LockTimeout); err != nil {
		return err
	}
	r.source.Limit(source.Limits{Silence: r.cfg.StallTimeout})
	r.control, err = r.source.Connect(ctx)
	return err
}

// peekLake opens an existing lake for reading.
func (r *run) peekLake(ctx context.Context) (err error) {
	options := r.cfg.lakeOptions()
	options.ReadOnly = true
	if r.lake, err = lake.Open(ctx, options); err != nil {
		return err
	}
	return r.state.Read(ctx, r.lake)
}

// endPeek releases both sides, and gives err the type that callers are promised.
func (r *run) endPeek(ctx context.Context, err error) *Error {
	if err = errors.Join(err, r.disconnect(ctx)); err == nil {
		return nil
	}
	return peekError(ctx, err)
}

// peekError replaces the hint that speaks of a run's commits.
func peekError(ctx context.Context, err error) *Error {
	failure := newError(ctx, err)
	if failure.Code == "failed" || failure.Code == "interrupted" {
		failure.Hint = "run the same command again"
	}
	return failure
}

func (r *run) missingPipeline() *fault.Error {
	return fault.New(fault.Usage, fault.PipelineMissing, "the lake holds no pipeline named %s", r.cfg.Name).
		WithHint("check --name, or run `lakeferry sync` first")
}

// footprint finds what the pipeline keeps at the source. It fails if there is nothing because the source is another.
func (r *run) footprint(ctx context.Context) (admin.Footprint, error) {
	is, err := admin.Identify(ctx, r.control)
	if err != nil {
		return admin.Footprint{}, err
	}
	all, err := admin.Footprints(ctx, r.control)
	if err != nil {
		return admin.Footprint{}, err
	}
	found, was := admin.Find(all, r.slot().Name, is.Database), r.state.Head.Origin
	if found.Empty() && (was.DatabaseOID != is.DatabaseOID || is.System != "" && was.System != is.System) {
		return found, fault.New(fault.Act, fault.SourceDiffers, "pipeline %s mirrors database %s (oid %d) of cluster %s, and the source is another",
			r.cfg.Name, pg.Show(was.Database), was.DatabaseOID, was.System).
			WithHint("check the source; if it replaces the old one under the same name, run `lakeferry resync`")
	}
	return found, nil
}

// advisoryKey is the key of the lock that a run of the pipeline holds.
func advisoryKey(id string) int64 {
	key := fnv.New64a()
	key.Write([]byte(id))
	return int64(key.Sum64() >> 1)
}
