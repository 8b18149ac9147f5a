package planner

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/loader/internal/plan"
)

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
