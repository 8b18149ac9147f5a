package copier

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/fnv"
	"slices"
	"strings"

	"github.com/lakeferry/lakeferry/arrowconv"
	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/extract"
	"github.com/lakeferry/lakeferry/loader/internal/plan"
	"github.com/lakeferry/lakeferry/loader/internal/session"
)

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
	}, conn, j.Range, to)
	if _, declined := errors.AsType[declinedError](err); err == nil || declined || fault.Transient(err) {
		return files, err
	}
	if code := fault.Classify(ctx, err).Code; !slices.Contains(workersOwn, code) {
		return files, declinedError(code)
	}
	return files, err
}
