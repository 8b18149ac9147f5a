// Package run is the control flow of the calls that write to a pipeline.
//
// [Do] opens the pipeline and gives it to a [Job], and does both again after a failure that may pass. The job has
// [Pipeline.Repeat] play rounds until one needs no other plan. [Pipeline.Round] is the steps of one round.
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
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/lake/iceberg"
	"github.com/lakeferry/lakeferry/loader/internal/apply"
	"github.com/lakeferry/lakeferry/loader/internal/copier"
	"github.com/lakeferry/lakeferry/loader/internal/journal"
	"github.com/lakeferry/lakeferry/loader/internal/planner"
	"github.com/lakeferry/lakeferry/loader/internal/session"
	"github.com/lakeferry/lakeferry/loader/internal/state"
	"github.com/lakeferry/lakeferry/loader/internal/upkeep"
)

// Options holds all settings of a run, by the part that they are for.
type Options struct {
	Pipeline string
	// Command names the run in the lake's table of runs.
	Command string
	// MustExist is set for a run that may not make a lake or start a pipeline.
	MustExist bool
	// MaxDuration is 0 for no limit. RetryFor is 0 for its default, and negative for no retries.
	MaxDuration, RetryFor time.Duration
	// FixedMemory keeps DuckDB's share from growing when a value needs more.
	FixedMemory bool
	// Follow is nil for a run that ends when it has caught up.
	Follow *FollowOptions

	Session        session.Options
	OnGap          planner.GapPolicy
	Planner        planner.Options
	Copy           copier.Options
	Apply          apply.Options
	Upkeep         upkeep.Options
	IcebergCatalog iceberg.Catalog

	// Advice holds the hints for the errors that have none.
	Advice fault.Advice
	// Observe, if it is not nil, gets the result so far whenever the run has caught up, and before each retry.
	Observe func(Result)
}

// Job is what a run does with its pipeline. After a lost connection it is called again, with a new one.
type Job func(ctx context.Context, p *Pipeline) error

// Result says what a run has done, and how it has ended.
type Result struct {
	journal.Summary
	Began    time.Time
	State    *state.State
	Findings *planner.Findings
	// Iceberg says how the published tables stand, by their folded names.
	Iceberg map[lake.Name]iceberg.Outcome
	// Attach is the argument of ATTACH for the lake, or "" if that was never open.
	Attach    string
	ReadBytes int64
	Failure   *fault.Error
}

// runner is one call of Do.
type runner struct {
	options   Options
	connector *session.Connector
	progress  *progress
}

// progress is what outlasts a run's sessions.
type progress struct {
	journal  *journal.Journal
	state    *state.State
	findings *planner.Findings
	clock    *clock
	upkeep   upkeep.Schedule
	iceberg  upkeep.Iceberg
	blocker  blocking
	// hold is that of the latest session, or nil.
	hold *session.Hold
	// outlastedSnapshot is set once a copy has needed a second snapshot.
	outlastedSnapshot bool
	// hasLent is set once the present session has had a guest.
	hasLent bool
	// followerCommits counts a follower's commits of changes, or its polls, since DuckDB was last renewed.
	followerCommits int64
}

// Do carries out a job on a pipeline. Cancelling ctx stops it at its last commit, but lets a follower drain first.
func Do(ctx context.Context, options Options, j *journal.Journal, job Job) Result {
	clock, work, release := startClock(ctx, j, options.MaxDuration, options.Follow != nil)
	defer release()
	options.Apply.Pace.Deadline = clock.deadline
	s := state.New(options.Pipeline)
	r := &runner{
		options: options, connector: session.NewConnector(options.Session, s, j),
		progress: &progress{journal: j, state: s, findings: planner.NewFindings(), clock: clock},
	}
	r.progress.iceberg = upkeep.Iceberg{Catalog: options.IcebergCatalog, Journal: j}
	err := r.retry(work, job)
	if err != nil && (errors.Is(err, apply.ErrTimeUp) || errors.Is(context.Cause(work), apply.ErrTimeUp)) {
		err = outOfTime(j, options.MaxDuration)
	}
	stopped := options.Follow != nil && errors.Is(ctx.Err(), context.Canceled)
	if stopped && err != nil && (work.Err() != nil || r.mayPass(err)) {
		// The follower has been cut short, or would have tried again.
		j.Warn("the follower was stopped before it had caught up; the next run goes on from its last commit")
		j.Advance(func(s *journal.Standing) { s.CaughtUp = false })
		err = nil
	}
	if !stopped {
		err = cmp.Or(err, r.finishIceberg(ctx, err))
	} else if unpublished := r.finishIceberg(work, err); unpublished != nil {
		j.Warn("the follower was stopped before it had published its last commits for Iceberg: %v", unpublished)
	}
	if stopped || err == nil {
		// The end of ctx is then no interruption. A follower has no other end.
		ctx = context.WithoutCancel(ctx)
	}
	if err == nil {
		err = r.behindError()
	}
	return r.result(ctx, errors.Join(err, r.close(ctx, err)))
}

// behindError is the error of a run that has left some table behind.
func (r *runner) behindError() error {
	return cmp.Or(r.progress.findings.AsideError(r.progress.journal.Summary().Plan), r.progress.iceberg.Err())
}

func (r *runner) result(ctx context.Context, err error) Result {
	p := r.progress
	result := Result{
		Summary: p.journal.Summary(), Began: p.journal.Began, State: p.state, Findings: p.findings, Iceberg: p.iceberg.Outcomes,
		Attach: r.connector.Attach, ReadBytes: r.connector.ReadBytes(),
	}
	if err != nil {
		result.Failure = r.options.Advice.Classify(ctx, err)
	}
	return result
}

// observe passes on the result so far. err may be nil.
func (r *runner) observe(ctx context.Context, err error) {
	if r.options.Observe != nil {
		r.options.Observe(r.result(ctx, cmp.Or(err, r.behindError())))
	}
}

// mostDoublings limits how often DuckDB's default share of memory is doubled.
const mostDoublings = 3

// retry does the job, and after a failure that may pass starts over from the lake's state. What fails before the
// pipeline has first been locked is more likely a mistake than an outage, and is reported at once.
func (r *runner) retry(ctx context.Context, job Job) error {
	j := r.progress.journal
	patience := newPatience(r.options)
	for doublings := 0; ; {
		r.progress.hasLent = false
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
		if fault.CodeOf(err) == fault.MemoryExhausted && r.connector.Economize() {
			j.Warn("%s was too little for all threads, so DuckDB now uses one, and writes smaller row groups", term.Memory)
			_ = r.connector.Close(ctx) // the lake is opened anew
			continue
		}
		if r.fencedByRemoval(ctx, err) {
			j.Log.Info("starting over from the lake's state, because something was dropped or erased")
			_ = r.connector.Close(ctx) // both sides are opened anew
			continue
		}
		if err == nil || ctx.Err() != nil || !r.connector.HasLocked || !r.mayPass(err) {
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
// A guest that has lost its session, and with it its turn, may still make one commit, which fences its host.
func (r *runner) mayPass(err error) bool {
	known, ok := errors.AsType[*fault.Error](err)
	return ok && (fault.Transient(err) ||
		r.options.Follow != nil && known.Exit == fault.Retry ||
		r.progress.hasLent && known.Exit == fault.Busy ||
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
