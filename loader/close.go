package loader

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/lakeferry/lakeferry/internal/source"
)

// close ends a run whose error, if any, is failure.
func (r *run) close(ctx context.Context, failure error) error {
	var cause *Error
	if failure != nil {
		cause = newError(ctx, failure)
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 20*time.Second)
	defer cancel()
	if failure != nil && r.started && r.state.Head.Position == 0 {
		if err := r.abandon(ctx); err != nil {
			r.journal.warn("slot %s may still hold WAL at the source until the next run: %v", r.slot().Name, err)
		}
	}
	if err := r.recordRun(ctx, cause); err != nil {
		r.journal.log.Info("the run could not be recorded in the lake", "why", err.Error())
	}
	return r.disconnect(ctx)
}

// disconnect releases both sides. The control session goes last, because it holds the lock.
func (r *run) disconnect(ctx context.Context) (err error) {
	if r.lake != nil {
		r.attach, err = r.lake.Attach(), r.lake.Close()
	}
	if r.encoding != nil {
		r.encoding.Close(ctx)
	}
	for _, conn := range []*pgx.Conn{r.side, r.control} {
		if conn != nil {
			source.Close(ctx, conn.PgConn())
		}
	}
	r.lake, r.encoding, r.side, r.control, r.locked = nil, nil, nil, nil, false
	return err
}

// relock takes the lock on a new session, because the old one may be broken, or in the middle of anything.
func (r *run) relock(ctx context.Context) error {
	if r.lake == nil {
		return errors.New("the lake cannot be read")
	}
	if r.locked = false; r.control != nil {
		source.Close(ctx, r.control.PgConn())
	}
	control, err := r.source.Connect(ctx)
	if err != nil {
		return err
	}
	r.control = control
	return r.lock(ctx)
}

// abandon removes the slot and the publications of a first run that has committed no table. The next run would make
// the slot anew, and if none comes, it would fill the source's disk.
func (r *run) abandon(ctx context.Context) error {
	if err := r.relock(ctx); err != nil || r.state.Head.Position != 0 {
		return err
	}
	if err := r.slot().Drop(ctx); err != nil {
		return err
	}
	return r.dropPublications(ctx)
}
