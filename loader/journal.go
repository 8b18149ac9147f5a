package loader

import (
	"cmp"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/loader/internal/plan"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// journal gathers what a run has done, over all its rounds, for the log and the report. It is safe for concurrent use.
type journal struct {
	log      *slog.Logger
	progress func(Progress)
	began    time.Time

	mu       sync.Mutex
	warnings []string
	warned   map[string]bool
	stages   map[string]float64
	plan     *plan.Plan
	outcomes map[uint32]*outcome
	retired  map[uint32]state.Record
}

// outcome is what has been committed for a table.
type outcome struct {
	action Action
	reason string
	copied int64
	counts
}

// counts holds numbers of row changes.
type counts struct{ inserted, updated, deleted int64 }

func (c *counts) add(more counts) {
	c.inserted, c.updated, c.deleted = c.inserted+more.inserted, c.updated+more.updated, c.deleted+more.deleted
}

func newJournal(cfg Config) *journal {
	return &journal{
		log: cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler)), progress: cfg.Progress, began: time.Now(),
		warnings: []string{}, warned: map[string]bool{}, stages: map[string]float64{},
		outcomes: map[uint32]*outcome{}, retired: map[uint32]state.Record{},
	}
}

// warn logs and reports a warning, unless the run has given it already.
func (j *journal) warn(format string, args ...any) {
	warning := fmt.Sprintf(format, args...)
	j.mu.Lock()
	defer j.mu.Unlock()
	if !j.warned[warning] {
		j.warned[warning], j.warnings = true, append(j.warnings, warning)
		j.log.Warn(warning)
	}
}

// time adds the time until the returned function is called to a stage.
func (j *journal) time(stage string) func() {
	began := time.Now()
	return func() {
		j.mu.Lock()
		defer j.mu.Unlock()
		j.stages[stage] += time.Since(began).Seconds()
	}
}

func (j *journal) planned(p *plan.Plan, unpublished []source.Table, withheld []state.Withheld) {
	j.mu.Lock()
	j.plan = p
	j.mu.Unlock()
	for _, t := range unpublished {
		j.warn("%s is skipped, because the publication does not hold it; name it in --tables to get the SQL that adds it", t)
	}
	for _, w := range withheld {
		if w.Reason() != "" {
			j.warn("%s is skipped, because %s", w, w.Reason())
		}
	}
	for _, purging := range p.Purging {
		j.warnExposed(purging.Record.Source, purging.Exposed)
	}
	if len(p.Tables)+len(p.Aside) == 0 {
		j.warn("there is no table to mirror")
	}
	for _, t := range p.Skipped {
		j.warn("%s is skipped, because it has no column to mirror", t)
	}
	for _, t := range p.Tables {
		if t.Warning != "" {
			j.warn("%s", t.Warning)
		}
		for _, note := range t.Notes {
			j.warn("%s", note)
		}
		j.warnExposed(t.Source, t.Exposed)
		if t.Before != nil && t.Before.SoftDelete && !t.SoftDelete && len(t.Shelving) == 0 {
			j.warn("%s loses the deleted rows that it has kept; earlier snapshots still show them", t.Source)
		}
		if len(t.Omitted) > 0 {
			j.warn("%s is mirrored without its generated columns (%s), which this Postgres does not stream; --refresh would include them",
				t.Source, showAll(t.Omitted))
		}
	}
}

func (j *journal) warnExposed(t source.Table, columns []string) {
	if len(columns) > 0 {
		j.warn("earlier snapshots of %s still hold %s in the clear, until `lakeferry maintain --keep` has expired them", t, showAll(columns))
	}
}

func showAll(names []string) string {
	shown := make([]string, len(names))
	for i, name := range names {
		shown[i] = pg.Show(name)
	}
	return strings.Join(shown, ", ")
}

const unfinishedCopy = "its first copy is not finished"

func (j *journal) committed(t *plan.Table, p *pending) {
	j.mu.Lock()
	defer j.mu.Unlock()
	o := j.outcomes[t.Source.OID]
	if o == nil {
		o = &outcome{action: Unchanged}
		j.outcomes[t.Source.OID] = o
	}
	o.add(p.changes)
	switch {
	case t.Partial != nil:
		o.action, o.reason, o.copied = Skipped, unfinishedCopy, o.copied+p.copiedRows()
	case t.Copies() && t.Mode == state.Refresh:
		o.action, o.reason, o.copied = Refreshed, t.Cause.Text, o.copied+p.copiedRows()
	case t.Copies():
		o.action, o.reason, o.copied = Copied, t.Cause.Text, o.copied+p.copiedRows()
		if t.Before != nil {
			j.log.Info("replaced", "table", t.Source.String(), "why", t.Cause.Text)
		}
	case o.action == Copied:
		o.copied += p.copiedRows()
	case t.Reshaped():
		o.action, o.reason, o.copied = Merged, cmp.Or(t.DDL, "its partitions or settings changed"), o.copied+p.copiedRows()
		j.log.Info("altered", "table", t.Source.String(), "why", o.reason)
	case len(p.merges) > 0:
		o.action = Merged
	}
}

// totals sums up a run.
type totals struct {
	tables, copied, warnings int64
	counts
}

// totals adds up what has been committed, and what is about to be.
func (j *journal) totals(more map[uint32]outcome) totals {
	j.mu.Lock()
	defer j.mu.Unlock()
	sum := totals{tables: int64(len(more)), warnings: int64(len(j.warnings))}
	for _, o := range more {
		sum.copied += o.copied
		sum.add(o.counts)
	}
	for oid, o := range j.outcomes {
		if _, counted := more[oid]; !counted && o.action != Unchanged {
			sum.tables++
		}
		sum.copied += o.copied
		sum.add(o.counts)
	}
	return sum
}

// finished notes the last commit of a plan.
func (j *journal) finished(p *plan.Plan) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, record := range p.Retiring {
		skipped := slices.ContainsFunc(p.Skipped, func(t source.Table) bool { return t.OID == record.Source.OID })
		if !skipped {
			j.retired[record.Source.OID] = record
		}
	}
}

// task reports the progress of one piece of long work.
type task struct {
	journal *journal
	Progress
}

func (j *journal) begin(kind Task, table string, total int64) *task {
	t := &task{j, Progress{Task: kind, Table: table, Total: total}}
	t.add(0, 0)
	return t
}

func (t *task) add(bytes, rows int64) {
	t.update(func() { t.Done, t.Rows = t.Done+bytes, t.Rows+rows })
}

// share returns the function through which one part of the task says how far it is. It may start over.
func (t *task) share() func(bytes, rows int64) {
	var toldBytes, toldRows int64
	return func(bytes, rows int64) {
		t.add(bytes-toldBytes, rows-toldRows)
		toldBytes, toldRows = bytes, rows
	}
}

func (t *task) finish() {
	t.update(func() { t.Done, t.Finished = t.Total, true })
}

func (t *task) update(change func()) {
	if t.journal.progress == nil {
		return
	}
	t.journal.mu.Lock()
	defer t.journal.mu.Unlock()
	change()
	t.journal.progress(t.Progress)
}
