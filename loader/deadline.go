package loader

import (
	"context"
	"errors"
	"time"

	"github.com/lakeferry/lakeferry/cdc"
	"github.com/lakeferry/lakeferry/fault"
)

// errTimeUp ends a run that has used up Config.MaxDuration.
var errTimeUp = errors.New("the time is up")

// drainFor limits how long a follower goes on after it was asked to stop. Service managers wait 30 seconds or more.
const drainFor = 20 * time.Second

// limit returns the context for a run's work, which ends a little before Config.MaxDuration has passed. For a follower
// that has caught up it outlasts ctx, whose end only closes r.draining.
func (r *run) limit(ctx context.Context) (_ context.Context, release func()) {
	asked, cancelAsked := context.WithCancel(ctx)
	work, cancelWork := context.WithCancelCause(ctx)
	if r.cfg.Follow {
		cancelWork(nil)
		work, cancelWork = context.WithCancelCause(context.WithoutCancel(ctx))
		r.draining = asked.Done()
		go func() {
			select {
			case <-ctx.Done():
			case <-work.Done():
			}
			if r.following.Load() {
				_ = sleep(work, drainFor) // it ends early if the run does
			}
			cancelWork(nil)
		}()
	}
	var timers []*time.Timer
	if d := r.cfg.MaxDuration; d > 0 {
		margin := min(d/10, 5*time.Second)
		r.deadline = r.journal.began.Add(d - margin)
		timers = append(timers, time.AfterFunc(time.Until(r.deadline), func() { cancelWork(errTimeUp) }),
			time.AfterFunc(time.Until(r.deadline)-2*margin, cancelAsked))
	}
	return work, func() {
		for _, timer := range timers {
			timer.Stop()
		}
		cancelAsked()
		cancelWork(nil)
	}
}

// outOfTime concludes a run that Config.MaxDuration has ended. One that got nowhere fails, as the next would do no better.
func (r *run) outOfTime() error {
	if r.progress == 0 {
		return fault.New(fault.Retry, fault.OutOfTime, "nothing could be committed within %s", r.cfg.MaxDuration).
			WithHint("run once with a longer --max-duration, or none: a source transaction cannot be split between runs, nor can a copy but the first of a table with a key")
	}
	if !r.caughtUp {
		r.journal.warn("the run ended before it had caught up, to stay within %s; the next one goes on from there", r.cfg.MaxDuration)
	}
	return nil
}

// pace sizes the windows of a run with a deadline. Postgres decodes all of a window before it sends any of it, so one
// that is cut short is wasted.
type pace struct {
	deadline   time.Time
	size, most cdc.LSN
	// quickest is the shortest time that a window and its commit have taken.
	quickest time.Duration
}

func (r *run) newPace(hold bool) pace {
	p := pace{size: cdc.LSN(r.cfg.windowBytes), most: cdc.LSN(r.cfg.windowBytes)}
	if !r.deadline.IsZero() && !hold {
		p.deadline, p.size = r.deadline, min(p.size, 4<<20)
		if r.cfg.MaxRate > 0 {
			p.size = min(p.size, max(cdc.LSN(float64(r.cfg.MaxRate)*r.cfg.MaxDuration.Seconds()/8), 8<<10))
		}
	}
	return p
}

// next sizes a window to take half of the time that is left, and returns false if none would fit.
func (p *pace) next(took time.Duration, now time.Time) bool {
	if p.deadline.IsZero() {
		return true
	}
	if p.quickest == 0 || took < p.quickest {
		p.quickest = took
	}
	left := p.deadline.Sub(now)
	if left < p.quickest*3/2 {
		return false
	}
	p.size = min(max(cdc.LSN(float64(p.size)*min(8, left.Seconds()/2/took.Seconds())), 8<<10), p.most)
	return true
}
