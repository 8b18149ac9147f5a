package source

import (
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/internal/term"
)

// refusedReplication is refused for a replication session, which RDS admits with a token only if it is told to.
func (s *Source) refusedReplication(err error) error {
	refusal := s.refused(err)
	if refusal.Code == fault.SourceAuth && s.address.UsesIAM() {
		return refusal.WithHint("set rds.iam_auth_for_replication = 1 and rds.logical_replication = 1 in the RDS parameter group")
	}
	return refusal
}

// refused explains why a connection could not be made.
func (s *Source) refused(err error) *fault.Error {
	if known, ok := errors.AsType[*fault.Error](err); ok {
		return known
	}
	server, answered := errors.AsType[*pgconn.PgError](err)
	where := s.address.Server()
	if !answered {
		lines := strings.Split(err.Error(), "\n")
		return fault.New(fault.Retry, fault.SourceUnreachable, "cannot reach Postgres at %s: %s", where, strings.TrimSpace(lines[len(lines)-1])).
			WithHint("check the host, port and sslmode, and that the server is running")
	}
	failure := func(exit fault.Exit, code fault.Code) *fault.Error {
		return fault.New(exit, code, "Postgres at %s refused the connection: %s", where, server.Message)
	}
	switch {
	// PgBouncer gives this refusal the SQLSTATE that it gives to all others.
	case strings.Contains(server.Message, "unsupported startup parameter"):
		return s.pooler()
	case server.Code == "28P01":
		return failure(fault.Act, fault.SourceAuth).
			WithHint("%s", s.address.AuthHint("check the user and the password, in the URL, PGPASSWORD or ~/.pgpass"))
	case server.Code == "28000":
		return failure(fault.Act, fault.SourceAuth).
			WithHint("%s", s.address.AuthHint("check the user, and that pg_hba.conf admits it from this host"))
	case server.Code == "3D000":
		return failure(fault.Usage, fault.SourceInvalid).WithHint("check the database name at the end of the URL")
	case server.Code == pg.InsufficientPrivilege && strings.Contains(server.Message, "database"):
		return failure(fault.Act, fault.MissingRight).
			WithHint("run: GRANT CONNECT ON DATABASE %s TO %s", pg.Show(s.address.Config.Database), pg.Show(s.address.Config.User))
	case server.Code == pg.InsufficientPrivilege:
		grant := fmt.Sprintf("run: ALTER ROLE %[1]s REPLICATION (on RDS: GRANT rds_replication TO %[1]s)", pg.Show(s.address.Config.User))
		return failure(fault.Act, fault.MissingRight).WithHint("%s", OrWithoutSlot(grant))
	case server.Code == pg.TooManyConnections:
		return failure(fault.Retry, fault.SourceBusy).WithHint("lower %s, or raise max_connections or max_wal_senders", term.Workers)
	case server.Code == pg.UndefinedObject, server.Code == "08P01", server.Code == "22023":
		return failure(fault.Usage, fault.SourceInvalid).WithHint("check the URL's parameters, and connect to Postgres itself, not to a pooler")
	}
	return failure(fault.Retry, fault.SourceUnreachable).WithHint("run again when the server accepts connections")
}
