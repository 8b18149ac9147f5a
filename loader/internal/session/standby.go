package session

import (
	"bytes"
	"context"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/lakeferry/lakeferry/cdc"
	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/loader/internal/journal"
)

// exportOnStandby avoids making a slot if it can. On a standby a new slot waits for the primary to log its running
// transactions, which Postgres's lock timeout does not limit.
func exportOnStandby(ctx context.Context, slot cdc.Slot, conn *pgconn.PgConn, timeout time.Duration, j *journal.Journal) (cdc.Snapshot, error) {
	if slot.Temporary {
		if snapshot, ok, err := exportAtRest(ctx, conn); ok || err != nil {
			return snapshot, err
		}
	}
	j.Log.Info("waiting for the primary to log its running transactions")
	wait, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	snapshot, err := slot.Create(wait, conn)
	if err != nil && wait.Err() != nil && ctx.Err() == nil {
		return snapshot, fault.New(fault.Retry, fault.SourceBlocked,
			"create slot %s: the primary has not logged its running transactions, or one of them is still open", slot.Name).
			WithHint("run again, and meanwhile on the primary: SELECT pg_log_standby_snapshot()")
	}
	return snapshot, err
}

// exportAtRest exports a snapshot of a standby that has replayed all that it has received, and otherwise returns
// false. It needs no slot, whose making would wait for a record that an idle primary does not write.
func exportAtRest(ctx context.Context, replication *pgconn.PgConn) (cdc.Snapshot, bool, error) {
	replayed, err := pg.Command(ctx, replication, "SELECT pg_last_wal_replay_lsn()", 1)
	if err == nil {
		err = replication.Exec(ctx, "BEGIN ISOLATION LEVEL REPEATABLE READ").Close()
	}
	var row [][]byte
	if err == nil {
		row, err = pg.Command(ctx, replication, "SELECT pg_export_snapshot(), pg_last_wal_receive_lsn(), pg_is_in_recovery()", 3)
	}
	if err == nil && (!bytes.Equal(row[1], replayed[0]) || string(row[2]) != "t") {
		return cdc.Snapshot{}, false, pg.Explain(replication.Exec(ctx, "ROLLBACK").Close(), "export a snapshot")
	}
	if err != nil {
		return cdc.Snapshot{}, false, pg.Explain(err, "export a snapshot")
	}
	snapshot := cdc.Snapshot{Name: string(row[0])}
	err = snapshot.At.UnmarshalText(replayed[0])
	return snapshot, true, err
}
