package loader

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// Copier has other processes copy a run's ranges. The run itself plans, holds the snapshot and makes every commit.
type Copier interface {
	// Copy has job passed to Worker.Copy, any number of times, and returns the result of one call that has succeeded.
	// The files of the others are never added. Job and result are JSON, and hold no secret and no row. Copy passes on the
	// progress of the latest call, and is called by up to Config.Workers goroutines at once.
	Copy(ctx context.Context, job []byte, progress func(bytes, rows int64)) (result []byte, err error)
}

// jobFormat versions job and jobResult. Format 2 adds companions and the types of quantities to format 1.
const jobFormat = 2

// job is a unit on its way to a Worker.
type job struct {
	Format int `json:"format"`
	// Pipeline is the id in the pipeline's state.
	Pipeline string       `json:"pipeline"`
	Lane     int          `json:"lane"`
	Snapshot string       `json:"snapshot"`
	Table    state.Record `json:"table"`
	Folder   string       `json:"folder"`
	Range    source.Range `json:"range"`
	// Rate is the lane's share of Config.MaxRate.
	Rate        int64         `json:"rate,omitempty"`
	LockTimeout time.Duration `json:"lock_timeout"`
}

type jobResult struct {
	output
	// Declined is the code of what has kept the worker from copying the range. Its details could hold a row, so the run
	// copies the range itself, and meets them there.
	Declined string `json:"declined,omitempty"`
}

// leastJobBytes is the size below which a range is copied sooner than it is sent away.
const leastJobBytes = 1 << 20

// delegate has Config.Copier copy a unit, and reports false if that is left to the lane.
func (l *lane) delegate(ctx context.Context, u unit, progress func(bytes, rows int64)) (_ output, delegated bool, err error) {
	t, part := u.copy.table, u.part()
	if l.cfg.Copier == nil || part.Bytes < min(leastJobBytes, l.cfg.rangeBytes/2) {
		return output{}, false, nil
	}
	l.hangUp(ctx)
	sent := job{
		Format: jobFormat, Pipeline: l.id, Lane: l.number, Snapshot: l.snapshot.Name, Table: t.Portable(), Folder: t.Folder,
		Range: part, LockTimeout: l.cfg.LockTimeout,
	}
	if sent.Range.Relation = part.Relation.Named(); l.cfg.MaxRate > 0 {
		sent.Rate = max(l.cfg.MaxRate/int64(l.cfg.Workers), 1<<10)
	}
	encoded, err := json.Marshal(sent)
	if err == nil {
		encoded, err = l.cfg.Copier.Copy(ctx, encoded, progress)
	}
	var result jobResult
	if err == nil {
		err = json.Unmarshal(encoded, &result)
	}
	if err != nil {
		return output{}, false, fmt.Errorf("have a worker copy %s: %w", part.Relation, err)
	}
	if result.Declined != "" {
		l.journal.log.Info("a worker has handed a range back", "table", part.Relation.String(), "why", result.Declined)
		return output{}, false, nil
	}
	progress(part.Bytes, countRows(result.Files))
	// The worker has no session outside the snapshot. But a fingerprint that still holds has held all the time.
	return result.output, true, l.snapshot.Check(ctx, part.Relation)
}
