package copier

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
	"github.com/lakeferry/lakeferry/lake/vortex"
	"github.com/lakeferry/lakeferry/loader/internal/extract"
	"github.com/lakeferry/lakeferry/loader/internal/plan"
	"github.com/lakeferry/lakeferry/loader/internal/session"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// jobFormat versions job and jobResult. Format 2 adds companions, the types of quantities and stamps to format 1.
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
	SyncedAt time.Time    `json:"synced_at,omitzero"`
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
	// A detour's conditions are SQL with values of the source, which a job must not carry.
	if options.Delegate == nil || part.Detour != nil || u.copy.watch.Counts(part) || part.Bytes < min(leastJobBytes, options.RangeBytes/2) {
		return nil, false, nil
	}
	l.hangUp(ctx)
	sent := job{
		Format: jobFormat, Pipeline: l.pipeline, Lane: l.number, Snapshot: l.goal.Snapshot.Name,
		Table: u.copy.table.Portable(), Folder: u.copy.table.Folder, Range: part, SyncedAt: l.syncedAt, LockTimeout: options.LockTimeout,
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

// Worker does the jobs that the runs of one pipeline delegate. It writes files, and never commits.
type Worker struct {
	// Options says how to reach both sides. The lock timeout and the rate come with each job.
	Options session.Options
	MaskKey string
	Lakes   *LakePool
}

func mismatch(format string, args ...any) error {
	return fault.New(fault.Usage, fault.WorkerMismatch, format, args...).
		WithHint("give all workers the release and the configuration that the run has")
}

// Do carries out an encoded job, and returns its encoded result.
func (w *Worker) Do(ctx context.Context, encoded []byte, progress func(bytes, rows int64)) (_ []byte, err error) {
	var j job
	if err := json.Unmarshal(encoded, &j); err != nil || j.Format < 1 || j.Format > jobFormat {
		return nil, mismatch("the job is not of format %d or an earlier one", jobFormat)
	}
	// A run has checked both, but anybody who reaches the workers' service can send a job.
	if _, err := source.ParseFilter(j.Table.Filter); err != nil || !strings.Contains(j.Folder, "://") {
		return nil, mismatch("the job has a filter or a folder that no run would send")
	}
	if !j.Table.Unlock(w.MaskKey) {
		return nil, mismatch("the worker has another mask key for pipeline %s", w.Lakes.Pipeline)
	}
	l, err := w.Lakes.acquire(ctx, w.Options.Lake, j.Pipeline)
	if err != nil {
		return nil, err
	}
	defer func() { w.Lakes.release(l, err != nil) }()
	files, err := w.write(ctx, j, l.lake, progress)
	if err == nil && ctx.Err() == nil {
		return json.Marshal(j.result(files))
	}
	l.lake.Discard(files)
	if declined, ok := errors.AsType[declinedError](err); ok && ctx.Err() == nil {
		return json.Marshal(jobResult{Declined: fault.Code(declined)})
	}
	return nil, errors.Join(err, ctx.Err())
}

// declinedError is a value for jobResult.Declined.
type declinedError fault.Code

func (e declinedError) Error() string { return string(e) }

// workersOwn holds the codes, beside the transient ones, of failures that the run would not meet, and that name no row.
var workersOwn = []fault.Code{fault.DiskFull, fault.MemoryExhausted, fault.LakeUnwritable, fault.StoreAuth, fault.StoreRefused}

func (w *Worker) write(ctx context.Context, j job, to *lake.Lake, progress func(bytes, rows int64)) ([]lake.File, error) {
	options := w.Options
	options.LockTimeout = j.LockTimeout
	options.MaxRate = j.Rate
	dialer, err := options.Dialer()
	if err != nil {
		return nil, err
	}
	// A worker that is frozen or cut off keeps its session, and with it a snapshot and a lock. So whoever next works in
	// that lane ends it, which also keeps the sessions to one per lane.
	tag := fnv.New32a()
	fmt.Fprint(tag, j.Pipeline, "/", j.Lane)
	dialer.Tag(int32(tag.Sum32()))
	conn, err := dialer.Connect(ctx)
	if err != nil {
		return nil, err
	}
	defer source.Close(ctx, conn.PgConn())
	if err := dialer.EndOthers(ctx, conn); err != nil {
		return nil, err
	}
	encoding, err := dialer.EncodingOf(ctx, conn)
	if err != nil {
		return nil, err
	}
	defer encoding.Close(ctx)
	files, err := writeRange(ctx, extract.RangeReader{
		Snapshot: &source.Snapshot{Name: j.Snapshot, Encoding: encoding.Name()}, Encoding: encoding,
		Table: &plan.Table{Record: j.Table, Folder: j.Folder}, Progress: progress,
		OnUnfit: func(*arrowconv.UnfitError, func(int) (*string, error)) error { return declinedError(fault.ValueUnfit) },
	}, conn, j.Range, to, j.SyncedAt)
	if _, declined := errors.AsType[declinedError](err); err == nil || declined || fault.Transient(err) {
		return files, err
	}
	if code := fault.Classify(ctx, err).Code; !slices.Contains(workersOwn, code) {
		return files, declinedError(code)
	}
	return files, err
}

// LakePool keeps a worker's lake open between the jobs of one copy, because opening it takes longer than a small range.
// It is safe for concurrent use.
type LakePool struct {
	// Pipeline is the name under which the lake must hold the jobs' pipeline.
	Pipeline string

	mu sync.Mutex
	// open is the lake that the next job gets, or nil.
	open *pooledLake
}

type pooledLake struct {
	lake *lake.Lake
	// id is that of the pipeline.
	id    string
	users int
	idle  *time.Timer
}

const lakeIdleFor = 5 * time.Second

func (p *LakePool) acquire(ctx context.Context, options lake.Options, id string) (*pooledLake, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.open != nil && p.open.id != id {
		p.retire(p.open)
	}
	if p.open == nil {
		l, err := p.openLake(ctx, options, id)
		if err != nil {
			return nil, err
		}
		p.open = &pooledLake{lake: l, id: id}
	}
	p.open.users++
	return p.open, nil
}

func (p *LakePool) openLake(ctx context.Context, options lake.Options, id string) (*lake.Lake, error) {
	options.Shared = true
	l, err := lake.Open(ctx, options)
	if err != nil {
		return nil, err
	}
	s := state.New(p.Pipeline)
	if err = s.Read(ctx, l); err == nil && s.Head.ID != id {
		err = mismatch("the worker has another lake for pipeline %s", p.Pipeline)
	}
	if err != nil {
		return nil, errors.Join(err, l.Close())
	}
	l.Assist(id)
	return l, nil
}

// release ends a job's use of a lake. After a failure the next job gets a new one.
func (p *LakePool) release(l *pooledLake, failed bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	l.users--
	if failed || p.open != l {
		p.retire(l)
		return
	}
	if l.idle != nil {
		l.idle.Stop()
	}
	l.idle = time.AfterFunc(lakeIdleFor, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.open == l && l.users == 0 {
			p.retire(l)
		}
	})
}

// retire keeps a lake from further jobs, and closes it unless one still uses it. The caller holds p.mu.
func (p *LakePool) retire(l *pooledLake) {
	if p.open == l {
		p.open = nil
	}
	if l.users == 0 {
		_ = l.lake.Close() // all that it has written is durable
	}
}

// Close releases the lake, at once or when the jobs under way have ended.
func (p *LakePool) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.open != nil {
		p.retire(p.open)
	}
}
