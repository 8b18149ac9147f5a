package loader

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/loader/internal/plan"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

func (r *run) inspector() source.Inspector {
	return source.Inspector{Publications: r.publicationNames(), Foreign: r.givenName() != "", Version: r.server.Version}
}

// inspect returns the selected tables' fingerprints: as they are now, or under an exported snapshot. It notes the tables
// that are withheld in the state, for the next commit.
func (r *run) inspect(ctx context.Context, snapshot string) ([]source.Table, error) {
	var excluded []state.Withheld
	tables, err := r.inspector().Tables(ctx, r.control, snapshot, func(listed []source.Listed) ([]source.Listed, error) {
		listed = slices.DeleteFunc(slices.Clone(listed), func(l source.Listed) bool { return r.isCatalog(l.Schema, l.Name) })
		excluded = r.screen().Excluded(listed)
		if err := r.sign(ctx, excluded); err != nil {
			return nil, err
		}
		return r.screen().Choose(listed)
	})
	if err != nil {
		return nil, err
	}
	if r.newSlot() && r.contradicts(tables) {
		r.state.ForgetOIDs()
	}
	tables, r.state.Withheld = r.screen().Apply(tables, excluded)
	return r.withoutUnpublished(tables), nil
}

func (r *run) screen() plan.Screen {
	return plan.Screen{Selector: r.selector, Records: r.state.Records, Withheld: r.state.Withheld, Established: r.state.Head.Complete}
}

// sign gives the tables their signatures.
func (r *run) sign(ctx context.Context, tables []state.Withheld) error {
	oids := make([]uint32, len(tables))
	for i, t := range tables {
		oids[i] = t.OID
	}
	signatures, err := source.Signatures(ctx, r.control, oids, r.encoding.Options(ctx))
	for i, t := range tables {
		tables[i].Signature = signatures[t.OID]
	}
	return err
}

// plan decides what to do with the tables, and fails if a right or a policy forbids it. It changes nothing.
func (r *run) plan(ctx context.Context, tables []source.Table) (*plan.Plan, error) {
	if err := cmp.Or(r.checkLimits(tables), r.checkPublisher(tables)); err != nil {
		return nil, err
	}
	if err := r.spareNames(ctx, tables); err != nil {
		return nil, err
	}
	if r.lake != nil {
		var err error
		if r.catalog, err = r.lake.Catalog(ctx); err != nil {
			return nil, err
		}
	}
	for {
		p, err := plan.Make(plan.Input{
			Tables: tables, Version: r.sendsLike(), Selector: r.selector, Text: r.encoding.Options(ctx),
			Schemas: r.state.Head.Schemas, Records: r.state.Records, Catalog: r.catalog, Stale: r.stale, Fallbacks: r.fallbacks, Aside: r.asideCodes(),
			Rested: time.Now().Before(r.refreshDue), MaskKey: r.cfg.MaskKey, Anew: r.anew, Shift: r.state.Head.Shift,
		})
		problems := []error{err}
		if err == nil {
			problems = r.problems(ctx, p)
		}
		if len(problems) == 0 {
			return p, nil
		}
		for _, problem := range problems {
			if !r.setAside(ctx, problem, tables) {
				return nil, problem
			}
		}
	}
}

// problems returns a *source.TableError for each table that a right, the publication, a policy or a setting stops.
func (r *run) problems(ctx context.Context, p *plan.Plan) []error {
	var problems []error
	for _, t := range p.Tables {
		if err := cmp.Or(r.checkTable(ctx, t)...); err != nil {
			problems = append(problems, &source.TableError{OID: t.Source.OID, Err: err})
		}
	}
	return problems
}

// checkTable returns the result of each check, which is nil if the table passes it.
func (r *run) checkTable(ctx context.Context, t *plan.Table) []error {
	return []error{r.checkRights(t), r.checkPublished(t), r.checkDDL(t), r.checkFilter(ctx, t), r.checkVortex(t)}
}

// newSlot reports whether the pipeline's slot is to be made, because no change before this run is of use.
func (r *run) newSlot() bool { return r.state.Head.Position == 0 || r.resync }

func (r *run) checkRights(t *plan.Table) error {
	role := pg.Show(r.server.Role)
	orLeaveOut := fmt.Sprintf("or leave the table out with --tables '!%s'", t.Source)
	for _, leaf := range t.ToCopy() {
		if !leaf.Rights.Read {
			return fault.New(fault.Act, fault.MissingRight, "role %s may not read %s", role, leaf).
				WithHint("run: GRANT USAGE ON SCHEMA %[1]s TO %[3]s; GRANT SELECT ON %[2]s TO %[3]s; %[4]s", pg.Show(leaf.Schema), leaf, role, orLeaveOut)
		}
		if leaf.Unlogged && r.server.Standby {
			return fault.New(fault.Act, fault.SourceStandby, "%s is unlogged, and so has no rows on a standby", leaf).
				WithHint("connect to the primary, %s", orLeaveOut)
		}
		if leaf.Rights.Filtered {
			return fault.New(fault.Act, fault.RowSecurity, "row-level security would hide rows of %s from role %s", leaf, role).
				WithHint("run: ALTER ROLE %s BYPASSRLS; %s", role, orLeaveOut)
		}
	}
	return nil
}

// checkPublished fails if a streamed table is not published as it must be, and the run cannot change that.
func (r *run) checkPublished(t *plan.Table) error {
	// checkPublisher reports a publication that is missing altogether.
	if !t.Streamed() || r.givenName() != "" && !r.given.Exists {
		return nil
	}
	if r.givenName() != "" {
		return r.checkGiven(t)
	}
	for _, leaf := range t.Source.Leaves() {
		if leaf.Published == "" && !leaf.Rights.Own {
			role := pg.Show(r.server.Role)
			remedy := fmt.Sprintf("GRANT %s TO %s", pg.Show(leaf.Rights.Owner), role)
			if leaf.Rights.OwnerIsSuperuser {
				remedy = fmt.Sprintf("ALTER TABLE %s OWNER TO %s", leaf, role)
			}
			return fault.New(fault.Act, fault.MissingRight, "role %s may not publish %s, because it does not own it", role, leaf).
				WithHint("run: %s; or use a DBA's publication with --publication (`lakeferry sync --publication lakeferry` prints its SQL); or use --refresh or --tables '!%s' for the table", remedy, t.Source)
		}
	}
	return nil
}

// checkDDL follows the policy for a change to the table's definition.
func (r *run) checkDDL(t *plan.Table) error {
	if t.DDL == "" || r.cfg.OnSchemaChange != SchemaChangeStop {
		return nil
	}
	return fault.New(fault.Act, fault.SchemaChanged, "the definition of %s has changed: %s", t.Source, t.DDL).
		WithHint("run once with --on-schema-change apply to carry the change into the lake")
}
