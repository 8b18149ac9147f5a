package main

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/mattn/go-runewidth"
	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"

	"github.com/lakeferry/lakeferry/loader"
)

// labelWidth leaves room for the figures and a bar at 80 columns.
const labelWidth = 25

// bar is one line of the display: label, bar, percentage, rate and time left.
type bar struct {
	line  *mpb.Bar
	state atomic.Pointer[barState]
}

type barState struct {
	label    string
	progress loader.Progress
	// shown is the time of the latest progress, so the rate stands still once the work is finished.
	start, shown time.Time
}

func newBar(screen *mpb.Progress, priority int, start time.Time) *bar {
	b := &bar{}
	b.state.Store(&barState{start: start, shown: start})
	// A total of 0 keeps mpb from completing the bar by itself: work can start over after it has reached its total.
	b.line = screen.AddBar(0, mpb.BarPriority(priority),
		mpb.PrependDecorators(decor.Any(func(decor.Statistics) string {
			return runewidth.FillRight(shorten(b.state.Load().label, labelWidth), labelWidth)
		})),
		mpb.AppendDecorators(decor.Any(func(decor.Statistics) string {
			state := b.state.Load()
			return figures(state.progress, state.shown.Sub(state.start))
		})),
	)
	return b
}

func (b *bar) show(label string, p loader.Progress, now time.Time) {
	start := b.state.Load().start
	b.state.Store(&barState{label: label, progress: p, start: start, shown: now})
	b.line.SetTotal(max(p.Total, p.Done, 1), false)
	b.line.SetCurrent(p.Done)
}

func (b *bar) remove() { b.line.Abort(true) }

// figures has a fixed width, so that the bars line up and hold still.
func figures(p loader.Progress, elapsed time.Duration) string {
	var percent, rate, left string
	if p.Total > 0 {
		percent = fmt.Sprintf("%d%%", min(100*p.Done/p.Total, 100))
	}
	// A rate taken over less time than this is noise.
	if seconds := elapsed.Seconds(); seconds >= 0.2 {
		value, prefix := humanize.ComputeSI(float64(p.Rows) / seconds)
		if float64(p.Rows) >= seconds {
			rate = fmt.Sprintf("%.1f%s rows/s", value, prefix)
		}
		if p.Done > 0 && p.Done < p.Total {
			left = timeLeft(seconds * float64(p.Total-p.Done) / float64(p.Done))
		}
	}
	if p.Finished {
		percent = "100%"
		left = "done"
	}
	return fmt.Sprintf("%4s %13s %11s", percent, rate, left)
}

func timeLeft(seconds float64) string {
	switch s := int64(min(seconds, 1e9)) + 1; {
	case s < 60:
		return fmt.Sprintf("%ds left", s)
	case s < 3600:
		return fmt.Sprintf("%dm%02ds left", s/60, s%60)
	case s < 100*3600:
		return fmt.Sprintf("%dh%02dm left", s/3600, s/60%60)
	default:
		return "days left"
	}
}
