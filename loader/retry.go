package loader

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/lakeferry/lakeferry/fault"
)

// persist syncs, and after a failure that may pass starts over from the lake's state. What fails before the pipeline
// has first been locked is more likely a mistake than an outage, and is reported at once.
func (r *run) persist(ctx context.Context) error {
	wait := backoff.NewExponentialBackOff()
	wait.InitialInterval, wait.MaxInterval = 200*time.Millisecond, 15*time.Second
	var failingSince time.Time
	var progress int64
	for {
		err := r.sync(ctx)
		if r.makeRoom(err) {
			_ = r.disconnect(ctx) // the lake is opened anew with the new limit
			continue
		}
		if err == nil || ctx.Err() != nil || !r.started || !r.mayPass(err) {
			return err
		}
		if failingSince.IsZero() || r.progress != progress {
			failingSince, progress = time.Now(), r.progress
			wait.Reset()
		}
		pause := wait.NextBackOff()
		if forEver := r.cfg.Follow && r.cfg.RetryFor == 0; !forEver && time.Since(failingSince)+pause > cmp.Or(r.cfg.RetryFor, 2*time.Minute) {
			return err
		}
		r.journal.log.Warn("trying again", "in", pause.Round(time.Millisecond).String(), "why", err.Error())
		r.observe(ctx, err)
		_ = r.disconnect(ctx) // what was broken cannot be closed well
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return err
		case <-r.draining:
			return err
		}
	}
}

// makeRoom doubles DuckDB's memory after it has run out, and reports whether it has. A value must be in memory whole,
// and several times over. A budget that the user has given is kept to.
func (r *run) makeRoom(err error) bool {
	const mostDoublings = 3
	if known, ok := errors.AsType[*fault.Error](err); !ok || known.Code != fault.MemoryExhausted || r.budgeted || r.doublings == mostDoublings {
		return false
	}
	r.doublings++
	r.journal.warn("the default --memory was too little, so DuckDB now gets %d MiB; a budget given with --memory is not raised", r.cfg.engineMemory()<<r.doublings>>20)
	return true
}

// mayPass reports whether a failure is worth another attempt. A follower has no next run to leave things to, so it
// also waits for transactions and locks that are in its way. So does a copy that is waiting for its next snapshot.
func (r *run) mayPass(err error) bool {
	known, ok := errors.AsType[*fault.Error](err)
	return fault.Transient(err) || ok && (r.cfg.Follow && known.Exit == fault.Retry || r.renewing && known.Code == fault.SourceBlocked)
}

// observe passes on the report so far.
func (r *run) observe(ctx context.Context, err error) {
	if r.cfg.Observe != nil {
		r.cfg.Observe(r.conclusion(ctx, cmp.Or(err, r.asideError())))
	}
}
