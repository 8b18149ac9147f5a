package journal

import (
	"cmp"

	"github.com/lakeferry/lakeferry/cdc"
	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/internal/term"
	"github.com/lakeferry/lakeferry/loader/internal/plan"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// Action is what a run does to a table. Its values are those of loader.Action.
type Action string

const (
	Copied    Action = "copied"
	Refreshed Action = "refreshed"
	Merged    Action = "merged"
	Unchanged Action = "unchanged"
	Skipped   Action = "skipped"
)

// UnfinishedCopy is the reason why a table with a partial copy is not in the lake yet.
const UnfinishedCopy = "its first copy is not finished"

// Outcome is what a run has committed for a table.
type Outcome struct {
	Action Action
	Reason string
	Counts
}

// Counts holds the rows that were copied, and the source's row changes.
type Counts struct{ Copied, Inserted, Updated, Deleted int64 }

func (c *Counts) Add(more Counts) {
	c.Copied += more.Copied
	c.Inserted += more.Inserted
	c.Updated += more.Updated
	c.Deleted += more.Deleted
}

// Intent returns what a plan does to a table if it has changes.
func Intent(t *plan.Table) Action {
	switch {
	case t.Mode == state.Refresh:
		return Refreshed
	case t.Copies():
		return Copied
	}
	return Merged
}

// Committed notes one table's part in a commit. changed says whether that included a batch of changes.
func (j *Journal) Committed(t *plan.Table, counts Counts, changed bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	o := j.sum.Outcomes[t.Source.OID]
	o.Action = cmp.Or(o.Action, Unchanged)
	o.Add(counts)
	switch {
	case t.Partial != nil:
		o.Action = Skipped
		o.Reason = UnfinishedCopy
	case t.Copies():
		o.Action = Intent(t)
		o.Reason = t.Cause.Text
		if o.Action == Copied && t.Before != nil {
			j.Log.Info("replaced", "table", t.Source.String(), "why", o.Reason)
		}
	case o.Action == Copied:
	case t.Reshaped():
		o.Action = Merged
		o.Reason = cmp.Or(t.DDL, "its partitions or settings changed")
		j.Log.Info("altered", "table", t.Source.String(), "why", o.Reason)
	case changed:
		o.Action = Merged
	}
	j.sum.Outcomes[t.Source.OID] = o
}

// Retired notes that a commit has retired the tables.
func (j *Journal) Retired(records []state.Record) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, record := range records {
		j.sum.Retired[record.Source.OID] = record
	}
}

// Row describes the run for the lake's table of runs. more holds, by oid, what is about to be committed.
func (j *Journal) Row(command string, position cdc.LSN, more map[uint32]Counts) state.Run {
	j.mu.Lock()
	defer j.mu.Unlock()
	var sum Counts
	tables := len(more)
	for _, counts := range more {
		sum.Add(counts)
	}
	for oid, o := range j.sum.Outcomes {
		if _, counted := more[oid]; !counted && o.Action != Unchanged {
			tables++
		}
		sum.Add(o.Counts)
	}
	return state.Run{
		Started: j.Began, Command: command, Position: position, Tables: int64(tables), Warnings: int64(len(j.sum.Warnings)),
		Copied: sum.Copied, Inserted: sum.Inserted, Updated: sum.Updated, Deleted: sum.Deleted,
	}
}

// Planned notes a round's plan, and warns of what a user would not expect in it.
func (j *Journal) Planned(p *plan.Plan, unpublished []source.Table, withheld []state.Withheld) {
	j.mu.Lock()
	j.sum.Plan = p
	j.mu.Unlock()
	for _, t := range unpublished {
		j.Warn("%s is skipped, because the publication does not hold it; name it in %s to get the SQL that adds it", t, term.Tables)
	}
	j.Withheld(withheld)
	for _, purging := range p.Purging {
		j.warnExposed(purging.Record.Source, purging.Exposed)
	}
	if len(p.Tables)+len(p.Aside) == 0 {
		j.Warn("there is no table to mirror")
	}
	for _, t := range p.Skipped {
		j.Warn("%s is skipped, because it has no column to mirror", t)
	}
	for _, t := range p.Tables {
		j.warnOf(t)
	}
}

// Withheld warns of tables that are skipped.
func (j *Journal) Withheld(tables []state.Withheld) {
	for _, w := range tables {
		j.Warn("%s is skipped, because %s", w, w.Reason())
	}
}

func (j *Journal) warnOf(t *plan.Table) {
	if t.Warning != "" {
		j.Warn("%s", t.Warning)
	}
	for _, note := range t.Notes {
		j.Warn("%s", note)
	}
	j.warnExposed(t.Source, t.Exposed)
	if t.Before != nil && t.Before.SoftDelete && !t.SoftDelete && len(t.KeptRenames) == 0 {
		j.Warn("%s loses the deleted rows that it has kept; earlier snapshots still show them", t.Source)
	}
	if len(t.Omitted) > 0 {
		j.Warn("%s is mirrored without its generated columns (%s), which this Postgres does not stream; %s would include them",
			t.Source, pg.ShowAll(t.Omitted), term.Refresh)
	}
}

func (j *Journal) warnExposed(t source.Table, columns []string) {
	if len(columns) > 0 {
		j.Warn("earlier snapshots of %s still hold %s in the clear, until %s has expired them",
			t, pg.ShowAll(columns), term.Maintain.With(term.Keep.String()))
	}
}
