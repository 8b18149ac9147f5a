package apply

import (
	"slices"
	"time"

	"github.com/lakeferry/lakeferry/loader/internal/plan"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// dateRound notes in a round's last commit up to when its tables are complete. Wherever a time holds for all tables of
// a mode it goes into the head, so that no record is written for its sake.
func (c *commit) dateRound(w *Work) {
	switch {
	case !w.Unfinished():
		c.head.Reached = time.Time{}
	case !slices.ContainsFunc(w.Plan.Tables, func(t *plan.Table) bool { return w.Of(t).Progress == Deferred && !t.Independent }):
		c.head.Reached = w.Goal.Before
	}
	spared := slices.ContainsFunc(w.Plan.Tables, func(t *plan.Table) bool {
		progress := w.Of(t).Progress
		return t.Mode == state.Refresh && progress != Committed && (progress != Copied || !t.Copies()) && t.Phase != plan.Resuming
	})
	if !spared {
		c.head.Refreshed = w.Goal.Before
		return
	}
	for _, t := range c.tables {
		if t.Mode == state.Refresh && t.Copies() && c.records[t.Source.OID] == nil {
			c.records[t.Source.OID] = new(t.Stored())
		}
	}
}

// dateCopies gives the time of their copy to the records that are written anyway. The head has none yet for a table
// that is committed before its round ends, or that is refreshed without the others.
func (c *commit) dateCopies(w *Work) {
	for _, t := range c.tables {
		if record := c.records[t.Source.OID]; record != nil && t.Copies() {
			record.AsOf = w.Goal.Before
		}
	}
}
