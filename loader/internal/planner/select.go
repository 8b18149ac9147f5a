package planner

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/loader/internal/plan"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// Select reads the fingerprints of the tables to mirror: as they are now, or under a snapshot if that is not nil. It notes the tables
// that are withheld in the state, for the next commit.
func (p *Planner) Select(ctx context.Context, snapshot *source.Snapshot) ([]source.Table, error) {
	r := p.replication
	var excluded []state.Withheld
	choose := func(listed []source.Listed) ([]source.Listed, error) {
		listed = slices.DeleteFunc(slices.Clone(listed), p.isCatalogTable)
		excluded = p.screen().Excluded(listed)
		if err := p.sign(ctx, excluded); err != nil {
			return nil, err
		}
		return p.screen().Choose(listed)
	}
	name := ""
	if snapshot != nil {
		name = snapshot.Name
	}
	tables, err := r.Inspector().Tables(ctx, r.Source.Control, name, choose)
	if err != nil {
		return nil, err
	}
	if (r.NeedsSlot() || r.NoSlot) && slices.ContainsFunc(tables, p.contradictsState) {
		r.State.ForgetOIDs()
	}
	tables, r.State.Withheld = p.screen().Apply(tables, excluded)
	tables = p.withoutUnpublished(tables)
	if p.intent != nil {
		err = p.screen().CheckIntent(p.intent, tables)
	}
	return tables, err
}

// isCatalogTable finds the tables of the lake's own catalog, which must not be mirrored into it.
func (p *Planner) isCatalogTable(t source.Listed) bool {
	l := p.lake()
	return l != nil && l.IsCatalogTable(p.database, t.Schema, t.Name)
}

func (p *Planner) screen() plan.Screen {
	s := p.replication.State
	return plan.Screen{
		Selector: p.selector, Records: s.Records, Withheld: s.Withheld,
		Established: s.Head.Complete, Destroyed: s.IsDestroyed(), Absent: s.Head.Absent,
	}
}

// sign gives the tables the signatures by which their look-alikes are found.
func (p *Planner) sign(ctx context.Context, tables []state.Withheld) error {
	src := p.replication.Source
	oids := make([]uint32, len(tables))
	for i, t := range tables {
		oids[i] = t.OID
	}
	signatures, err := source.Signatures(ctx, src.Control, oids, src.Encoding.Options(ctx))
	for i, t := range tables {
		tables[i].Signature = signatures[t.OID]
	}
	return err
}

// contradictsState reports whether a table cannot be the one that the state knows under its oid. That shows a restore
// which the log no longer does.
func (p *Planner) contradictsState(t source.Table) bool {
	record, known := p.replication.State.Records[t.OID]
	return known && !record.Continues(t)
}

// CheckStreamable selects the tables again, and fails with source.ErrChanged unless their fingerprints and comments are the
// same. A table that every round copies anyway may change. So may one that is set aside, but it fails once that may
// have been cured.
func (p *Planner) CheckStreamable(ctx context.Context, before []source.Table) error {
	after, err := p.Select(ctx, nil)
	if err != nil {
		return err
	}
	p.journal.Withheld(p.replication.State.Skipped()) // a table that is skipped as it appears calls for no new plan
	for i, t := range after {
		if i == len(before) || !p.streamsAlike(before[i], t) {
			return fmt.Errorf("%s %w", t, source.ErrChanged)
		}
	}
	if len(after) < len(before) {
		return fmt.Errorf("%s %w", before[len(after)], source.ErrChanged)
	}
	cured, err := p.findCured(ctx, after)
	if len(cured) > 0 {
		return fmt.Errorf("%s, which is set aside, may have been cured", cured[0])
	}
	return err
}

func (p *Planner) streamsAlike(a, b source.Table) bool {
	switch {
	case a.OID != b.OID:
		return false
	case p.Findings.IsAside(a.OID):
		return true
	}
	return a.Equal(b) && maps.Equal(a.Comments, b.Comments) || p.treat(a).Mode == state.Refresh && p.treat(b).Mode == state.Refresh
}
