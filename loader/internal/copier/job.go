package copier

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/lake/vortex"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// jobFormat versions job and jobResult. Format 2 adds companions and the types of quantities to format 1.
const jobFormat = 2

// job is a unit on its way to a worker.
type job struct {
	Format int `json:"format"`
	// Pipeline is the id in the pipeline's state.
	Pipeline string       `json:"pipeline"`
	Lane     int          `json:"lane"`
	Snapshot string       `json:"snapshot"`
	Table    state.Record `json:"table"`
	Folder   string       `json:"folder"`
	Range    source.Range `json:"range"`
	// Rate is the lane's share of Options.MaxRate.
	Rate        int64         `json:"rate,omitempty"`
	LockTimeout time.Duration `json:"lock_timeout"`
}

type jobResult struct {
	Files []lake.File `json:"files,omitempty"`
	// Vortex holds the files of a Vortex table, of which Files then has only the number of rows.
	Vortex vortex.Files `json:"vortex,omitempty"`
	// Declined is the code of what has kept the worker from copying the range. Its details could hold a row, so the run
	// copies the range itself, and meets them there.
	Declined fault.Code `json:"declined,omitempty"`
}

func (j job) result(files []lake.File) jobResult {
	if j.Table.Vortex != nil {
		return jobResult{Files: []lake.File{{Rows: lake.CountRows(files)}}, Vortex: files}
	}
	return jobResult{Files: files}
}

func (r jobResult) files() []lake.File {
	if r.Vortex != nil {
		return r.Vortex
	}
	return r.Files
}

// leastJobBytes is the size below which a range is copied sooner than it is sent away.
const leastJobBytes = 1 << 20

// delegate has a worker copy a unit, and reports false if that is left to the lane.
func (l *lane) delegate(ctx context.Context, u unit, progress func(bytes, rows int64)) (_ []lake.File, delegated bool, err error) {
	options := l.copier.Options
	part := u.part()
	if options.Delegate == nil || part.Bytes < min(leastJobBytes, options.RangeBytes/2) {
		return nil, false, nil
	}
	l.hangUp(ctx)
	sent := job{
		Format: jobFormat, Pipeline: l.pipeline, Lane: l.number, Snapshot: l.goal.Snapshot.Name,
		Table: u.copy.table.Portable(), Folder: u.copy.table.Folder, Range: part, LockTimeout: options.LockTimeout,
	}
	sent.Range.Relation = part.Relation.Named()
	if options.MaxRate > 0 {
		sent.Rate = max(options.MaxRate/int64(options.Workers), 1<<10)
	}
	encoded, err := json.Marshal(sent)
	if err == nil {
		encoded, err = options.Delegate(ctx, encoded, progress)
	}
	var result jobResult
	if err == nil {
		err = json.Unmarshal(encoded, &result)
	}
	if err != nil {
		return nil, false, fmt.Errorf("have a worker copy %s: %w", part.Relation, err)
	}
	if result.Declined != "" {
		l.copier.Applier.Journal.Log.Info("a worker has handed a range back", "table", part.Relation.String(), "why", string(result.Declined))
		return nil, false, nil
	}
	progress(part.Bytes, lake.CountRows(result.Files))
	// The worker has no session outside the snapshot. But a fingerprint that still holds has held all the time.
	return result.files(), true, l.goal.Snapshot.Check(ctx, part.Relation)
}
