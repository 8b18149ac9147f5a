package loader

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/fnv"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/lakeferry/lakeferry/arrowconv"
	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/plan"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// Worker copies ranges for the runs of one pipeline that have a Copier. It writes files, and never commits.
// It is safe for concurrent use.
type Worker struct {
	cfg Config

	mu sync.Mutex
	// open is the lake that the next job gets, or nil.
	open *workerLake
}

// workerLake stays open between the jobs of one copy, because opening it takes longer than a small range.
type workerLake struct {
	*lake.Lake
	pipeline string
	users    int
	idle     *time.Timer
}

const lakeIdleFor = 5 * time.Second

// NewWorker checks the configuration, which must name the same source, lake and pipeline as that of the runs, and have
// the same MaskKey. It connects to nothing. The error, if any, is an *Error.
func NewWorker(cfg Config) (*Worker, error) {
	err := cfg.complete()
	if err == nil {
		err = lake.CheckShared(cfg.Lake, cfg.Data)
	}
	if err == nil {
		_, err = source.New(cfg.Source, cfg.LockTimeout)
	}
	if err != nil {
		return nil, newError(context.Background(), err)
	}
	return &Worker{cfg: cfg}, nil
}

// Copy carries out a job of Copier.Copy, and tells progress how far it is. The error, if any, is an *Error that holds
// no row, and another attempt or another worker may do better.
func (w *Worker) Copy(ctx context.Context, job []byte, progress func(bytes, rows int64)) (result []byte, err error) {
	if result, err = w.copy(ctx, job, progress); err != nil {
		return nil, newError(ctx, err)
	}
	return result, nil
}

func mismatch(format string, args ...any) error {
	return fault.New(fault.Usage, fault.WorkerMismatch, format, args...).WithHint("give all workers the release and the configuration that the run has")
}

func (w *Worker) copy(ctx context.Context, encoded []byte, progress func(bytes, rows int64)) (_ []byte, err error) {
	var j job
	if err := json.Unmarshal(encoded, &j); err != nil || j.Format < 1 || j.Format > jobFormat {
		return nil, mismatch("the job is not of format %d or an earlier one", jobFormat)
	}
	// A run has checked both, but anybody who reaches the Copier's service can send a job.
	if _, err := source.ParseFilter(j.Table.Filter); err != nil || !strings.Contains(j.Folder, "://") {
		return nil, mismatch("the job has a filter or a folder that no run would send")
	}
	if !j.Table.Unlock(w.cfg.MaskKey) {
		return nil, mismatch("the worker has another mask key for pipeline %s", w.cfg.Name)
	}
	l, err := w.acquire(ctx, j.Pipeline)
	if err != nil {
		return nil, err
	}
	defer func() { w.release(l, err != nil) }()
	out, err := w.write(ctx, j, l.Lake, progress)
	if err == nil && ctx.Err() == nil {
		return json.Marshal(jobResult{output: out})
	}
	l.Discard(out.Files)
	l.Discard(out.Vortex)
	if declined, ok := errors.AsType[declinedError](err); ok && ctx.Err() == nil {
		return json.Marshal(jobResult{Declined: string(declined)})
	}
	return nil, errors.Join(err, ctx.Err())
}

// declinedError is a value for jobResult.Declined.
type declinedError string

func (e declinedError) Error() string { return string(e) }

// workersOwn holds the codes, beside the transient ones, of failures that the run would not meet, and that name no row.
var workersOwn = []string{"disk_full", "memory_exhausted", "lake_unwritable", "store_auth", "store_refused"}

func (w *Worker) write(ctx context.Context, j job, to *lake.Lake, progress func(bytes, rows int64)) (output, error) {
	src, err := source.New(w.cfg.Source, j.LockTimeout)
	if err != nil {
		return output{}, err
	}
	src.Limit(source.Limits{Silence: w.cfg.StallTimeout, Rate: j.Rate})
	// A worker that is frozen or cut off keeps its session, and with it a snapshot and a lock. So whoever next works in
	// that lane ends it, which also keeps the sessions to one per lane.
	tag := fnv.New32a()
	fmt.Fprint(tag, j.Pipeline, "/", j.Lane)
	src.Tag(int32(tag.Sum32()))
	conn, err := src.Connect(ctx)
	if err != nil {
		return output{}, err
	}
	defer source.Close(ctx, conn.PgConn())
	if err := src.EndOthers(ctx, conn); err != nil {
		return output{}, err
	}
	encoding, err := src.EncodingOf(ctx, conn)
	if err != nil {
		return output{}, err
	}
	defer encoding.Close(ctx)
	out, err := rangeReader{
		snapshot: &source.Snapshot{Name: j.Snapshot, Encoding: encoding.Name()}, encoding: encoding,
		table: &plan.Table{Record: j.Table, Folder: j.Folder}, progress: progress,
		unfit: func(context.Context, *arrowconv.UnfitError, func(int) (*string, error)) error {
			return declinedError("value_unfit")
		},
	}.write(ctx, conn, j.Range, to)
	if _, declined := errors.AsType[declinedError](err); err == nil || declined || fault.Transient(err) {
		return out, err
	}
	if code := string(fault.Classify(ctx, err).Code); !slices.Contains(workersOwn, code) {
		return out, declinedError(code)
	}
	return out, err
}

func (w *Worker) acquire(ctx context.Context, pipeline string) (*workerLake, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.open != nil && w.open.pipeline != pipeline {
		w.retire(w.open)
	}
	if w.open == nil {
		l, err := w.openLake(ctx, pipeline)
		if err != nil {
			return nil, err
		}
		w.open = &workerLake{Lake: l, pipeline: pipeline}
	}
	w.open.users++
	return w.open, nil
}

func (w *Worker) openLake(ctx context.Context, pipeline string) (*lake.Lake, error) {
	options := w.cfg.lakeOptions()
	options.Shared = true
	l, err := lake.Open(ctx, options)
	if err != nil {
		return nil, err
	}
	s := state.New(w.cfg.Name)
	if err = s.Read(ctx, l); err == nil && s.Head.ID != pipeline {
		err = mismatch("the worker has another lake for pipeline %s", w.cfg.Name)
	}
	if err != nil {
		return nil, errors.Join(err, l.Close())
	}
	l.Assist(pipeline)
	return l, nil
}

// release ends a job's use of a lake. After a failure the next job gets a new one.
func (w *Worker) release(l *workerLake, failed bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if l.users--; failed || w.open != l {
		w.retire(l)
		return
	}
	if l.idle != nil {
		l.idle.Stop()
	}
	l.idle = time.AfterFunc(lakeIdleFor, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.open == l && l.users == 0 {
			w.retire(l)
		}
	})
}

// retire keeps a lake from further jobs, and closes it unless one still uses it. The caller holds w.mu.
func (w *Worker) retire(l *workerLake) {
	if w.open == l {
		w.open = nil
	}
	if l.users == 0 {
		_ = l.Close() // all that it has written is durable
	}
}

// Close releases the lake, at once or when the jobs under way have ended.
func (w *Worker) Close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.open != nil {
		w.retire(w.open)
	}
}
