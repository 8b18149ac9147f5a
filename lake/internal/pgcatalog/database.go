package pgcatalog

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/pg"
)

// Identity tells a database from others, by whatever address it is reached. A standby has that of its primary.
type Identity struct{ cluster, oid, name string }

// identify calls pg_control_system through query_to_xml, since naming it fails where it is revoked, even under a CASE.
const identify = `
	SELECT CASE WHEN has_function_privilege('pg_control_system()', 'EXECUTE')
			THEN query_to_xml('SELECT system_identifier FROM pg_control_system()', false, true, '')::text END, oid, datname
	FROM pg_database WHERE datname = current_database()`

func identityOf(row [][]byte) *Identity {
	return &Identity{cluster: string(row[0]), oid: string(row[1]), name: string(row[2])}
}

// Identify returns the identity of a session's database.
func Identify(ctx context.Context, conn *pgconn.PgConn) (*Identity, error) {
	results, err := conn.Exec(ctx, identify).ReadAll()
	if err != nil {
		return nil, err
	}
	return identityOf(results[0].Rows[0]), nil
}

// Same reports whether two identities are of one database. Nil is that of none.
func (i *Identity) Same(other *Identity) bool {
	return i != nil && other != nil && i.oid == other.oid && i.name == other.name &&
		(i.cluster == other.cluster || i.cluster == "" || other.cluster == "")
}

// Look returns what can be learned without DuckDB, and changes nothing. database is nil if the database is missing, and
// dataPath is empty if there is no lake.
func (c *Catalog) Look(ctx context.Context) (database *Identity, dataPath string, err error) {
	rows, err := c.query(ctx, fmt.Sprintf("SELECT *, %s FROM (%s) identity", c.hasLake(), identify))
	if pg.Code(err) == noDatabase {
		return nil, "", nil
	} else if err != nil {
		return nil, "", err
	}
	database = identityOf(rows[0])
	if string(rows[0][3]) != "t" {
		return database, "", nil
	}
	rows, err = c.query(ctx, "SELECT value FROM "+pg.Ident(c.schema, "ducklake_metadata")+" WHERE key = 'data_path'")
	if len(rows) > 0 {
		dataPath = string(rows[0][0])
	}
	return database, dataPath, err
}

// onServer runs a statement in one of the databases that every server has.
func (c *Catalog) onServer(ctx context.Context, sql string) ([][][]byte, error) {
	conn, err := c.connect(ctx, "postgres")
	if pg.Code(err) == noDatabase {
		conn, err = c.connect(ctx, "template1")
	}
	if err != nil {
		return nil, err
	}
	defer hangUp(conn)
	return c.run(ctx, conn, sql)
}

// CreateDatabase makes the catalog's database, unless another process has just done so.
func (c *Catalog) CreateDatabase(ctx context.Context) error {
	// Statistics hold any text, and are compared byte by byte.
	create := "CREATE DATABASE " + pg.Ident(c.address.Config.Database) + " TEMPLATE template0 ENCODING 'UTF8' LC_COLLATE 'C' LC_CTYPE 'C'"
	_, err := c.onServer(ctx, create)
	if code := pg.Code(err); code == "42P04" || code == "23505" {
		return nil
	}
	if failure, ok := errors.AsType[*fault.Error](err); ok && failure.Exit != fault.Retry {
		return fault.New(fault.Act, fault.LakeUnwritable, "the catalog's database is missing, and cannot be made: %w", err).
			WithHint("check its name, or have an administrator run: CREATE DATABASE %s OWNER %s",
				pg.Show(c.address.Config.Database), pg.Show(c.address.Config.User))
	}
	return err
}

// hasLake is the condition that the catalog's schema has DuckLake's tables.
func (c *Catalog) hasLake() string {
	return "EXISTS (SELECT FROM pg_tables WHERE schemaname = " + pg.Literal(c.schema) + " AND tablename = 'ducklake_metadata')"
}

// CreateSchema makes the catalog's schema if it is missing, and reports whether it has a lake. The caller must hold the catalog lock.
func (c *Catalog) CreateSchema(ctx context.Context) (exists bool, err error) {
	// IF NOT EXISTS would demand the right to make one even if it does.
	rows, err := c.query(ctx, "SELECT "+c.hasLake()+" FROM pg_namespace WHERE nspname = "+pg.Literal(c.schema))
	if err == nil && len(rows) == 0 {
		_, err = c.query(ctx, "CREATE SCHEMA "+pg.Ident(c.schema))
	}
	return len(rows) > 0 && string(rows[0][0]) == "t", err
}

// Owns reports whether a table of the catalog's database is one of DuckLake's.
func (c *Catalog) Owns(schema, table string) bool {
	return schema == c.schema && strings.HasPrefix(table, "ducklake_")
}

// CheckRights fails unless the role may write to the catalog, or make what is missing of it. It changes nothing.
func (c *Catalog) CheckRights(ctx context.Context) error {
	database := pg.Show(c.address.Config.Database)
	role := pg.Show(c.address.Config.User)
	schema := pg.Show(c.schema)
	refusal := func(what, remedy string, args ...any) error {
		return fault.New(fault.Act, fault.LakeUnwritable, "role %s may not %s", role, what).WithHint(remedy, args...)
	}
	rows, err := c.query(ctx, fmt.Sprintf(`
		SELECT CASE
			WHEN current_setting('transaction_read_only')::bool THEN 'read only'
			WHEN n.oid IS NULL THEN CASE WHEN NOT has_database_privilege(current_database(), 'CREATE') THEN 'database' END
			WHEN NOT has_schema_privilege(n.oid, 'USAGE') OR tables = 0 AND NOT has_schema_privilege(n.oid, 'CREATE') THEN 'schema'
			WHEN NOT writable THEN 'tables' END
		FROM (SELECT) one LEFT JOIN pg_namespace n ON nspname = %s, LATERAL (
			SELECT count(DISTINCT c.oid) AS tables, bool_and(has_table_privilege(c.oid, privilege)) AS writable
			FROM pg_class c, unnest('{SELECT,INSERT,UPDATE,DELETE}'::text[]) privilege
			WHERE relnamespace = n.oid AND relkind = 'r' AND starts_with(relname, 'ducklake_')) t`, pg.Literal(c.schema)))
	if pg.Code(err) == noDatabase {
		may, err := c.onServer(ctx, "SELECT FROM pg_roles WHERE rolname = current_user AND (rolsuper OR rolcreatedb)")
		if len(may) > 0 || err != nil {
			return err
		}
		return refusal("make the catalog's database, which is missing",
			"check its name, or have an administrator run: CREATE DATABASE %s OWNER %s", database, role)
	}
	if err != nil {
		return err
	}
	switch string(rows[0][0]) {
	case "read only":
		return refusal("write to the catalog's server", "connect to the primary, and turn default_transaction_read_only off for the role")
	case "database":
		return refusal("make the catalog's schema "+schema, "run there: GRANT CREATE ON DATABASE %s TO %s", database, role)
	case "schema":
		return refusal("keep the catalog's tables in schema "+schema, "run in database %s: GRANT USAGE, CREATE ON SCHEMA %s TO %s", database, schema, role)
	case "tables":
		return refusal("write to the catalog's tables",
			"run in database %s: GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA %s TO %s", database, schema, role)
	}
	return nil
}
