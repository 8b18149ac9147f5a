package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/mattn/go-runewidth"
	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/loader"
)

const (
	// maxTableBars keeps the display on one screen however many tables there are.
	maxTableBars = 4
	// barDelay spares small tables a bar. mpb draws a removed bar once more, so a burst of them would scroll the screen.
	barDelay = 300 * time.Millisecond
	// barIdle is how long a bar stays without progress. A table that is set aside reports no end.
	barIdle = 3 * time.Second
)

// The order of the lines, from the top.
const (
	stepLine = iota
	tableLines
	totalLines
)

// display shows a run on a terminal: the latest log line, bars for a few active tables, and a bar for each task.
// It erases itself when it is closed; only warnings stay.
type display struct {
	terminal io.Writer
	screen   *mpb.Progress
	now      func() time.Time
	step     atomic.Pointer[string]

	mu       sync.Mutex
	stepBar  *mpb.Bar
	tasks    map[loader.Task]*task
	nextLine int
}

// task sums the progress of one kind of work over its tables.
type task struct {
	total  *bar
	latest map[string]loader.Progress
	// began holds when each unfinished table first made progress.
	began    map[string]time.Time
	active   map[string]*bar
	sum      loader.Progress
	finished int
}

func newDisplay(terminal io.Writer) *display {
	d := &display{terminal: terminal, now: time.Now, screen: mpb.New(mpb.WithOutput(terminal)), tasks: map[loader.Task]*task{}}
	d.step.Store(new("starting"))
	d.stepBar = d.screen.New(0, mpb.NopStyle(), mpb.BarPriority(stepLine), mpb.PrependDecorators(
		decor.Spinner(nil, decor.WC{W: 2, C: decor.DindentRight}),
		// The echo of Ctrl-C shifts this line to the right. If it wrapped, mpb would miscount the lines to erase.
		decor.Any(func(s decor.Statistics) string { return runewidth.Truncate(*d.step.Load(), s.AvailableWidth-8, "…") }),
	))
	return d
}

// place returns a priority that sorts a new bar last in its group.
func (d *display) place(group int) int {
	d.nextLine++
	return group<<24 + d.nextLine
}

func (d *display) update(p loader.Progress) {
	d.mu.Lock()
	defer d.mu.Unlock()
	now := d.now()
	d.removeIdle(now)
	t := d.tasks[p.Task]
	if t == nil {
		t = &task{
			total: newBar(d.screen, d.place(totalLines), now), latest: map[string]loader.Progress{},
			began: map[string]time.Time{}, active: map[string]*bar{},
		}
		d.tasks[p.Task] = t
	}
	t.add(p)
	if p.Table == "" {
		t.total.show(string(p.Task), t.sum, now)
		return
	}
	t.total.show(fmt.Sprintf("%s %d/%d tables", p.Task, t.finished, len(t.latest)), t.sum, now)

	began, moving := t.began[p.Table]
	switch {
	case p.Finished || p.Done == 0 && p.Rows == 0:
		delete(t.began, p.Table)
		t.removeBar(p.Table)
	case !moving:
		t.began[p.Table] = now
	case t.active[p.Table] == nil && now.Sub(began) >= barDelay && len(t.active) < maxTableBars:
		t.active[p.Table] = newBar(d.screen, d.place(tableLines), began)
	}
	if tableBar := t.active[p.Table]; tableBar != nil {
		tableBar.show("  "+p.Table, p, now)
	}
}

func (d *display) removeIdle(now time.Time) {
	for _, t := range d.tasks {
		for table, tableBar := range t.active {
			if now.Sub(tableBar.state.Load().shown) > barIdle {
				t.removeBar(table)
			}
		}
	}
}

func (t *task) removeBar(table string) {
	if tableBar := t.active[table]; tableBar != nil {
		tableBar.remove()
		delete(t.active, table)
	}
}

func (d *display) removeTasks() {
	for _, t := range d.tasks {
		for table := range t.active {
			t.removeBar(table)
		}
		t.total.remove()
	}
	clear(d.tasks)
}

// following puts the totals of a run that follows in the place of the bars, whose work is over.
func (d *display) following(report loader.Report) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.removeTasks()
	var changes int64
	var mirrored, aside int
	for _, t := range report.Tables {
		changes += t.Inserted + t.Updated + t.Deleted
		if setAside(t) {
			aside++
		} else if t.Mode != "" {
			mirrored++
		}
	}
	line := "following " + english.Plural(mirrored, "table", "")
	if report.Error != nil && report.Error.Code != string(fault.TablesSetAside) {
		line = "retrying after " + report.Error.Code
	} else if aside > 0 {
		line += fmt.Sprintf(", %d set aside", aside)
	}
	line += fmt.Sprintf("; %s %s", humanize.Comma(changes), english.PluralWord(int(changes), "change", ""))
	if !report.AsOf.IsZero() {
		line += "; lake as of " + report.AsOf.Local().Format(time.TimeOnly)
	}
	d.step.Store(&line)
}

// add replaces a table's part of the sums, which may shrink when the table starts over.
func (t *task) add(p loader.Progress) {
	// Total is an estimate, and a table may end short of it or beyond it.
	p.Total = max(p.Total, p.Done)
	if p.Finished {
		p.Done = p.Total
		t.finished++
	}
	before := t.latest[p.Table]
	if before.Finished {
		t.finished--
	}
	t.latest[p.Table] = p
	t.sum.Done += p.Done - before.Done
	t.sum.Total += p.Total - before.Total
	t.sum.Rows += p.Rows - before.Rows
	t.sum.Finished = t.finished == len(t.latest)
}

func (d *display) close() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.removeTasks()
	d.stepBar.Abort(true)
	d.screen.Wait()
	fmt.Fprint(d.terminal, "\r\x1b[K") // The echo of Ctrl-C leaves a part of the first line behind.
}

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

// displayHandler shows a log record as the current step, or prints it above the bars if it is a warning.
type displayHandler struct {
	display *display
	attrs   []slog.Attr
}

func (displayHandler) Enabled(_ context.Context, level slog.Level) bool {
	return level >= slog.LevelInfo
}

func (h displayHandler) WithGroup(string) slog.Handler { return h }

func (h displayHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	h.attrs = slices.Concat(h.attrs, attrs)
	return h
}

func (h displayHandler) Handle(_ context.Context, record slog.Record) error {
	words := []string{record.Message}
	for _, attr := range slices.AppendSeq(slices.Clone(h.attrs), record.Attrs) {
		words = append(words, attr.String())
	}
	line := oneLine(strings.Join(words, " "))
	if record.Level < slog.LevelWarn {
		h.display.step.Store(&line)
		return nil
	}
	_, err := fmt.Fprintln(h.display.screen, "warning:", line)
	return err
}
