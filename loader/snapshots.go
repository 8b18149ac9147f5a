package loader

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/lake/query"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// Snapshot is one version of a lake. Pipeline and LSN are empty unless a pipeline has committed it at a position.
type Snapshot struct {
	lake.Snapshot
	Pipeline string `json:"pipeline"`
	// LSN is the source position that the pipeline's tables show.
	LSN string `json:"lsn"`
}

// Snapshots returns the latest snapshots of cfg.Lake, or all if limit is 0, the oldest first. It needs no source.
// The error, if any, is an *Error.
func Snapshots(ctx context.Context, cfg Config, limit int) ([]Snapshot, error) {
	options := cfg.lakeOptions(nil)
	options.ReadOnly = true
	l, err := lake.Open(ctx, options)
	if err != nil {
		return nil, newError(fault.Classify(ctx, err))
	}
	listed, err := query.Snapshots(ctx, l, max(limit, 0))
	if err := errors.Join(err, l.Close()); err != nil {
		return nil, newError(fault.Classify(ctx, err))
	}
	snapshots := make([]Snapshot, len(listed))
	for i, s := range listed {
		s.Tables = slices.DeleteFunc(s.Tables, func(t lake.TableChange) bool { return t.Schema == state.Schema })
		snapshots[i].Snapshot = s
		if pipeline, lsn, ok := state.ParsePositionMessage(s.Message); ok && s.Author == "lakeferry" {
			snapshots[i].Pipeline = pipeline
			snapshots[i].LSN = lsn
		}
	}
	return snapshots, nil
}

// IsBookkeeping reports whether a lake table holds a pipeline's state or a partial copy, and so is not for readers.
func IsBookkeeping(table lake.Name) bool {
	return table.Schema == state.Schema || strings.HasPrefix(table.Table, state.PartialPrefix)
}
