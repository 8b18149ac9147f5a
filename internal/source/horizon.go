package source

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/lakeferry/lakeferry/internal/pg"
)

// Horizon says which transactions a snapshot shows, and in which life of the server. A row that a later snapshot of the same
// life shows, and whose xmin is older than Xmin, was there in this one too. It is stored in the lake as JSON.
type Horizon struct {
	// Life changes with every start, crash and promotion. Recovery can bring back deleted rows under their old xmin, and
	// give out transaction ids again. It is "" if the role may not read it.
	Life string `json:"life"`
	// Logged is a position in the log that no commit of the snapshot is after.
	Logged uint64 `json:"logged"`
	// All transactions before Xmin had ended, and none from Xmax on. Running holds some of those between that had not.
	Xmin    uint64   `json:"xmin"`
	Xmax    uint64   `json:"xmax"`
	Running []uint32 `json:"running,omitempty"`
}

// reach is the most transactions that may lie between two horizons. A row has only 32 bits of its xmin.
const reach = 1 << 30

// Follows reports whether the xmin of a row tells if it has been written since an earlier horizon.
func (h Horizon) Follows(earlier Horizon) bool {
	return h.Life != "" && h.Life == earlier.Life && h.Logged >= earlier.Logged && h.Xmax-earlier.Xmin < reach
}

// Near reports whether an earlier horizon will be of use for a good while yet.
func (h Horizon) Near(earlier Horizon) bool { return h.Xmax-earlier.Xmin < reach/4 }

// Overtook reports whether a transaction may have ended while an older one was open.
func (h Horizon) Overtook(xid uint32) bool {
	_, running := slices.BinarySearch(h.Running, xid)
	return uint64(xid-uint32(h.Xmin)) < h.Xmax-h.Xmin && !running
}

// The postmaster outlives the crash of a backend, but the recovery that follows resets the statistics.
const horizonQuery = `
	SELECT concat_ws(' ', extract(epoch FROM pg_postmaster_start_time()), extract(epoch FROM stats_reset), pg_is_in_recovery()),
		CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_insert_lsn() END - '0/0',
		pg_snapshot_xmin(s)::text::bigint, pg_snapshot_xmax(s)::text::bigint, ARRAY(SELECT pg_snapshot_xip(s)::xid::text::oid ORDER BY 1)
	FROM pg_current_snapshot() s, pg_stat_get_archiver() WHERE stats_reset IS NOT NULL`

// Horizon reads that of the snapshot, and has the server begin to flush its log up to there.
func (s *Snapshot) Horizon(ctx context.Context) (h Horizon, err error) {
	err = inSnapshot(ctx, s.Control, s.Name, func() error {
		return s.Control.QueryRow(ctx, horizonQuery).Scan(&h.Life, &h.Logged, &h.Xmin, &h.Xmax, &h.Running)
	})
	if err == nil {
		// A log that ends in no commit may stay unflushed for long. A transaction that only takes an id ends it in one.
		_, err = s.Control.Exec(ctx, "SELECT pg_current_xact_id() WHERE "+pg.LogEnd+" - '0/0' < $1", h.Logged)
	}
	if errors.Is(err, pgx.ErrNoRows) || pg.Code(err) == pg.InsufficientPrivilege {
		return Horizon{}, nil
	}
	return h, pg.Explain(err, "read the snapshot's transactions")
}

// flushPatience is longer than Postgres takes, by default, to flush a commit that has not waited for that.
const flushPatience = time.Second

// AwaitFlush reports whether a crash can no longer take back anything that the snapshot of a horizon shows.
func (s *Snapshot) AwaitFlush(ctx context.Context, h Horizon) (bool, error) {
	s.controlMu.Lock()
	defer s.controlMu.Unlock()
	for deadline := time.Now().Add(flushPatience); ; time.Sleep(5 * time.Millisecond) {
		// Cancelling a query closes its session, and this one holds the pipeline's lock.
		now, err := Now(context.WithoutCancel(ctx), s.Control)
		if flushed := now.Position >= h.Logged; flushed || err != nil || time.Now().After(deadline) {
			return flushed, err
		}
	}
}
