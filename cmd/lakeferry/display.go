package main

import (
	"fmt"
	"io"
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
