package planner

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/lakeferry/lakeferry/arrowconv"
	"github.com/lakeferry/lakeferry/cdc"
	"github.com/lakeferry/lakeferry/fault"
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

	// stale holds the tables to copy, and retyped those whose columns get their types as if they were new.
	stale     map[uint32]plan.Cause
	retyped   map[uint32]bool
	fallbacks map[plan.ColumnID]arrowconv.Type
	// oneSnapshot holds the tables whose copy is not resumable.
	oneSnapshot map[uint32]bool

	// mu guards aside, to which the lanes of a copy add side by side.
	mu    sync.Mutex
	aside map[uint32]*fault.Error
}

func NewFindings() *Findings {
	return &Findings{
		stale: map[uint32]plan.Cause{}, retyped: map[uint32]bool{}, fallbacks: map[plan.ColumnID]arrowconv.Type{},
		oneSnapshot: map[uint32]bool{}, aside: map[uint32]*fault.Error{},
	}
}

// AskForCopy has a table copied, with the types that it would get if it were new.
func (f *Findings) AskForCopy(oid uint32) {
	f.retyped[oid] = true
	f.stale[oid] = cmp.Or(f.stale[oid], plan.Cause{Kind: plan.Asked, Text: "a resync was asked for"})
}

// Copied says that a table needs no copy any more for what was found so far.
func (f *Findings) Copied(oid uint32) { delete(f.stale, oid) }

// AllCopied is Copied for every table.
func (f *Findings) AllCopied() {
	clear(f.stale)
	clear(f.retyped)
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
	if !policy.ReplaceSlot || r.Replacing {
		return gap.Fault().WithHint("%s", policy.Remedy)
	}
	if gap.OtherLog {
		r.State.ForgetOIDs()
	}
	j.Warn("every table is copied again, because %s", gap.Why)
	r.Replacing = true
	for oid := range r.State.Records {
		findings.stale[oid] = plan.Cause{Kind: plan.ChangesLost, Text: "changes since the last run are lost"}
	}
	return nil
}

// everyTablesProblem holds the codes of errors that the next table would meet as well.
var everyTablesProblem = []fault.Code{fault.DiskFull, fault.LakeUnwritable, fault.SourceDiskFull, fault.SourceLimit}

// SetAside follows Options.KeepGoing for an error. It reports whether the error concerns just one of the tables, which
// the next plan then leaves out, and whether that is news. It is safe for concurrent use.
func (p *Planner) SetAside(ctx context.Context, err error, tables []source.Table) (aside, first bool) {
	failure, ok := errors.AsType[*source.TableError](err)
	if !ok || !p.options.KeepGoing || ctx.Err() != nil || fault.Transient(err) {
		return false, false
	}
	at := slices.IndexFunc(tables, func(t source.Table) bool {
		_, found := t.Find(failure.OID)
		return found
	})
	cause := fault.Classify(ctx, failure)
	if at < 0 || slices.Contains(everyTablesProblem, cause.Code) {
		return false, false
	}
	first = p.Findings.setAside(tables[at].OID, cause)
	if first {
		p.journal.Warn("%s is set aside: %s", tables[at], cause.Message)
	}
	return true, first
}

// setAside reports false if the table has been set aside before.
func (f *Findings) setAside(oid uint32, cause *fault.Error) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.aside[oid] != nil {
		return false
	}
	f.aside[oid] = cause
	return true
}

// Aside returns why a table is set aside, or nil.
func (f *Findings) Aside(oid uint32) *fault.Error { return f.aside[oid] }

// RetryAside gives the tables that are set aside another chance in the next plan.
func (f *Findings) RetryAside() { clear(f.aside) }

// asideCodes returns the reasons that the state keeps. A message could hold a row's key.
func (f *Findings) asideCodes() map[uint32]fault.Code {
	codes := make(map[uint32]fault.Code, len(f.aside))
	for oid, cause := range f.aside {
		codes[oid] = cause.Code
	}
	return codes
}

// AsideError is the error of a run that has otherwise succeeded with a plan. It is nil if no table is set aside.
func (f *Findings) AsideError(last *plan.Plan) error {
	if len(f.aside) == 0 || last == nil || len(last.Aside) == 0 {
		return nil
	}
	var names []string
	for _, t := range last.Aside {
		names = append(names, t.Source.String())
	}
	if len(names) > 5 {
		names = append(names[:5], "others")
	}
	exit := fault.Retry
	for _, cause := range f.aside {
		if cause.Exit != fault.Retry {
			exit = fault.Act
		}
	}
	first := f.aside[last.Aside[0].Source.OID]
	return fault.New(exit, fault.TablesSetAside, "the lake is up to date but for %s: %s", strings.Join(names, ", "), first.Message).
		WithHint("%s", first.Hint)
}
