package source

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/internal/term"
)

// Server holds the facts about the server, database and role that a run depends on.
type Server struct {
	Version     int // major
	Database    string
	DatabaseOID uint32
	Encoding    string
	Role        string
	// CanPublish says whether the role may create a publication.
	CanPublish bool
	Standby    bool
	WALLevel   string
	// Feedback is hot_standby_feedback, without which vacuum on the primary invalidates a standby's slot.
	Feedback bool
	// TempFileLimit is the most bytes that a session's temporary files may take, or negative.
	TempFileLimit int64
}

// NewestVersion is the latest major version that the tests run on. A later one may change rows in ways that no
// fingerprint shows.
const NewestVersion = 18

// Describe reads the server's facts, and fails if it cannot serve as a source.
func Describe(ctx context.Context, conn *pgx.Conn) (Server, error) {
	var s Server
	err := conn.QueryRow(ctx, `
		SELECT current_setting('server_version_num')::int / 10000, datname, oid, current_setting('server_encoding'), current_user,
			has_database_privilege(oid, 'CREATE'), current_setting('wal_level'), pg_is_in_recovery(),
			current_setting('hot_standby_feedback')::bool, pg_size_bytes(current_setting('temp_file_limit'))
		FROM pg_database WHERE datname = current_database()`).
		Scan(&s.Version, &s.Database, &s.DatabaseOID, &s.Encoding, &s.Role, &s.CanPublish, &s.WALLevel, &s.Standby, &s.Feedback, &s.TempFileLimit)
	switch {
	case err != nil:
		return s, pg.Explain(err, "read the server's settings")
	case s.Version < 14:
		return s, fault.New(fault.Act, fault.SourceTooOld, "the source runs Postgres %d", s.Version).WithHint("upgrade it to 14 or later")
	case s.Version > NewestVersion:
		return s, fault.New(fault.Act, fault.SourceTooNew,
			"the source runs Postgres %d, and this lakeferry is tested up to %d", s.Version, NewestVersion).
			WithHint("upgrade lakeferry; if that must wait, free the WAL that its slot holds with %s", term.Destroy)
	}
	return s, nil
}

// OrWithoutSlot continues the hint of an error that only a pipeline with a slot meets.
func OrWithoutSlot(hint string) string {
	return fmt.Sprintf("%s; or do without a slot with %s, which scans each table on every run", hint, term.NoSlot)
}

// CheckDecoding fails if the server cannot send changes from a slot.
func (s Server) CheckDecoding() error {
	switch {
	case s.Standby && s.Version < 16:
		return fault.New(fault.Act, fault.SourceStandby, "the source is a standby, from which Postgres %d cannot send changes", s.Version).
			WithHint("%s", OrWithoutSlot("connect to the primary, or upgrade to 16 or later"))
	case s.WALLevel != "logical":
		return fault.New(fault.Act, fault.WALLevel, "the source has wal_level = %s, and changes can be read only with logical", s.WALLevel).
			WithHint("%s", OrWithoutSlot("run ALTER SYSTEM SET wal_level = logical and restart Postgres (on RDS, set rds.logical_replication = 1)"))
	}
	return nil
}

// Lock takes an advisory lock for as long as the session lasts. It waits a little, because the session of a run that
// was just killed takes a moment to notice.
func Lock(ctx context.Context, conn *pgx.Conn, key int64, pipeline string) error {
	for range 15 {
		var taken bool
		if err := conn.QueryRow(ctx, "SELECT pg_try_advisory_lock($1)", key).Scan(&taken); err != nil || taken {
			return pg.Explain(err, "lock the pipeline")
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(100 * time.Millisecond):
		}
	}
	var pid int32
	if err := conn.QueryRow(ctx, pg.LockHolder, key).Scan(&pid); err != nil {
		return pg.Explain(err, "lock the pipeline")
	}
	return fault.New(fault.Busy, fault.PipelineBusy, "another run holds pipeline %s (Postgres pid %d)", pipeline, pid).
		WithHint("wait for it to finish")
}

// Moment is a position in the source's log, and the source's time when it was the end of what can be read.
type Moment struct {
	Position uint64
	Time     time.Time
}

// Now returns the end of the flushed log, or on a standby of the replayed one.
func Now(ctx context.Context, conn *pgx.Conn) (Moment, error) {
	var now Moment
	// A standby that is behind shows the primary as it was at the last commit that it has replayed.
	err := conn.QueryRow(ctx, `
		SELECT `+pg.LogEnd+` - '0/0', coalesce(CASE WHEN pg_is_in_recovery() AND pg_last_wal_receive_lsn() > pg_last_wal_replay_lsn()
			THEN pg_last_xact_replay_timestamp() END, now())`).Scan(&now.Position, &now.Time)
	now.Time = now.Time.UTC()
	return now, pg.Explain(err, "read the source's position")
}

// CheckAsynchronous fails if Postgres would take a walsender of this session's name for a synchronous standby. The
// application's commits would then wait for the lake, and count it as a copy that can take over.
func CheckAsynchronous(ctx context.Context, conn *pgx.Conn) error {
	var taken bool
	err := conn.QueryRow(ctx, `
		SELECT EXISTS (SELECT FROM regexp_matches(current_setting('synchronous_standby_names'), '"[^"]*"|[^\s,()"]+', 'g') m
			WHERE lower(btrim(m[1], '"')) IN ('*', lower(current_setting('application_name'))))`).Scan(&taken)
	if err != nil || !taken {
		return pg.Explain(err, "read the server's settings")
	}
	return fault.New(fault.Act, fault.SourceSynchronous,
		"synchronous_standby_names matches lakeferry, so that commits would wait for %s", term.Follow).
		WithHint("list the standbys by name in synchronous_standby_names, or sync without %s", term.Follow)
}
