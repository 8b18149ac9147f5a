package run

import (
	"cmp"
	"context"
	"errors"
	"math"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/term"
)

// mostDoublings limits how often DuckDB's default share of memory is doubled.
const mostDoublings = 3

// retry does the job, and after a failure that may pass starts over from the lake's state. What fails before the
// pipeline has first been locked is more likely a mistake than an outage, and is reported at once.
func (r *runner) retry(ctx context.Context, job Job) error {
	j := r.progress.journal
	patience := newPatience(r.options)
	for doublings := 0; ; {
		p, err := r.open(ctx)
		if err == nil {
			err = job(ctx, p)
		}
		// A value must be in memory whole, and several times over.
		if fault.CodeOf(err) == fault.MemoryExhausted && !r.options.FixedMemory && doublings < mostDoublings {
			doublings++
			j.Warn("the default %[1]s was too little, so DuckDB now gets %[2]d MiB; a budget given with %[1]s is not raised",
				term.Memory, r.connector.DoubleMemory()>>20)
			_ = r.connector.Close(ctx) // the lake is opened anew with the new limit
			continue
		}
		if err == nil || ctx.Err() != nil || !r.connector.HasLocked() || !r.mayPass(err) {
			return err
		}
		pause, ok := patience.next(j.Standing().Steps)
		if !ok {
			return err
		}
		j.Log.Warn("trying again", "in", pause.Round(time.Millisecond).String(), "why", err.Error())
		r.observe(ctx, err)
		_ = r.connector.Close(ctx) // what was broken cannot be closed well
		if !r.progress.clock.sleep(ctx, pause) {
			return err
		}
	}
}

// mayPass reports whether a failure is worth another attempt. A follower has no next run to leave things to, so it
// also waits for transactions and locks that are in its way. So does a copy that is waiting for its next snapshot.
func (r *runner) mayPass(err error) bool {
	known, ok := errors.AsType[*fault.Error](err)
	return ok && (fault.Transient(err) ||
		r.options.Follow != nil && known.Exit == fault.Retry ||
		r.progress.outlastedSnapshot && known.Code == fault.SourceBlocked)
}

// patience spaces out attempts, and starts afresh whenever one has got somewhere.
type patience struct {
	limit time.Duration
	wait  *backoff.ExponentialBackOff
	// since is when the run began to fail without taking a step, and steps how many it had taken by then.
	since time.Time
	steps int64
}

func newPatience(options Options) *patience {
	p := &patience{limit: cmp.Or(options.RetryFor, 2*time.Minute), wait: backoff.NewExponentialBackOff()}
	if options.Follow != nil && options.RetryFor == 0 {
		p.limit = math.MaxInt64
	}
	p.wait.InitialInterval = 200 * time.Millisecond
	p.wait.MaxInterval = 15 * time.Second
	return p
}

// next returns the pause before another attempt, or false if it is time to give up.
func (p *patience) next(steps int64) (time.Duration, bool) {
	if p.since.IsZero() || steps != p.steps {
		p.since = time.Now()
		p.steps = steps
		p.wait.Reset()
	}
	pause := p.wait.NextBackOff()
	return pause, time.Since(p.since)+pause <= p.limit
}
