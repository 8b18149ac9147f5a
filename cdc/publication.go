package cdc

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/pg"
)

// Publication is what one publication should be. From Postgres 18 on it also publishes stored generated columns,
// without which the UPDATE of a table whose identity holds one would fail.
type Publication struct {
	Name string
	// AppendOnly publishes inserts and truncates only, which asks no replica identity of a table. Its tables are read
	// with [Table.InsertsOnly].
	AppendOnly bool
	// Members lists plain tables and leaf partitions. Unless AppendOnly is set, each must have a usable replica
	// identity, or the application's UPDATE and DELETE on it will fail.
	Members []Member
}

// Member is a published table.
type Member struct {
	OID          uint32
	Schema, Name string
}

// asApplication starts DDL, because that fires the database's event triggers. They expect the settings of any other session.
const asApplication = pg.UsualPath + "SET LOCAL row_security = on; "

const canPublishGenerated = "current_setting('server_version_num')::int >= 180000"

// withOptions runs a statement, which has a %s for the publication's name and one for its options.
func (p Publication) withOptions(ctx context.Context, conn *pgx.Conn, statement string) error {
	var generated bool
	if err := conn.QueryRow(ctx, "SELECT "+canPublishGenerated).Scan(&generated); err != nil {
		return err
	}
	options := "publish = 'insert, update, delete, truncate'"
	if p.AppendOnly {
		options = "publish = 'insert, truncate'"
	}
	if generated {
		options += ", publish_generated_columns = stored"
	}
	_, err := conn.Exec(ctx, asApplication+fmt.Sprintf(statement, pg.Ident(p.Name), options+", publish_via_partition_root = false"))
	return err
}

// Exists reports whether the source has a publication of this name.
func (p Publication) Exists(ctx context.Context, conn *pgx.Conn) (bool, error) {
	var exists bool
	err := conn.QueryRow(ctx, "SELECT EXISTS (SELECT FROM pg_publication WHERE pubname = $1)", p.Name).Scan(&exists)
	return exists, pg.Explain(err, "look up publication "+p.Name)
}

// Create makes the publication unless it exists, and then calls Match, whose result it returns. It must exist before any
// slot that reads it: a slot that meets a change from before its publication stops for good, or from Postgres 18 on
// loses the change.
//
// Members must be complete: a publication that exists loses every table that is not among them, also for its other readers.
func (p Publication) Create(ctx context.Context, conn *pgx.Conn) (changed bool, err error) {
	exists, err := p.Exists(ctx, conn)
	if err == nil && !exists {
		err = pg.Explain(p.withOptions(ctx, conn, "CREATE PUBLICATION %s WITH (%s)"), "create publication "+p.Name)
	}
	if err != nil {
		return false, err
	}
	return p.Match(ctx, conn)
}

// Drop removes the publication if it exists. That takes a lock for each member, so one with many is first thinned out.
func (p Publication) Drop(ctx context.Context, conn *pgx.Conn) error {
	p.Members = nil
	members, _, err := p.compare(ctx, conn)
	if err == nil && len(members) > pg.MaxLockedTables {
		err = p.alter(ctx, conn, "DROP", members[pg.MaxLockedTables:])
	}
	if err != nil {
		return err
	}
	_, err = conn.Exec(ctx, asApplication+"DROP PUBLICATION IF EXISTS "+pg.Ident(p.Name))
	return pg.Explain(err, "drop publication "+p.Name)
}

// Match gives the publication its options and members, and reports whether that changed anything. It also undoes column
// lists and row filters that somebody has added. Unlike Create it fails if the publication is gone, so it suits one that a
// slot already reads.
func (p Publication) Match(ctx context.Context, conn *pgx.Conn) (changed bool, err error) {
	var optionsRight bool
	err = conn.QueryRow(ctx, `
		SELECT pubinsert AND pubtruncate AND pubupdate = NOT $2 AND pubdelete = NOT $2 AND NOT pubviaroot
			AND coalesce(to_jsonb(p) ->> 'pubgencols' = 's', false) = (`+canPublishGenerated+`)
		FROM pg_publication p WHERE pubname = $1`, p.Name, p.AppendOnly).Scan(&optionsRight)
	if err != nil {
		return false, pg.Explain(err, "look up publication "+p.Name)
	}
	if !optionsRight {
		if err := p.withOptions(ctx, conn, "ALTER PUBLICATION %s SET (%s)"); err != nil {
			return false, pg.Explain(err, "alter publication "+p.Name)
		}
	}
	extra, missing, err := p.compare(ctx, conn)
	if err != nil {
		return false, err
	}
	if err := p.alter(ctx, conn, "DROP", extra); err != nil {
		return false, err
	}
	return !optionsRight || len(extra)+len(missing) > 0, p.alter(ctx, conn, "ADD", missing)
}

// Withdraw takes out those of the tables that are members, and changes nothing else.
func (p Publication) Withdraw(ctx context.Context, conn *pgx.Conn, tables []Member) error {
	p.Members = nil
	members, _, err := p.compare(ctx, conn)
	if err != nil {
		return err
	}
	return p.alter(ctx, conn, "DROP", slices.DeleteFunc(members, func(m Member) bool { return !slices.Contains(tables, m) }))
}

func (p Publication) compare(ctx context.Context, conn *pgx.Conn) (extra, missing []Member, err error) {
	wanted := make(map[uint32]bool, len(p.Members))
	for _, m := range p.Members {
		wanted[m.OID] = true
	}
	var m Member
	var whole bool
	rows, _ := conn.Query(ctx, `
		SELECT c.oid, nspname, relname, to_jsonb(r) ->> 'prqual' IS NULL AND to_jsonb(r) ->> 'prattrs' IS NULL
		FROM pg_publication p JOIN pg_publication_rel r ON prpubid = p.oid
		JOIN pg_class c ON c.oid = prrelid JOIN pg_namespace n ON n.oid = relnamespace WHERE pubname = $1`, p.Name)
	_, err = pgx.ForEachRow(rows, []any{&m.OID, &m.Schema, &m.Name, &whole}, func() error {
		if wanted[m.OID] && whole {
			delete(wanted, m.OID)
		} else {
			extra = append(extra, m)
		}
		return nil
	})
	missing = slices.DeleteFunc(slices.Clone(p.Members), func(m Member) bool { return !wanted[m.OID] })
	return extra, missing, pg.Explain(err, "look up publication "+p.Name)
}

// alter works in small transactions, because each holds a lock on its tables, and locks are scarce.
func (p Publication) alter(ctx context.Context, conn *pgx.Conn, verb string, members []Member) error {
	for chunk := range slices.Chunk(members, 50) {
		names := make([]string, len(chunk))
		oids := make([]uint32, len(chunk))
		for i, m := range chunk {
			names[i] = "ONLY " + pg.Ident(m.Schema, m.Name)
			oids[i] = m.OID
		}
		_, err := conn.Exec(ctx, asApplication+fmt.Sprintf("ALTER PUBLICATION %s %s TABLE %s", pg.Ident(p.Name), verb, strings.Join(names, ", ")))
		if err != nil {
			return pg.Blocked(ctx, conn, err, "alter publication "+p.Name, pg.HoldsLock, oids)
		}
	}
	return nil
}

// unfitQuery yields a relation whose changes the publications do not all send, the reason and a remedy. It takes the
// publications, the relations' oids, and for each whether only its inserts are read.
const unfitQuery = `
	WITH p AS (SELECT * FROM pg_publication WHERE pubname = ANY (ARRAY[%s]::name[])),
	held AS (
		SELECT c.oid, bool_or(pubinsert) AND bool_or(pubtruncate) AS appends, bool_or(pubupdate) AND bool_or(pubdelete) AS changes,
			bool_or(coalesce(to_jsonb(r) ->> 'prqual', to_jsonb(r) ->> 'prattrs') IS NOT NULL) AS narrowed
		FROM p JOIN pg_publication_tables USING (pubname) JOIN pg_namespace n ON nspname = schemaname
		JOIN pg_class c ON relnamespace = n.oid AND relname = tablename
		LEFT JOIN pg_publication_rel r ON prpubid = p.oid AND prrelid = c.oid GROUP BY 1)
	SELECT oid, reason, remedy
	FROM unnest(ARRAY[%s]::oid[], ARRAY[%s]::bool[]) m (oid, inserts_only) LEFT JOIN pg_class c USING (oid) LEFT JOIN held USING (oid),
	LATERAL (VALUES
		(1, c.oid IS NULL, 'it has been dropped', 'describe the table again'),
		(2, relispartition AND (SELECT bool_or(pubviaroot) FROM p), 'publish_via_partition_root is set',
			'run ALTER PUBLICATION with SET (publish_via_partition_root = false)'),
		(3, held.oid IS NULL, 'it is not a member', 'check the name of the publication, or run ALTER PUBLICATION with ADD TABLE'),
		(4, NOT (appends AND (changes OR inserts_only)), 'the publish option lacks an operation',
			'run ALTER PUBLICATION with SET (publish = ''insert, update, delete, truncate'')'),
		(5, narrowed, 'it has a row filter or a column list', 'run ALTER PUBLICATION with DROP TABLE and a plain ADD TABLE')
	) problem (rank, found, reason, remedy)
	WHERE found ORDER BY rank, oid LIMIT 1`

// checkPublications fails unless the publications send every change of the tables' members. Otherwise batches would lack
// changes, and the consumer would confirm them. The query has no parameters, because a replication session takes none.
func (r *Reader) checkPublications(ctx context.Context, conn *pgconn.PgConn) error {
	var oids, insertsOnly []string
	names := map[string]string{}
	for _, t := range r.Tables {
		for _, m := range t.Members {
			oid := fmt.Sprint(m.OID)
			names[oid] = pg.Show(m.Schema) + "." + pg.Show(m.Name)
			oids = append(oids, oid)
			insertsOnly = append(insertsOnly, fmt.Sprint(t.InsertsOnly))
		}
	}
	if len(oids) == 0 {
		return nil
	}
	query := fmt.Sprintf(unfitQuery, literals(r.Publications), strings.Join(oids, ","), strings.Join(insertsOnly, ","))
	results, err := conn.Exec(ctx, query).ReadAll()
	if err != nil || len(results[0].Rows) == 0 {
		return pg.Explain(err, "look up publication "+r.publicationNames())
	}
	row := results[0].Rows[0]
	return fault.New(fault.Act, fault.PublicationUnfit, "publication %s does not send every change of %s, because %s",
		r.publicationNames(), names[string(row[0])], row[1]).
		WithHint("%s; then copy the table again, because what was not published cannot be read later", row[2])
}
