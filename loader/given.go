package loader

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/lakeferry/lakeferry/cdc"
	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/loader/internal/plan"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// givenName names the publication that a DBA has made for the pipeline, or is "" if the pipeline has its own.
// Such a publication is only read: where it does not fit, the error has the SQL that would make it fit.
func (r *run) givenName() string { return cmp.Or(r.cfg.Publication, r.state.Head.Publication) }

// describeGiven reads the given publication's options.
func (r *run) describeGiven(ctx context.Context) (err error) {
	if name := r.givenName(); name != "" {
		r.given, err = cdc.Describe(ctx, r.control, name)
	}
	return err
}

// sendsLike is the version of Postgres whose choice of columns the source makes for this pipeline.
func (r *run) sendsLike() int {
	if r.givenName() != "" && r.given.Exists && !r.given.Generated {
		return min(r.server.Version, 17)
	}
	return r.server.Version
}

func (r *run) treat(t source.Table) plan.Treatment { return plan.Treat(t, r.selector, r.sendsLike()) }

// withoutUnpublished leaves out the tables that a given publication lacks, unless the user has asked for them or the
// pipeline already streams them. A table that no publication could hold stays if it can be read.
func (r *run) withoutUnpublished(tables []source.Table) []source.Table {
	if r.unpublished = nil; r.givenName() == "" || !r.given.Exists || r.selector.Includes() {
		return tables
	}
	return slices.DeleteFunc(tables, func(t source.Table) bool {
		record, known := r.state.Records[t.OID]
		leaves := t.Leaves()
		wanted := known && !record.Retired || slices.ContainsFunc(leaves, func(l source.Relation) bool { return l.Published != "" }) ||
			r.treat(t).Mode == state.Refresh && !slices.ContainsFunc(leaves, func(l source.Relation) bool { return !l.Rights.Read })
		if !wanted {
			r.unpublished = append(r.unpublished, t)
		}
		return !wanted
	})
}

// checkPublisher fails if there is no publication and the run cannot make one.
func (r *run) checkPublisher(tables []source.Table) error {
	role, database := pg.Show(r.server.Role), pg.Show(r.server.Database)
	switch name := r.givenName(); {
	case name != "" && !r.given.Exists:
		return fault.New(fault.Act, fault.PublicationMissing, "database %s has no publication %s", database, pg.Show(name)).
			WithHint("check the name, or have the tables' owner run: %s", r.createPublicationSQL(name, tables))
	case name != "":
	case r.server.Standby:
		return fault.New(fault.Act, fault.SourceStandby, "the source is a standby, where no publication can be made").
			WithHint("pass --publication lakeferry, after running on the primary: %s", r.createPublicationSQL("lakeferry", tables))
	case r.newSlot() && !r.server.CanPublish:
		return fault.New(fault.Act, fault.MissingRight, "role %s may not create a publication in database %s", role, database).
			WithHint("run: GRANT CREATE ON DATABASE %s TO %s; or pass --publication lakeferry, after the tables' owner has run: %s",
				database, role, r.createPublicationSQL("lakeferry", tables))
	}
	return nil
}

// createPublicationSQL names only tables whose updates cannot fail for being published.
func (r *run) createPublicationSQL(name string, tables []source.Table) string {
	var leaves []source.Relation
	for _, t := range tables {
		if plan.Streamable(t, r.server.Version) && r.treat(t).Mode != state.Refresh {
			leaves = append(leaves, t.Leaves()...)
		}
	}
	sql, first := "CREATE PUBLICATION "+pg.Show(name), min(len(leaves), pg.MaxLockedTables)
	if first > 0 {
		sql += " FOR TABLE " + onlyThese(leaves[:first])
	}
	if r.server.Version >= 18 {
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
func (r *run) checkGiven(t *plan.Table) error {
	name := pg.Show(r.givenName())
	unfit := func(problem, remedy string, args ...any) error {
		return fault.New(fault.Act, fault.PublicationUnfit, "publication %s %s", name, problem).
			WithHint("use --refresh or --tables '!%s' for the table, or have the publication's owner run: ALTER PUBLICATION %s %s", t.Source, name, fmt.Sprintf(remedy, args...))
	}
	missing := slices.DeleteFunc(t.Source.Leaves(), func(leaf source.Relation) bool { return leaf.Published != "" })
	if len(missing) > 0 && t.Mode == state.Append && r.given.Updates && !plan.Streamable(t.Source, r.server.Version) {
		return fault.New(fault.Act, fault.PublicationUnfit, "publication %s does not hold %s, whose updates would fail if it did", name, t.Source).
			WithHint("use --refresh for the table, or run: ALTER TABLE %s REPLICA IDENTITY FULL", missing[0])
	}
	if len(missing) > 0 {
		first := min(len(missing), pg.MaxLockedTables)
		return unfit("does not hold "+missing[0].String(), "ADD TABLE %s%s", onlyThese(missing[:first]), addTheRest(r.givenName(), missing[first:]))
	}
	if lacks := r.given.Lacks(t.Mode == state.Append); lacks != "" {
		return unfit(fmt.Sprintf("does not publish %s, which %s needs", lacks, t.Source), "SET (publish = 'insert, update, delete, truncate')")
	}
	if r.given.ViaRoot && t.Source.Kind == source.Partitioned {
		return unfit(fmt.Sprintf("has publish_via_partition_root, which hides what happens to the partitions of %s", t.Source), "SET (publish_via_partition_root = false)")
	}
	for _, leaf := range t.Source.Leaves() {
		if narrowed := leaf.Rights.Narrowed; narrowed != "" {
			return unfit(fmt.Sprintf("has %s on %s", narrowed, leaf), "DROP TABLE ONLY %[1]s; ALTER PUBLICATION %[2]s ADD TABLE ONLY %[1]s", leaf, name)
		}
	}
	return nil
}
