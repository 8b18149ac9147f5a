package loader

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/source"
)

// setAside follows Config.KeepGoing for an error. It reports whether the error concerns just one of the tables, which
// the next plan then leaves out.
func (r *run) setAside(ctx context.Context, err error, tables []source.Table) bool {
	failure, ok := errors.AsType[*source.TableError](err)
	if !ok || !r.cfg.KeepGoing || ctx.Err() != nil || fault.Transient(err) {
		return false
	}
	at := slices.IndexFunc(tables, func(t source.Table) bool { _, found := t.Find(failure.OID); return found })
	cause := newError(ctx, failure)
	if at < 0 || slices.Contains(everyTablesProblem, cause.Code) {
		return false
	}
	r.asideMu.Lock()
	defer r.asideMu.Unlock()
	if t := tables[at]; r.aside[t.OID] == nil {
		r.aside[t.OID] = cause
		r.journal.warn("%s is set aside: %s", t, cause.Message)
	}
	return true
}

// blame sets aside the table that has ended a round, and reports whether there is one that was not set aside before.
func (r *round) blame(ctx context.Context, err error) bool {
	before := len(r.aside)
	return r.setAside(ctx, err, r.tables) && len(r.aside) > before
}

// everyTablesProblem holds the codes of errors that the next table would meet as well.
var everyTablesProblem = []string{"disk_full", "lake_unwritable", "source_disk_full", "source_limit"}

// asideCodes returns the reasons that the state keeps. A message could hold a row's key.
func (r *run) asideCodes() map[uint32]fault.Code {
	codes := make(map[uint32]fault.Code, len(r.aside))
	for oid, cause := range r.aside {
		codes[oid] = fault.Code(cause.Code)
	}
	return codes
}

// asideError is the error of a run that has otherwise succeeded. It is nil if no table was set aside.
func (r *run) asideError() error {
	if len(r.aside) == 0 || r.journal.plan == nil {
		return nil
	}
	var names []string
	for _, t := range r.journal.plan.Aside {
		names = append(names, t.Source.String())
	}
	if len(names) == 0 {
		return nil // they have been dropped since
	}
	if len(names) > 5 {
		names = append(names[:5], "others")
	}
	exit := fault.Retry
	if slices.ContainsFunc(slices.Collect(maps.Values(r.aside)), func(e *Error) bool { return e.ExitCode != int(fault.Retry) }) {
		exit = fault.Act
	}
	first := r.aside[r.journal.plan.Aside[0].Source.OID]
	return fault.New(exit, "tables_set_aside", "the lake is up to date but for %s: %s", strings.Join(names, ", "), first.Message).
		WithHint("%s", first.Hint)
}
