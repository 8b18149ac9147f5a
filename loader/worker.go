package loader

import (
	"context"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/copier"
)

// Copier has other processes copy a run's ranges. The run itself plans, holds the snapshot and makes every commit.
type Copier interface {
	// Copy has job passed to Worker.Copy, any number of times, and returns the result of one call that has succeeded.
	// The files of the others are never added. Job and result are JSON, and hold no secret and no row. Copy passes on the
	// progress of the latest call, and is called by up to Config.Workers goroutines at once.
	Copy(ctx context.Context, job []byte, progress func(bytes, rows int64)) (result []byte, err error)
}

// Worker copies ranges for the runs of one pipeline that have a Copier. It writes files, and never commits.
// It is safe for concurrent use.
type Worker struct {
	jobs copier.Worker
}

// NewWorker checks the configuration, which must name the same source, lake and pipeline as that of the runs, and have
// the same MaskKey. It connects to nothing. The error, if any, is an *Error.
func NewWorker(cfg Config) (*Worker, error) {
	options, err := cfg.runOptions(nil)
	if err == nil {
		err = lake.CheckShared(cfg.Lake, cfg.Data)
	}
	if err == nil {
		_, err = options.Session.Dialer()
	}
	if err != nil {
		return nil, newError(fault.Classify(context.Background(), err))
	}
	return &Worker{copier.Worker{Options: options.Session, MaskKey: cfg.MaskKey, Lakes: &copier.LakePool{Pipeline: options.Pipeline}}}, nil
}

// Copy carries out a job of Copier.Copy, and tells progress how far it is. The error, if any, is an *Error that holds
// no row, and another attempt or another worker may do better.
func (w *Worker) Copy(ctx context.Context, job []byte, progress func(bytes, rows int64)) (result []byte, err error) {
	if result, err = w.jobs.Do(ctx, job, progress); err != nil {
		return nil, newError(fault.Classify(ctx, err))
	}
	return result, nil
}

// Close releases the lake, at once or when the jobs under way have ended.
func (w *Worker) Close() { w.jobs.Lakes.Close() }
