package pgcatalog

import (
	"context"
	"fmt"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/pg"
)

// CheckRights fails unless the role may write to the catalog, or make what is missing of it. It changes nothing.
func (c *Catalog) CheckRights(ctx context.Context) error {
	database := pg.Show(c.address.config.Database)
	role := pg.Show(c.address.config.User)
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
