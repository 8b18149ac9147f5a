package source

import (
	"context"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"
)

// membershipsQuery yields a row for each way in which a publication holds a relation: by name, through a partitioned
// table above it, as one of all tables, or through a schema. Each trace changes if that way was ever interrupted.
const membershipsQuery = `
	WITH p AS (SELECT oid, xmin, puballtables FROM pg_publication WHERE pubname = ANY($2)),
	lineage AS (
		SELECT member, member AS above FROM unnest($1::oid[]) member
		UNION SELECT member, relid::oid FROM unnest($1::oid[]) member, pg_partition_ancestors(member))
	SELECT member, format('%s:%s:%s', p.oid, p.xmin, r.oid), above = member, CASE WHEN above <> member THEN ''
		WHEN to_jsonb(r) ->> 'prqual' IS NOT NULL THEN 'a row filter' WHEN to_jsonb(r) ->> 'prattrs' IS NOT NULL THEN 'a column list' ELSE '' END
	FROM p JOIN pg_publication_rel r ON prpubid = p.oid JOIN lineage ON above = prrelid
	UNION ALL
	SELECT member, format('%s:%s:all', p.oid, p.xmin), false, '' FROM p, unnest($1::oid[]) member WHERE puballtables`

// schemaMemberships needs Postgres 15. A table's dependency on its schema is written anew whenever it moves.
const schemaMemberships = `
	UNION ALL
	SELECT member, format('%s:%s:%s:%s', p.oid, p.xmin, n.oid, d.xmin), false, ''
	FROM p JOIN pg_publication_namespace n ON pnpubid = p.oid
	JOIN pg_depend d ON refclassid = 'pg_namespace'::regclass AND refobjid = pnnspid AND classid = 'pg_class'::regclass
	JOIN lineage ON above = objid`

// memberships describes how somebody else's publication holds the relations.
func (in Inspector) memberships(ctx context.Context, conn *pgx.Conn, relations map[uint32]*Relation) error {
	query := membershipsQuery
	if in.Version >= 15 {
		query += schemaMemberships
	}
	for _, r := range relations {
		r.Published = ""
	}
	var oid uint32
	var trace, narrowed string
	var named bool
	rows, _ := conn.Query(ctx, query+" ORDER BY 1, 3 DESC, 2", slices.Collect(maps.Keys(relations)), in.Publications)
	_, err := pgx.ForEachRow(rows, []any{&oid, &trace, &named, &narrowed}, func() error {
		// One way that has held all the time is enough.
		if r := relations[oid]; r.Published == "" {
			r.Published = trace
			r.Unnamed = !named
			r.Rights.Narrowed = narrowed
		}
		return nil
	})
	return err
}
