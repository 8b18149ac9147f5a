package session

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/lakeferry/lakeferry/cdc"
	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/history"
	"github.com/lakeferry/lakeferry/loader/internal/journal"
)

// Goal is where a round is heading. It never changes once it is set. A follower has the zero Goal, apart from Shift.
type Goal struct {
	// LSN is the target LSN: the position that the lake will show when the round has ended.
	LSN cdc.LSN
	// Before and After are the source's time just before and just after it.
	Before, After time.Time
	// Snapshot lasts until Release is called. It is nil if the round needs none.
	Snapshot *source.Snapshot
	// Exact is set if Snapshot shows the source at the target LSN. Otherwise it was taken a moment later.
	Exact bool
	// Ahead is a flushed position that no row of a FlushedSnapshot is newer than. For all others it is the target LSN.
	Ahead cdc.LSN
	// NewSlot is set if the pipeline's slot was made at the target LSN, and so has no change before it.
	NewSlot bool
	// NoSlot is set if the pipeline has none. The target LSN is then only about where Snapshot was taken.
	NoSlot bool
	// Shift is added to the positions in histories, so that they keep rising after the source has been restored.
	Shift uint64

	exporter *pgconn.PgConn
	ordinary source.Exported
}

// SnapshotKind says what a round needs of its snapshot. Each kind serves for those before it.
type SnapshotKind int

const (
	NoSnapshot SnapshotKind = iota
	// OrdinarySnapshot waits for nobody.
	OrdinarySnapshot
	// FlushedSnapshot is an ordinary one whose rows a crash of the source cannot take back.
	FlushedSnapshot
	// ExactSnapshot is that of a new slot, which waits for every open transaction in the cluster that has written.
	ExactSnapshot
)

// Request says what goal to set.
type Request struct {
	Snapshot SnapshotKind
	// Patience limits the wait for each of those transactions. It is 0 for the lock timeout.
	Patience time.Duration
}

// HasBacklog reports whether the slot holds the changes from the lake's position up to the target LSN.
func (g Goal) HasBacklog() bool { return !g.NewSlot && !g.NoSlot }

// Shows reports whether the snapshot sees a transaction that has committed before the target LSN. An ordinary one misses
// those that are still waiting for a synchronous standby.
func (g Goal) Shows(xid uint32) bool { return g.Exact || g.ordinary.Shows(xid) }

// Release ends the snapshot, which lets the source vacuum again. It may be called more than once.
func (g Goal) Release(ctx context.Context) {
	if g.exporter != nil && !g.exporter.IsClosed() {
		source.Close(ctx, g.exporter)
	}
}

// SetGoal fixes a target LSN after every transaction that has committed so far. With an exact snapshot that is the
// consistent point of a new slot. Without, it is the end of the flushed or replayed log. catalog is the lake's.
func (s *Session) SetGoal(ctx context.Context, request Request, catalog lake.Catalog) (g Goal, err error) {
	defer func() {
		if err != nil {
			g.Release(ctx)
		}
	}()
	if request.Snapshot != NoSnapshot || s.Replication.NeedsSlot() {
		// Stretches that were begun early would hold their slots and their files for as long as the copy takes.
		if err := s.Source.Forks.Drop(ctx); err != nil {
			return g, err
		}
	}
	now, err := source.Now(ctx, s.Source.Control)
	if err != nil {
		return g, err
	}
	g = Goal{Before: now.Time, NewSlot: s.Replication.NeedsSlot(), NoSlot: s.Replication.NoSlot, Shift: s.State.Head.Shift}
	switch {
	case g.NoSlot:
		err = s.Replication.exportWithoutSlot(ctx, &g)
	case request.Snapshot == ExactSnapshot || g.NewSlot:
		err = s.Replication.exportExact(ctx, &g, cmp.Or(request.Patience, s.Source.lockTimeout), s.Journal)
	case request.Snapshot == NoSnapshot:
		g.LSN, err = s.Replication.Mark(ctx)
	default:
		err = s.Replication.exportOrdinary(ctx, &g)
	}
	g.Ahead = g.LSN
	if err == nil && request.Snapshot == FlushedSnapshot {
		g.Ahead, err = s.Replication.Mark(ctx)
	}
	if err != nil {
		return g, err
	}
	if now, err = source.Now(ctx, s.Source.Control); err != nil {
		return g, err
	}
	g.After = now.Time
	if g.HasBacklog() {
		return g, nil
	}
	last, err := s.lastInHistories(ctx, catalog)
	switch {
	case err != nil:
	case g.NoSlot:
		// The log of an idle source stands still, while a view or a foreign table may change.
		g.Shift = max(last+1, uint64(g.LSN)) - uint64(g.LSN)
	case uint64(g.LSN)+g.Shift <= last:
		g.Shift = last + 1 - uint64(g.LSN)
		s.Journal.Warn("the source's positions are lower than those in the histories, which from now on hold them plus %d", g.Shift)
	}
	return g, err
}

// exportOrdinary takes its snapshot after the target LSN. One before it keeps vacuum from emptying a relation in between,
// so that a relation which has no block afterwards has had no row at the target LSN.
func (r *Replication) exportOrdinary(ctx context.Context, g *Goal) error {
	conn, err := r.Source.Dialer.Connect(ctx)
	if err != nil {
		return err
	}
	g.exporter = conn.PgConn()
	if _, err := source.Export(ctx, conn); err != nil {
		return err
	}
	// A foreign table changes without the log, and a history drops a version that ends at the position where it began.
	if g.LSN, err = r.mark(ctx, r.Slot().MarkAnew); err != nil {
		return err
	}
	g.ordinary, err = source.Export(ctx, conn)
	g.Snapshot = r.snapshot(g.ordinary.Name)
	return err
}

func (r *Replication) snapshot(name string) *source.Snapshot {
	return &source.Snapshot{Name: name, Inspector: r.Inspector(), Encoding: r.Source.Encoding.Name(), Control: r.Source.Control}
}

func (r *Replication) exportExact(ctx context.Context, g *Goal, patience time.Duration, j *journal.Journal) (err error) {
	if g.exporter, err = r.Source.Dialer.ConnectReplication(ctx); err != nil {
		return err
	}
	if err := g.exporter.Exec(ctx, fmt.Sprintf("SET lock_timeout = %d", max(patience.Milliseconds(), 1))).Close(); err != nil {
		return pg.Explain(err, "set the lock timeout")
	}
	slot := r.Slot()
	if !g.NewSlot {
		slot.Name = TemporarySlotName(slot.Name)
		slot.Temporary = true
	}
	var exported cdc.Snapshot
	if r.Source.Server.Standby {
		exported, err = exportOnStandby(ctx, slot, g.exporter, patience, j)
	} else {
		exported, err = slot.Create(ctx, g.exporter)
	}
	if err != nil {
		return err
	}
	g.LSN = exported.At
	g.Snapshot = r.snapshot(exported.Name)
	g.Exact = true
	return nil
}

// lastInHistories returns a position that none in the pipeline's histories exceeds, or 0 if it has no history.
func (s *Session) lastInHistories(ctx context.Context, catalog lake.Catalog) (last uint64, err error) {
	for _, record := range s.State.Records {
		for _, name := range record.Histories() {
			if s.State.Head.Position != 0 {
				return uint64(s.Replication.latest()) + s.State.Head.Shift, nil
			}
			// A pipeline that was destroyed has forgotten its position.
			if _, exists := catalog.Lookup(name); exists {
				own, err := history.LastPosition(ctx, s.Lake, name)
				if err != nil {
					return 0, err
				}
				last = max(last, own)
			}
		}
	}
	return last, nil
}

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
//
// No transaction that has written may be open. What it wrote before its table was published would be in neither the
// snapshot nor the stream.
func exportAtRest(ctx context.Context, replication *pgconn.PgConn) (cdc.Snapshot, bool, error) {
	replayed, err := pg.Command(ctx, replication, "SELECT pg_last_wal_replay_lsn()", 1)
	if err == nil {
		err = replication.Exec(ctx, "BEGIN ISOLATION LEVEL REPEATABLE READ").Close()
	}
	var row [][]byte
	if err == nil {
		row, err = pg.Command(ctx, replication, `
			SELECT pg_export_snapshot(), pg_last_wal_receive_lsn(),
				pg_is_in_recovery() AND age(xid(pg_snapshot_xmin(pg_current_snapshot()))) = 0`, 3)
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
