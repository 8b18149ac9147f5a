package planner

import (
	"cmp"
	"errors"
	"maps"
	"time"

	"github.com/lakeferry/lakeferry/arrowconv"
	"github.com/lakeferry/lakeferry/cdc"
	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/loader/internal/journal"
	"github.com/lakeferry/lakeferry/loader/internal/plan"
	"github.com/lakeferry/lakeferry/loader/internal/session"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// Findings holds what a run has found out that neither the source nor the lake would tell the next plan. It outlasts
// rounds and sessions. All maps are indexed by the oid of the source table.
type Findings struct {
	// RefreshDue is when a follower next copies its tables in refresh mode. Until then its rounds leave them alone.
	RefreshDue time.Time
	// Unpublished holds the tables that were last left out because a DBA's publication lacks them.
	Unpublished []source.Table
	Postponed   *Postponed

	// refreshed is set while the tables in refresh mode need no other copy.
	refreshed bool
	// stale holds the tables to copy, and retyped those whose columns get their types as if they were new.
	stale     map[uint32]plan.Cause
	retyped   map[uint32]bool
	fallbacks map[plan.ColumnID]arrowconv.Type
	// oneSnapshot holds the tables whose copy is not resumable.
	oneSnapshot map[uint32]bool

	aside *asideTables
}

func NewFindings() *Findings {
	return &Findings{
		stale: map[uint32]plan.Cause{}, retyped: map[uint32]bool{}, fallbacks: map[plan.ColumnID]arrowconv.Type{},
		oneSnapshot: map[uint32]bool{}, aside: newAsideTables(), Postponed: newPostponed(),
	}
}

// AskForCopy has a table copied, with the types that it would get if it were new.
func (f *Findings) AskForCopy(oid uint32) {
	f.retyped[oid] = true
	f.stale[oid] = cmp.Or(f.stale[oid], plan.Cause{Kind: plan.Asked, Text: "a resync was asked for"})
}

// Copied says that a table needs no copy any more for what was found so far.
func (f *Findings) Copied(oid uint32) { delete(f.stale, oid) }

// AllCopied is Copied for every table but the postponed ones.
func (f *Findings) AllCopied() {
	maps.DeleteFunc(f.stale, func(oid uint32, _ plan.Cause) bool { return f.Postponed.Cause(oid) == nil })
	maps.DeleteFunc(f.retyped, func(oid uint32, _ bool) bool { return f.Postponed.Cause(oid) == nil })
}

// NeedsOneSnapshot reports whether a table's copy has turned out not to be resumable.
func (f *Findings) NeedsOneSnapshot(oid uint32) bool { return f.oneSnapshot[oid] }

// Revise takes note of revisions, so that the next plan copies their tables. Their changes are skipped from then on, so
// the same cause cannot end another round.
func (p *Planner) Revise(revisions []plan.Revision) {
	f := p.Findings
	for _, r := range revisions {
		oid := r.Table.Source.OID
		for _, m := range r.Misfits {
			p.fallBack(r.Table, m)
		}
		if r.Cause != (plan.Cause{}) {
			f.stale[oid] = r.Cause
		}
		if r.OneSnapshot {
			f.oneSnapshot[oid] = true
		}
	}
}

// fallBack gives a column another type, and has its table copied with it.
func (p *Planner) fallBack(t state.Record, m plan.Misfit) {
	f := p.Findings
	id := plan.ColumnID{Table: t.Source.OID, Num: t.Columns[m.Column].Num}
	// Lanes meet values in any order, and a type that holds more must not give way to one that holds less.
	if known := f.fallbacks[id]; known.Escaped || known.Kind == arrowconv.Printed && m.Fallback.IsWidened() {
		return
	}
	f.fallbacks[id] = m.Fallback
	column := pg.Show(t.SourceName(m.Column))
	becomes := "VARCHAR"
	switch {
	case m.Fallback.Escaped:
		becomes = `VARCHAR, with each invalid byte written as \xNN,`
	case m.Fallback.IsWidened():
		becomes = m.Fallback.SQL() + ", with its exact values in a companion column,"
	}
	p.journal.Warn("column %s of %s is %s from now on, because a value does not fit %s (%s)",
		column, t.Source, becomes, t.Columns[m.Column].Type.SQL(), m.Reason)
	f.stale[t.Source.OID] = plan.Cause{Kind: plan.UnfitValue, Text: "a value of column " + column + " does not fit its type"}
}

// GapPolicy says what happens when the slot cannot send every change.
type GapPolicy struct {
	// ReplaceSlot has every table copied again. Without it the run stops, and Remedy is its hint.
	ReplaceSlot bool
	Remedy      string
}

// Bridge follows the policy if err is a gap, and otherwise returns err. It returns nil if the next round will replace
// the slot and copy every table.
func (policy GapPolicy) Bridge(err error, r *session.Replication, findings *Findings, j *journal.Journal) error {
	gap, isGap := errors.AsType[*session.Gap](err)
	if errors.Is(err, cdc.ErrUnreadable) {
		gap = &session.Gap{Why: err.Error()}
	} else if !isGap {
		return err
	}
	if !gap.Wanted && (!policy.ReplaceSlot || r.Replacing) {
		return gap.Fault().WithHint("%s", policy.Remedy)
	}
	if gap.OtherLog {
		r.State.ForgetOIDs()
	}
	if !gap.Wanted {
		j.Warn("every table is copied again, because %s", gap.Why)
	}
	r.Replacing = true
	for oid, record := range r.State.Records {
		if !gap.Wanted || record.Streamed() {
			findings.stale[oid] = plan.Cause{Kind: plan.ChangesLost, Text: "changes since the last run are lost"}
		}
	}
	return nil
}
