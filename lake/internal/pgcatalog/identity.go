package pgcatalog

import (
	"context"

	"github.com/jackc/pgx/v5/pgconn"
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
