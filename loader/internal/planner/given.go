package planner

import (
	"fmt"
	"slices"
	"strings"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/internal/term"
	"github.com/lakeferry/lakeferry/loader/internal/plan"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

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
		leaves := t.Leaves()
		readable := !slices.ContainsFunc(leaves, func(l source.Relation) bool { return !l.Rights.Read })
		if known && !record.Retired || slices.ContainsFunc(leaves, isPublished) || p.treat(t).Mode == state.Refresh && readable {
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
	var leaves []source.Relation
	for _, t := range tables {
		if plan.Streamable(t, version) && p.treat(t).Mode != state.Refresh {
			leaves = append(leaves, t.Leaves()...)
		}
	}
	sql := "CREATE PUBLICATION " + pg.Show(name)
	first := min(len(leaves), pg.MaxLockedTables)
	if first > 0 {
		sql += " FOR TABLE " + onlyThese(leaves[:first])
	}
	if version >= 18 {
		sql += " WITH (publish_generated_columns = stored)"
	}
	return sql + addTheRest(name, leaves[first:])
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
		first := min(len(missing), pg.MaxLockedTables)
		return unfit("does not hold "+missing[0].String(), "ADD TABLE %s%s", onlyThese(missing[:first]), addTheRest(r.GivenName(), missing[first:]))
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
