package apply

import (
	"time"

	"github.com/lakeferry/lakeferry/cdc"
)

// Pace limits the windows of log that a catch-up reads. Postgres decodes all of a window before it sends any of it, so
// one that a deadline cuts short is wasted.
type Pace struct {
	// WindowBytes is the size of a window, and under a deadline the most that it grows to.
	WindowBytes int64
	// Deadline is zero if there is none. Otherwise the first window has FirstBytes.
	Deadline   time.Time
	FirstBytes int64
}

// LeastWindowBytes is the size below which no window shrinks.
const LeastWindowBytes = 8 << 10

// windows sizes those of one catch-up.
type windows struct {
	deadline   time.Time
	size, most cdc.LSN
	// quickest is the shortest time that a window and its commit have taken.
	quickest time.Duration
}

// start ignores the deadline if changes are held, since nothing is committed before the last window.
func (p Pace) start(hold bool) windows {
	most := cdc.LSN(p.WindowBytes)
	if p.Deadline.IsZero() || hold {
		return windows{size: most, most: most}
	}
	return windows{deadline: p.Deadline, size: min(most, cdc.LSN(p.FirstBytes)), most: most}
}

// next sizes a window to take half of the time that is left, and returns false if none would fit.
func (w *windows) next(took time.Duration, now time.Time) bool {
	if w.deadline.IsZero() {
		return true
	}
	if w.quickest == 0 || took < w.quickest {
		w.quickest = took
	}
	left := w.deadline.Sub(now)
	if left < w.quickest*3/2 {
		return false
	}
	growth := min(8, left.Seconds()/2/took.Seconds())
	w.size = min(max(cdc.LSN(float64(w.size)*growth), LeastWindowBytes), w.most)
	return true
}
