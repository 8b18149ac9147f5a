package loader

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/admin"
	"github.com/lakeferry/lakeferry/loader/internal/plan"
)

// Check finds all that would stop a Sync with this configuration, and says what that sync would do. It changes nothing
// on either side and takes no lock. With an empty Config.Lake it looks only at the source.
//
// The error, if any, is an *Error that sums up the report's Problems.
func Check(ctx context.Context, cfg Config) (CheckReport, error) {
	c := &checkup{run: newRun(cfg), found: CheckReport{Status: "ok", Problems: []*Error{}, Tables: []TablePlan{}}}
	if c.passes(ctx, c.cfg.complete()) {
		c.checkLake(ctx)
		if c.checkSource(ctx) {
			c.checkTables(ctx)
		}
	}
	c.passes(ctx, c.disconnect(ctx))
	c.found.Warnings = c.journal.warnings
	if ctx.Err() != nil {
		c.found.Problems = []*Error{peekError(ctx, ctx.Err())}
	}
	if len(c.found.Problems) == 0 {
		return c.found, nil
	}
	c.found.Status, c.found.Error = "failed", sumUp(c.found.Problems)
	return c.found, c.found.Error
}

// checkup is one call of Check.
type checkup struct {
	*run
	found  CheckReport
	limits admin.Server
	// running is set if a run holds the pipeline, so that what it uses will be free for the next.
	running bool
}

// passes notes err as a problem, and reports whether it is nil.
func (c *checkup) passes(ctx context.Context, err error) bool {
	if err == nil {
		return true
	}
	problem := peekError(ctx, err)
	if !slices.ContainsFunc(c.found.Problems, func(p *Error) bool { return p.Message == problem.Message }) {
		c.found.Problems = append(c.found.Problems, problem)
	}
	return false
}

// sumUp gives several problems the exit code of the one that asks most of a person.
func sumUp(problems []*Error) *Error {
	if len(problems) == 1 {
		return problems[0]
	}
	sum := &Error{Code: "check_failed", Message: fmt.Sprintf("%d problems would stop a sync", len(problems)), Hint: "fix each as its hint says, and check again"}
	for _, p := range problems {
		sum.ExitCode = max(sum.ExitCode, p.ExitCode)
	}
	return sum
}

func (c *checkup) checkLake(ctx context.Context) {
	if c.cfg.Lake == "" {
		return
	}
	options := c.cfg.lakeOptions()
	options.Warn = func(warning string) { c.journal.warn("%s", warning) }
	var problems []error
	c.lake, problems = lake.Probe(ctx, options)
	for _, err := range problems {
		c.passes(ctx, err)
	}
	if c.lake != nil && c.passes(ctx, c.state.Read(ctx, c.lake)) {
		c.found.Lake = LakeReport{Attach: c.lake.Attach(), Snapshot: c.state.Snapshot()}
	}
}

func (c *checkup) checkTables(ctx context.Context) {
	var err error
	c.encoding = c.source.Encoding(c.server)
	if c.isCatalog, err = c.catalogTables(ctx); !c.passes(ctx, err) {
		return
	}
	if c.selector, err = c.newSelector(); !c.passes(ctx, err) {
		return
	}
	if !c.passes(ctx, c.describeGiven(ctx)) {
		return
	}
	tables, err := c.inspect(ctx, "")
	if !c.passes(ctx, err) {
		return
	}
	c.passes(ctx, c.checkLimits(tables))
	c.passes(ctx, c.checkPublisher(tables))
	p := c.tryPlan(ctx, tables)
	if p == nil {
		return
	}
	for _, t := range p.Tables {
		for _, err := range c.checkTable(ctx, t) {
			c.passes(ctx, err)
		}
	}
	c.journal.planned(p, c.unpublished, c.state.Withheld)
	var oids []uint32
	for _, t := range p.Tables {
		for _, leaf := range t.Source.Leaves() {
			oids = append(oids, leaf.OID)
		}
	}
	estimates, err := admin.Estimates(ctx, c.control, oids)
	c.passes(ctx, err)
	c.found.Tables = tablePlans(p, c.state.Withheld, estimates)
}

// tryPlan notes each table whose lake name is taken, and plans the others.
func (c *checkup) tryPlan(ctx context.Context, tables []source.Table) *plan.Plan {
	in := plan.Input{
		Tables: tables, Version: c.sendsLike(), Selector: c.selector, Text: c.encoding.Options(ctx),
		Schemas: c.state.Head.Schemas, Records: c.state.Records, Stale: c.stale, Aside: map[uint32]fault.Code{}, MaskKey: c.cfg.MaskKey,
	}
	if c.lake != nil {
		var err error
		if in.Catalog, err = c.lake.Catalog(ctx); !c.passes(ctx, err) {
			return nil
		}
	}
	for {
		p, err := plan.Make(in)
		if c.passes(ctx, err) {
			return p
		}
		blamed, ok := errors.AsType[*source.TableError](err)
		if !ok || in.Aside[blamed.OID] != "" {
			return nil
		}
		in.Aside[blamed.OID] = fault.TableForeign
	}
}
