package copier

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/jackc/pgx/v5"

	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/apply"
	"github.com/lakeferry/lakeferry/loader/internal/extract"
	"github.com/lakeferry/lakeferry/loader/internal/plan"
	"github.com/lakeferry/lakeferry/loader/internal/session"
)

// unit is one range of one table. With the snapshot it is all that it takes to make a file.
type unit struct {
	copy  *tableCopy
	index int
}

func (u unit) part() source.Range { return u.copy.ranges[u.index] }

// queue hands out units in order. Once the allowance is spent it leaves out those that another snapshot can do.
type queue struct {
	mu        sync.Mutex
	units     []unit
	allowance *Allowance
}

func (q *queue) next() (unit, bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for len(q.units) > 0 {
		u := q.units[0]
		q.units = q.units[1:]
		if !u.copy.resumable || q.allowance.take() {
			return u, true
		}
	}
	return unit{}, false
}

// lane is one of a copy's parallel streams. It has at most one session at the source, here or in a worker. It touches
// neither the round's work nor the state, which change with each commit beside it.
type lane struct {
	copier *Copier
	goal   session.Goal
	// syncedAt is the stamp of the rows.
	syncedAt time.Time
	// pipeline is the id in the pipeline's state.
	pipeline string
	number   int
	conn     *pgx.Conn
}

// work copies units, and passes on each table whose last range it has done.
func (l *lane) work(ctx context.Context, q *queue, finished chan<- *tableCopy) error {
	defer l.hangUp(ctx)
	for u, ok := q.next(); ok; u, ok = q.next() {
		if err := l.copyUnit(ctx, u); err != nil {
			return err
		}
		if u.copy.left.Add(-1) == 0 {
			finished <- u.copy
		}
	}
	return nil
}

func (l *lane) hangUp(ctx context.Context) {
	if l.conn != nil {
		source.Close(ctx, l.conn.PgConn())
		l.conn = nil
	}
}

func (l *lane) copyUnit(ctx context.Context, u unit) error {
	tc := u.copy
	if tc.givenUp() {
		return nil
	}
	a := l.copier.Applier
	unfit := extract.NewUnfitHandler(a.Session, a.Options.Unfit, tc.table, l.goal.LSN)
	progress := tc.task.Share()
	files, delegated, err := l.delegate(ctx, u, progress)
	if err == nil && !delegated {
		files, err = l.copyHere(ctx, u, unfit, progress)
	}
	tc.watch.Read(u.part(), lake.CountRows(files))
	tc.mu.Lock()
	defer tc.mu.Unlock()
	tc.outputs[u.index] = output{files: files, originals: unfit.Staged, done: err == nil}
	return l.copier.bear(ctx, tc, err)
}

// bear gives up a copy for an error that need not end the round, and returns any other. While lanes work, the caller holds tc.mu.
func (c *Copier) bear(ctx context.Context, tc *tableCopy, err error) error {
	switch replan, isReplan := errors.AsType[*plan.Replan](err); {
	case isReplan:
		tc.revisions = append(tc.revisions, replan.Revisions...)
	case errors.Is(err, source.ErrChanged) && (tc.aside || c.Postpone(tc.table, tc.resumable, err)):
		tc.aside = true
	case err != nil && c.SetAside(ctx, err):
		tc.aside = true
	default:
		return err
	}
	return nil
}

func (l *lane) copyHere(ctx context.Context, u unit, unfit *extract.UnfitHandler, progress func(bytes, rows int64)) (files []lake.File, err error) {
	a := l.copier.Applier
	if l.conn == nil || l.conn.IsClosed() {
		if l.conn, err = a.Source.Dialer.Connect(ctx); err != nil {
			return nil, err
		}
	}
	parts, err := u.copy.watch.Narrow(ctx, l.goal.Snapshot, l.conn, u.part())
	if err != nil {
		return nil, err
	}
	reader := extract.RangeReader{
		Snapshot: l.goal.Snapshot, Encoding: a.Source.Encoding, Table: u.copy.table, OnUnfit: unfit.Func(ctx),
		Progress: func(bytes, rows int64) { progress(bytes, lake.CountRows(files)+rows) },
	}
	for _, part := range parts {
		written, err := writeRange(ctx, reader, l.conn, part, a.Lake, l.syncedAt)
		files = append(files, written...)
		if err != nil {
			return files, err
		}
	}
	progress(u.part().Bytes, lake.CountRows(files))
	return files, unfit.Flush(ctx)
}

// writeRange returns the files that it has made, also with an error.
func writeRange(
	ctx context.Context, reader extract.RangeReader, conn *pgx.Conn, part source.Range, to *lake.Lake, syncedAt time.Time,
) (files []lake.File, err error) {
	done, err := apply.AdmitCopy(ctx, to, reader.Table)
	if err != nil {
		return nil, err
	}
	defer done()
	_, err = reader.Read(ctx, conn, part, func(records array.RecordReader) (err error) {
		files, err = apply.WriteCopy(ctx, to, reader.Table, syncedAt, records)
		return err
	})
	return files, err
}
