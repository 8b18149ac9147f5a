package planner

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/internal/term"
	"github.com/lakeferry/lakeferry/lake/vortex"
	"github.com/lakeferry/lakeferry/loader/internal/plan"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// checkSelection returns the result of each check of the tables as a whole, which is nil if they pass it.
func (p *Planner) checkSelection(tables []source.Table) []error {
	return []error{p.checkLimits(tables), p.checkPublisher(tables)}
}

// checkTable returns the result of each check, which is nil if the table passes it.
func (p *Planner) checkTable(ctx context.Context, t *plan.Table) []error {
	return []error{
		checkHypertable(t), p.checkRights(t), p.checkPublished(t), p.checkDDL(t),
		p.checkFilter(ctx, t), p.checkComputed(ctx, t), p.checkVortex(t),
	}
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

// checkHypertable refuses a table that would look empty. Its rows are in chunks that compression rewrites, and that
// TimescaleDB finds without regard to a snapshot.
func checkHypertable(t *plan.Table) error {
	if !t.Source.Hypertable {
		return nil
	}
	return fault.New(fault.Act, fault.TableUnsupported, "%s is a TimescaleDB hypertable, which cannot be mirrored", t.Source).
		WithHint("leave it out with %s; to have its rows read on every run, name a view of it there", exclusion(t))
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
		if isPublishable(leaf) {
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

// A publication that a DBA has made is only read. Where it does not fit, the error has the SQL that would make it fit.

// withoutUnpublished leaves out the tables that a given publication lacks, unless the user has asked for them or the
// pipeline already streams them. A table that no publication could hold stays if it can be read.
func (p *Planner) withoutUnpublished(tables []source.Table) (selected []source.Table) {
	r := p.replication
	p.Findings.Unpublished = nil
	if r.GivenName() == "" || !r.Given.Exists || p.selector.Includes() {
		return tables
	}
	for _, t := range tables {
		record, known := r.State.Records[t.OID]
		refreshable := p.treat(t).Mode == state.Refresh && !t.Hypertable && p.mayRead(t)
		if known && !record.Retired || slices.ContainsFunc(t.Leaves(), isPublished) || refreshable {
			selected = append(selected, t)
		} else {
			p.Findings.Unpublished = append(p.Findings.Unpublished, t)
		}
	}
	return selected
}

// suggestedPublication is the name that hints give to a publication for a DBA to make.
const suggestedPublication = "lakeferry"

// checkPublisher fails if there is no publication and the run cannot make one.
func (p *Planner) checkPublisher(tables []source.Table) error {
	r := p.replication
	server := r.Source.Server
	role := pg.Show(server.Role)
	database := pg.Show(server.Database)
	suggestion := term.Publication.Is(suggestedPublication)
	switch name := r.GivenName(); {
	case r.NoSlot && r.State.Head.Publication != "" && !p.selector.Includes():
		return fault.OfSetting(fault.ConfigInvalid, term.NoSlot, "would also mirror the tables that publication %s leaves out",
			pg.Show(r.State.Head.Publication)).WithHint("name the tables with %s; '*.*' is all of them", term.Tables)
	case r.NoSlot:
	case name != "" && !r.Given.Exists:
		return fault.New(fault.Act, fault.PublicationMissing, "database %s has no publication %s", database, pg.Show(name)).
			WithHint("check the name, or have the tables' owner run: %s", p.createPublicationSQL(name, tables))
	case name != "":
	case server.Standby:
		return fault.New(fault.Act, fault.SourceStandby, "the source is a standby, where no publication can be made").
			WithHint("pass %s, after running on the primary: %s", suggestion, p.createPublicationSQL(suggestedPublication, tables))
	case r.NeedsSlot() && !server.CanPublish:
		return fault.New(fault.Act, fault.MissingRight, "role %s may not create a publication in database %s", role, database).
			WithHint("run: GRANT CREATE ON DATABASE %s TO %s; or pass %s, after the tables' owner has run: %s",
				database, role, suggestion, p.createPublicationSQL(suggestedPublication, tables))
	}
	return nil
}

// createPublicationSQL names only tables whose updates cannot fail for being published.
func (p *Planner) createPublicationSQL(name string, tables []source.Table) string {
	version := p.replication.Source.Server.Version
	var relations []source.Relation
	for _, t := range tables {
		if plan.Streamable(t, version) && p.treat(t).Mode != state.Refresh {
			relations = append(relations, withRoot(t, t.Leaves(), version)...)
		}
	}
	sql := "CREATE PUBLICATION " + pg.Show(name)
	first := min(len(relations), pg.MaxLockedTables)
	if first > 0 {
		sql += " FOR TABLE " + onlyThese(relations[:first])
	}
	if version >= 18 {
		sql += " WITH (publish_generated_columns = stored)"
	}
	return sql + addTheRest(name, relations[first:])
}

// withRoot returns the relations for a DBA to publish. A partitioned table with a primary key is among them, so that its
// next partition is published too. Without such a key, that partition's updates would fail. The present leaves are named
// as well, which spares the table a copy when one is rewritten.
func withRoot(t source.Table, leaves []source.Relation, version int) []source.Relation {
	unsent := func(num int16) bool { return !t.Attribute(num).Sent(version) }
	if t.Kind != source.Partitioned || len(t.Key) == 0 || t.Identity == source.IdentityIndex || slices.ContainsFunc(t.Key, unsent) {
		return leaves
	}
	return append([]source.Relation{t.Relation}, leaves...)
}

// addTheRest returns the statements that add tables to a publication, each after a semicolon.
func addTheRest(name string, relations []source.Relation) string {
	var sql strings.Builder
	for chunk := range slices.Chunk(relations, pg.MaxLockedTables) {
		fmt.Fprintf(&sql, "; ALTER PUBLICATION %s ADD TABLE %s", pg.Show(name), onlyThese(chunk))
	}
	return sql.String()
}

func onlyThese(relations []source.Relation) string {
	names := make([]string, len(relations))
	for i, relation := range relations {
		names[i] = "ONLY " + relation.String()
	}
	return strings.Join(names, ", ")
}

// checkGiven fails unless the given publication sends every change that a streamed table needs.
func (p *Planner) checkGiven(t *plan.Table) error {
	r := p.replication
	name := pg.Show(r.GivenName())
	unfit := func(problem, remedy string, args ...any) error {
		return fault.New(fault.Act, fault.PublicationUnfit, "publication %s %s", name, problem).
			WithHint("use %s or %s for the table, or have the publication's owner run: ALTER PUBLICATION %s %s",
				term.Refresh, exclusion(t), name, fmt.Sprintf(remedy, args...))
	}
	missing := slices.DeleteFunc(t.Source.Leaves(), isPublished)
	if len(missing) > 0 && t.Mode == state.Append && r.Given.Updates && !plan.Streamable(t.Source, r.Source.Server.Version) {
		return fault.New(fault.Act, fault.PublicationUnfit, "publication %s does not hold %s, whose updates would fail if it did", name, t.Source).
			WithHint("use %s for the table, or run: ALTER TABLE %s REPLICA IDENTITY FULL", term.Refresh, missing[0])
	}
	if len(missing) > 0 {
		added := withRoot(t.Source, missing, r.Source.Server.Version)
		first := min(len(added), pg.MaxLockedTables)
		return unfit("does not hold "+missing[0].String(), "ADD TABLE %s%s", onlyThese(added[:first]), addTheRest(r.GivenName(), added[first:]))
	}
	if lacks := r.Given.Lacks(t.Mode == state.Append); lacks != "" {
		return unfit(fmt.Sprintf("does not publish %s, which %s needs", lacks, t.Source), "SET (publish = 'insert, update, delete, truncate')")
	}
	if r.Given.ViaRoot && t.Source.Kind == source.Partitioned {
		return unfit(fmt.Sprintf("has publish_via_partition_root, which hides what happens to the partitions of %s", t.Source),
			"SET (publish_via_partition_root = false)")
	}
	for _, leaf := range t.Source.Leaves() {
		if narrowed := leaf.Rights.Narrowed; narrowed != "" {
			return unfit(fmt.Sprintf("has %s on %s", narrowed, leaf), "DROP TABLE ONLY %[1]s; ALTER PUBLICATION %[2]s ADD TABLE ONLY %[1]s", leaf, name)
		}
	}
	return nil
}
