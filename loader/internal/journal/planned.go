package journal

import (
	"strings"

	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/internal/term"
	"github.com/lakeferry/lakeferry/loader/internal/plan"
)

// Planned notes a round's plan, and warns of what a user would not expect in it.
func (j *Journal) Planned(p *plan.Plan) {
	j.mu.Lock()
	j.sum.Plan = p
	j.mu.Unlock()
	for _, t := range p.Unpublished {
		j.Warn("%s is skipped, because the publication does not hold it; name it in %s to get the SQL that adds it", t, term.Tables)
	}
	for _, w := range p.Withheld {
		j.Warn("%s is skipped, because %s", w, w.Reason())
	}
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
			t.Source, showAll(t.Omitted), term.Refresh)
	}
}

func (j *Journal) warnExposed(t source.Table, columns []string) {
	if len(columns) > 0 {
		j.Warn("earlier snapshots of %s still hold %s in the clear, until %s has expired them",
			t, showAll(columns), term.Maintain.With(term.Keep.String()))
	}
}

func showAll(names []string) string {
	shown := make([]string, len(names))
	for i, name := range names {
		shown[i] = pg.Show(name)
	}
	return strings.Join(shown, ", ")
}
