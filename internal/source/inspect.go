package source

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/lakeferry/lakeferry/internal/pg"
)

// Listed is a relation that could be mirrored.
type Listed struct {
	OID          uint32
	Schema, Name string
	Kind         Kind
	// Parent is the partitioned table that the relation is a partition of, or 0.
	Parent uint32
	// Scratch is set for a work table of pg_repack, which holds another table's rows for a while.
	Scratch bool
	// Extension is set if the relation belongs to one.
	Extension bool
	// Hypertable is set for one of TimescaleDB's, and Chunk for a relation in which that keeps the rows of one.
	Hypertable, Chunk bool
}

// Inspector reads fingerprints. Its queries read catalog tables and avoid the functions that look at the latest
// catalog, so that under a snapshot they describe the tables as of that snapshot. They take no lock on a table.
type Inspector struct {
	// Publications names the pipeline's publications.
	Publications []string
	// Foreign is set if that is one publication of somebody else's, which may hold tables without naming them.
	Foreign bool
	// Version is the server's major version.
	Version int
}

// Tables lists the database's relations, lets choose pick some, and returns their fingerprints in the order picked.
// With a snapshot's name it reads the catalog as of that snapshot.
func (in Inspector) Tables(ctx context.Context, conn *pgx.Conn, snapshot string, choose func([]Listed) ([]Listed, error)) ([]Table, error) {
	var tables []Table
	err := inSnapshot(ctx, conn, snapshot, func() error {
		listed, err := list(ctx, conn)
		if err != nil {
			return err
		}
		chosen, err := choose(listed)
		if err != nil {
			return err
		}
		tables, err = in.trees(ctx, conn, chosen, listed)
		return err
	})
	return tables, pg.Explain(err, "read the source's catalog")
}

// inSnapshot runs read in a read-only transaction: under the exported snapshot, or under one of its own for "".
func inSnapshot(ctx context.Context, conn *pgx.Conn, snapshot string, read func() error) error {
	begin := "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
	if snapshot != "" {
		begin += "; SET TRANSACTION SNAPSHOT " + pg.Literal(snapshot)
	}
	_, err := conn.Exec(ctx, begin)
	if code := pg.Code(err); code == pg.InvalidParameter || code == pg.UndefinedObject || code == pg.NotInState {
		err = pg.Lost(err, "use the snapshot of a session that has ended")
	}
	if err == nil {
		err = read()
	}
	return cmp.Or(err, Rollback(ctx, conn.PgConn()))
}

// A partition that is being detached concurrently no longer counts for its parent's queries, so it stands alone here too.
const parentJoin = "LEFT JOIN pg_inherits h ON h.inhrelid = c.oid AND c.relispartition AND NOT h.inhdetachpending"

func list(ctx context.Context, conn *pgx.Conn) ([]Listed, error) {
	rows, _ := conn.Query(ctx, `
		SELECT c.oid, nspname, relname, relkind::text, coalesce(inhparent, 0),
			nspname = 'repack' AND relname ~ '^(log|table)_[0-9]+$' AND EXISTS (SELECT FROM pg_extension WHERE extname = 'pg_repack'),
			EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e'), false, false
		FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace `+parentJoin+`
		WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND relpersistence <> 't' AND nspname !~ '^(pg_|information_schema$)'
		ORDER BY nspname, relname`)
	listed, err := pgx.CollectRows(rows, pgx.RowToStructByPos[Listed])
	if err != nil {
		return nil, err
	}
	return listed, markHypertables(ctx, conn, listed)
}

func (in Inspector) trees(ctx context.Context, conn *pgx.Conn, roots, listed []Listed) ([]Table, error) {
	children := map[uint32][]uint32{}
	for _, l := range listed {
		children[l.Parent] = append(children[l.Parent], l.OID)
	}
	members := make([][]uint32, len(roots))
	for i, root := range roots {
		members[i] = []uint32{root.OID}
		for next := 0; next < len(members[i]); next++ {
			members[i] = append(members[i], children[members[i][next]]...)
		}
		slices.Sort(members[i][1:])
	}
	relations, types, err := in.relations(ctx, conn, slices.Concat(members...))
	if err != nil {
		return nil, err
	}
	tables := make([]Table, len(roots))
	for i, oids := range members {
		tables[i].Relation = *relations[oids[0]]
		tables[i].Hypertable = roots[i].Hypertable
		for _, oid := range oids[1:] {
			tables[i].Parts = append(tables[i].Parts, *relations[oid])
		}
	}
	if err := readLineage(ctx, conn, tables, listed); err != nil {
		return nil, err
	}
	if err := readNames(ctx, conn, tables, types); err != nil {
		return nil, err
	}
	// From Postgres 18 on, the pipeline's own publications send stored generated columns.
	if in.Version < 18 || in.Foreign {
		if err := readGenerations(ctx, conn, tables, types); err != nil {
			return nil, err
		}
	}
	return tables, readComments(ctx, conn, tables)
}

// publicationOptions digests all that a row p of pg_publication says about what is sent.
const publicationOptions = `left(encode(sha256(convert_to((to_jsonb(p) - '{oid,pubname,pubowner}'::text[])::text, 'UTF8')), 'hex'), 16)`

// These are the conditions that a value is in the first or the second parameter. The subqueries hide their sizes from
// Postgres, which then keeps its plan. A copy asks for each table by itself, and planning takes longer than reading a small one.
const (
	amongOIDs  = " = ANY((SELECT $1::oid[])::oid[])"
	amongNames = " = ANY((SELECT $2::name[])::name[])"
)

// relationsQuery passes 0 to pg_get_expr because a bound has no column references, and an oid would take a lock.
const relationsQuery = `
	SELECT c.oid, nspname, relname, relkind::text, relpersistence = 'u', relreplident::text, relfilenode, k.columns, coalesce(k.oid, 0),
		coalesce((SELECT i.relfilenode FROM pg_class i WHERE i.oid = k.indexrelid), 0),
		coalesce((SELECT string_agg(format('%s:%s:%s', p.oid, p.xmin, r.oid), ',' ORDER BY p.oid)
			FROM pg_publication_rel r JOIN pg_publication p ON p.oid = prpubid WHERE prrelid = c.oid AND pubname` + amongNames + `), ''),
		(SELECT coalesce(string_agg(` + publicationOptions + `, ',' ORDER BY p.oid), '') FROM pg_publication p WHERE pubname` + amongNames + `),
		coalesce(inhparent, 0), coalesce(h.xmin::text::oid, 0), coalesce(pg_get_expr(relpartbound, 0), ''),
		partattrs::int2[], EXISTS (
			SELECT FROM unnest(partattrs::int2[], partclass::oid[], partcollation::oid[]) u (num, class, coll)
			JOIN pg_opclass o ON o.oid = class JOIN pg_attribute ON attrelid = c.oid AND attnum = num JOIN pg_type y ON y.oid = atttypid
			WHERE NOT opcdefault OR coll <> attcollation
				OR opcintype NOT IN (atttypid, typbasetype, 'anyenum'::regtype) AND (atttypid, opcintype) <> ('varchar'::regtype, 'text'::regtype)),
		coalesce(has_table_privilege(c.oid, 'SELECT') AND has_schema_privilege(n.oid, 'USAGE'), true),
		CASE WHEN NOT has_table_privilege(c.oid, 'SELECT') AND has_schema_privilege(n.oid, 'USAGE') THEN ARRAY(
			SELECT attname::text FROM pg_attribute
			WHERE attrelid = c.oid AND NOT attisdropped AND has_column_privilege(c.oid, attnum, 'SELECT') ORDER BY attnum) END,
		coalesce((SELECT amname::text FROM pg_am m WHERE m.oid = relam AND amname <> 'heap' AND relkind <> 'p'), ''),
		pg_has_role(relowner, 'USAGE'), pg_get_userbyid(relowner), EXISTS (SELECT FROM pg_roles WHERE oid = relowner AND rolsuper),
		relrowsecurity AND (relforcerowsecurity OR NOT pg_has_role(relowner, 'USAGE'))
			AND NOT (SELECT rolsuper OR rolbypassrls FROM pg_roles WHERE rolname = current_user)
	FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace ` + parentJoin + `
	LEFT JOIN pg_partitioned_table ON partrelid = c.oid
	LEFT JOIN LATERAL (
		SELECT (indkey::int2[])[0:indnkeyatts - 1] AS columns, indexrelid,
			coalesce((SELECT min(oid) FROM pg_constraint WHERE conrelid = c.oid AND conindid = indexrelid AND contype IN ('p', 'u')), indexrelid) AS oid
		FROM pg_index WHERE indrelid = c.oid AND indisvalid AND indimmediate
			AND CASE relreplident WHEN 'i' THEN indisreplident ELSE indisprimary END LIMIT 1) k ON true
	WHERE c.oid` + amongOIDs

const attributesQuery = `
	SELECT attrelid, attname, attisdropped, atttypid, atttypmod, attgenerated::text, a.xmin::text::oid, coalesce(d.oid, 0),
		CASE WHEN atthasmissing THEN convert_to(array_to_string(attmissingval, ''), current_setting('server_encoding')) END,
		NOT coalesce(collisdeterministic, true)
	FROM pg_attribute a LEFT JOIN pg_attrdef d ON adrelid = attrelid AND adnum = attnum LEFT JOIN pg_collation l ON l.oid = attcollation
	WHERE attrelid` + amongOIDs + ` AND attnum > 0 ORDER BY attrelid, attnum`

// relations reads the fingerprints of those of the relations that exist, and the types of their columns.
func (in Inspector) relations(ctx context.Context, conn *pgx.Conn, oids []uint32) (map[uint32]*Relation, typeCatalog, error) {
	relations := make(map[uint32]*Relation, len(oids))
	var r Relation
	rows, _ := conn.Query(ctx, relationsQuery, oids, in.Publications)
	_, err := pgx.ForEachRow(rows, []any{
		&r.OID, &r.Schema, &r.Name, &r.Kind, &r.Unlogged, &r.Identity, &r.FileNode, &r.Key, &r.KeyOID, &r.KeyFile, &r.Published,
		&r.PublishedWith, &r.Parent, &r.Attached, &r.Bound, &r.PartitionKey, &r.CustomOrder, &r.Rights.Read, &r.Rights.Columns, &r.Method,
		&r.Rights.Own, &r.Rights.Owner, &r.Rights.OwnerIsSuperuser, &r.Rights.Filtered,
	}, func() error {
		relations[r.OID] = new(r)
		r = Relation{}
		return nil
	})
	if err != nil {
		return nil, nil, err
	}

	if in.Foreign {
		if err := in.memberships(ctx, conn, relations); err != nil {
			return nil, nil, err
		}
	}

	var a Attribute
	var oid uint32
	used := map[uint32]bool{}
	rows, _ = conn.Query(ctx, attributesQuery, oids)
	_, err = pgx.ForEachRow(rows, []any{&oid, &a.Name, &a.Dropped, &a.TypeOID, &a.Modifier, &a.Generated, &a.Xmin, &a.Default, &a.Missing, &a.Loose},
		func() error {
			relation, ok := relations[oid]
			if !ok {
				return fmt.Errorf("relation %d has columns but does not exist", oid)
			}
			used[a.TypeOID] = true
			relation.Attributes = append(relation.Attributes, a)
			a = Attribute{}
			return nil
		})
	if err != nil {
		return nil, nil, err
	}

	types, err := readTypes(ctx, conn, slices.Collect(maps.Keys(used)))
	if err != nil {
		return nil, nil, err
	}
	for _, relation := range relations {
		if relation.Published == "" {
			relation.PublishedWith = ""
		}
		for i := range relation.Attributes {
			a := &relation.Attributes[i]
			a.Type = types.lakeType(a.TypeOID, a.Modifier)
			a.JSONDomain = types.isJSONDomain(a.TypeOID)
			a.TypeFacts = types.facts(a.TypeOID)
		}
	}
	return relations, types, nil
}

// readComments takes them as they are stored, since one byte without a UTF-8 form would fail the whole query.
func readComments(ctx context.Context, conn *pgx.Conn, tables []Table) error {
	oids := make([]uint32, len(tables))
	byOID := make(map[uint32]*Table, len(tables))
	for i := range tables {
		oids[i] = tables[i].OID
		byOID[tables[i].OID] = &tables[i]
	}
	var oid uint32
	var num int16
	var text []byte
	rows, _ := conn.Query(ctx, `
		SELECT objoid, objsubid::int2, convert_to(description, current_setting('server_encoding'))
		FROM pg_description WHERE objoid = ANY($1) AND classoid = 'pg_class'::regclass`, oids)
	_, err := pgx.ForEachRow(rows, []any{&oid, &num, &text}, func() error {
		t := byOID[oid]
		if t.Comments == nil {
			t.Comments = map[int16]string{}
		}
		t.Comments[num] = string(text)
		return nil
	})
	return err
}
