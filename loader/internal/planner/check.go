package planner

import (
	"cmp"
	"context"
	"fmt"

	"github.com/dustin/go-humanize"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/internal/term"
	"github.com/lakeferry/lakeferry/lake/vortex"
	"github.com/lakeferry/lakeferry/loader/internal/plan"
)

// checkSelection returns the result of each check of the tables as a whole, which is nil if they pass it.
func (p *Planner) checkSelection(tables []source.Table) []error {
	return []error{p.checkLimits(tables), p.checkPublisher(tables)}
}

// checkTable returns the result of each check, which is nil if the table passes it.
func (p *Planner) checkTable(ctx context.Context, t *plan.Table) []error {
	return []error{p.checkRights(t), p.checkPublished(t), p.checkDDL(t), p.checkFilter(ctx, t), p.checkVortex(t)}
}

// checkLimits refuses a selection that would hold the lake's catalog for hours.
func (p *Planner) checkLimits(tables []source.Table) error {
	partitions := 0
	for _, t := range tables {
		partitions += len(t.Parts)
	}
	tooMany := func(what string, found, limit int) error {
		if found <= limit {
			return nil
		}
		return fault.New(fault.Act, fault.TooManyTables, "the selection has %s %s, and a pipeline takes up to %s",
			humanize.Comma(int64(found)), what, humanize.Comma(int64(limit))).
			WithHint("choose fewer with %s, and sync the others into another lake", term.Tables)
	}
	return cmp.Or(tooMany("tables", len(tables), p.options.MaxTables), tooMany("partitions", partitions, p.options.MaxPartitions))
}

// exclusion is the setting that leaves a table out.
func exclusion(t *plan.Table) string { return term.Tables.Is(fmt.Sprintf("'!%s'", t.Source)) }

func (p *Planner) checkRights(t *plan.Table) error {
	server := p.replication.Source.Server
	role := pg.Show(server.Role)
	for _, leaf := range t.ToCopy() {
		switch {
		case !leaf.Rights.Read:
			return fault.New(fault.Act, fault.MissingRight, "role %s may not read %s", role, leaf).
				WithHint("run: GRANT USAGE ON SCHEMA %[1]s TO %[3]s; GRANT SELECT ON %[2]s TO %[3]s; or leave the table out with %[4]s",
					pg.Show(leaf.Schema), leaf, role, exclusion(t))
		case leaf.Unlogged && server.Standby:
			return fault.New(fault.Act, fault.SourceStandby, "%s is unlogged, and so has no rows on a standby", leaf).
				WithHint("connect to the primary, or leave the table out with %s", exclusion(t))
		case leaf.Rights.Filtered:
			return fault.New(fault.Act, fault.RowSecurity, "row-level security would hide rows of %s from role %s", leaf, role).
				WithHint("run: ALTER ROLE %s BYPASSRLS; or leave the table out with %s", role, exclusion(t))
		}
	}
	return nil
}

// checkPublished fails if a streamed table is not published as it must be, and the run cannot change that.
func (p *Planner) checkPublished(t *plan.Table) error {
	r := p.replication
	// checkPublisher reports a publication that is missing altogether.
	if !t.Streamed() || r.GivenName() != "" && !r.Given.Exists {
		return nil
	}
	if r.GivenName() != "" {
		return p.checkGiven(t)
	}
	for _, leaf := range t.Source.Leaves() {
		if isPublished(leaf) || leaf.Rights.Own {
			continue
		}
		role := pg.Show(r.Source.Server.Role)
		remedy := fmt.Sprintf("GRANT %s TO %s", pg.Show(leaf.Rights.Owner), role)
		if leaf.Rights.OwnerIsSuperuser {
			remedy = fmt.Sprintf("ALTER TABLE %s OWNER TO %s", leaf, role)
		}
		return fault.New(fault.Act, fault.MissingRight, "role %s may not publish %s, because it does not own it", role, leaf).
			WithHint("run: %s; or use a DBA's publication with %s (%s prints its SQL); or use %s or %s for the table",
				remedy, term.Publication, term.Sync.With(term.Publication.Is(suggestedPublication)), term.Refresh, exclusion(t))
	}
	return nil
}

func (p *Planner) checkDDL(t *plan.Table) error {
	if t.DDL == "" || !p.options.StopAtDDL {
		return nil
	}
	return fault.New(fault.Act, fault.SchemaChanged, "the definition of %s has changed: %s", t.Source, t.DDL).
		WithHint("run once with %s to carry the change into the lake", term.OnSchemaChange.Is("apply"))
}

// checkFilter has Postgres try a table's filter, and gives the table the predicate that applies it to changes.
func (p *Planner) checkFilter(ctx context.Context, t *plan.Table) error {
	if t.Filter == "" {
		return nil
	}
	var inputs []int16
	for _, c := range t.Inputs {
		inputs = append(inputs, c.Num)
	}
	predicate, problem, err := source.NewPredicate(ctx, p.replication.Source.Control, t.Source.Relation, t.Filter, inputs)
	if problem != "" {
		return fault.New(fault.Act, fault.SettingUnfit, "%s has a filter that %s", t.Source, problem).
			WithHint("write one condition over the table's own columns, without its name; give the schema of any function or type outside pg_catalog")
	}
	t.Predicate = predicate
	return err
}

// checkVortex fails if a table cannot be kept in Vortex files in this lake.
func (p *Planner) checkVortex(t *plan.Table) error {
	l := p.lake()
	if t.Vortex == nil || l == nil {
		return nil
	}
	return vortex.Check(l, t.Lake())
}
