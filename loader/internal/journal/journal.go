// Package journal gathers what a run has done, over all its rounds, for the log and the report.
package journal

import (
	"cmp"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/lakeferry/lakeferry/loader/internal/plan"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// Journal is safe for concurrent use.
type Journal struct {
	Log   *slog.Logger
	Began time.Time

	progress func(Progress)

	mu     sync.Mutex
	warned map[string]bool
	sum    Summary
}

// Summary is the journal's content at one moment.
type Summary struct {
	Warnings []string
	// Stages holds the seconds that were spent in each stage.
	Stages map[string]float64
	// Plan is that of the latest round, or nil.
	Plan *plan.Plan
	// Outcomes and Retired are indexed by the oid of the source table.
	Outcomes map[uint32]Outcome
	Retired  map[uint32]state.Record
	Standing
}

// Standing says how far a run has brought the lake.
type Standing struct {
	// Steps counts the commits, and a follower's batches.
	Steps int64
	// AsOf is the latest time up to which the lake is known to lack nothing.
	AsOf time.Time
	// CaughtUp is set once a round has taken every table to its target LSN.
	CaughtUp bool
	// RecordedIn is the snapshot that added the run to the lake's table of runs, or 0.
	RecordedIn int64
}

// New starts a journal. Both arguments may be nil.
func New(log *slog.Logger, progress func(Progress)) *Journal {
	return &Journal{
		Log: cmp.Or(log, slog.New(slog.DiscardHandler)), Began: time.Now(), progress: progress, warned: map[string]bool{},
		sum: Summary{Warnings: []string{}, Stages: map[string]float64{}, Outcomes: map[uint32]Outcome{}, Retired: map[uint32]state.Record{}},
	}
}

// Summary returns a copy that later entries do not change.
func (j *Journal) Summary() Summary {
	j.mu.Lock()
	defer j.mu.Unlock()
	sum := j.sum
	sum.Warnings = slices.Clone(sum.Warnings)
	sum.Stages = maps.Clone(sum.Stages)
	sum.Outcomes = maps.Clone(sum.Outcomes)
	sum.Retired = maps.Clone(sum.Retired)
	return sum
}

// Standing returns that part of the summary.
func (j *Journal) Standing() Standing {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.sum.Standing
}

// Advance changes the standing.
func (j *Journal) Advance(change func(*Standing)) {
	j.mu.Lock()
	defer j.mu.Unlock()
	change(&j.sum.Standing)
}

// Warn logs and reports a warning, unless the run has given it already.
func (j *Journal) Warn(format string, args ...any) {
	j.WarnOnce(fmt.Sprintf(format, args...), format, args...)
}

// WarnOnce is Warn for a text that may differ each time. It is given once for a topic.
func (j *Journal) WarnOnce(topic, format string, args ...any) {
	warning := fmt.Sprintf(format, args...)
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.warned[topic] {
		return
	}
	j.warned[topic] = true
	j.sum.Warnings = append(j.sum.Warnings, warning)
	j.Log.Warn(warning)
}

// CommitStage is the stage that all commits count toward.
const CommitStage = "commit"

// Time adds the time until the returned function is called to a stage.
func (j *Journal) Time(stage string) (stop func()) {
	began := time.Now()
	return func() {
		j.mu.Lock()
		defer j.mu.Unlock()
		j.sum.Stages[stage] += time.Since(began).Seconds()
	}
}

// Kind is a kind of long work. Its values are those of loader.Task.
type Kind string

const (
	Copy    Kind = "copy"
	CatchUp Kind = "catch up"
	Verify  Kind = "verify"
)

// Progress has the meaning of loader.Progress.
type Progress struct {
	Kind              Kind
	Table             string
	Done, Total, Rows int64
	Finished          bool
}

// Task reports the progress of one piece of long work.
type Task struct {
	journal *Journal
	now     Progress
}

// Begin announces a task that has total bytes to do.
func (j *Journal) Begin(kind Kind, table string, total int64) *Task {
	t := &Task{j, Progress{Kind: kind, Table: table, Total: total}}
	t.Add(0, 0)
	return t
}

func (t *Task) Add(bytes, rows int64) {
	t.update(func() {
		t.now.Done += bytes
		t.now.Rows += rows
	})
}

// Share returns the function through which one part of the task says how far it is. That part may start over.
func (t *Task) Share() func(bytes, rows int64) {
	var toldBytes, toldRows int64
	return func(bytes, rows int64) {
		t.Add(bytes-toldBytes, rows-toldRows)
		toldBytes = bytes
		toldRows = rows
	}
}

func (t *Task) Finish() {
	t.update(func() {
		t.now.Done = t.now.Total
		t.now.Finished = true
	})
}

func (t *Task) update(change func()) {
	if t.journal.progress == nil {
		return
	}
	t.journal.mu.Lock()
	defer t.journal.mu.Unlock()
	change()
	t.journal.progress(t.now)
}
