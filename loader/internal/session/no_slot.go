package session

import (
	"cmp"
	"context"

	"github.com/lakeferry/lakeferry/cdc"
	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/internal/term"
	"github.com/lakeferry/lakeferry/loader/internal/admin"
	"github.com/lakeferry/lakeferry/loader/internal/journal"
)

// Choose settles whether the pipeline does without a slot, and identifies the source in a way that needs no more than that does.
// It is called again whenever the state may have changed.
func (r *Replication) Choose(ctx context.Context) (err error) {
	r.NoSlot = *cmp.Or(r.NoSlotGiven, &r.State.Head.NoSlot)
	src := r.Source
	switch {
	case !r.NoSlot:
		return src.identifyForSlot(ctx)
	case src.System.ID != "":
		return nil
	}
	identity, err := admin.Identify(ctx, src.Control)
	src.System.ID = identity.System
	return err
}

// exportWithoutSlot takes the end of the log for the target LSN, since no change has to begin there.
func (r *Replication) exportWithoutSlot(ctx context.Context, g *Goal) error {
	conn, err := r.Source.Dialer.Connect(ctx)
	if err != nil {
		return err
	}
	g.exporter = conn.PgConn()
	if g.ordinary, err = source.Export(ctx, conn); err != nil {
		return err
	}
	g.Snapshot = r.snapshot(g.ordinary.Name)
	now, err := source.Now(ctx, r.Source.Control)
	g.LSN = cdc.LSN(now.Position)
	return err
}

// checkNotBehind keeps a standby from taking a lake without a slot back in time.
func (r *Replication) checkNotBehind(ctx context.Context) error {
	if !r.NoSlot || !r.Source.Server.Standby {
		return nil
	}
	now, err := source.Now(ctx, r.Source.Control)
	if replayed := cdc.LSN(now.Position); err == nil && replayed < r.latest() {
		return r.standbyBehind(replayed).WithHint("run again when the standby has caught up; if its primary was restored, run %s", term.Resync)
	}
	return err
}

// Leftovers says what a pipeline that does without a slot still has at the source.
type Leftovers struct{ Slot, Publications bool }

// FindLeftovers fails if the role could not remove them. A slot that nobody reads would fill the source's disk.
func (r *Replication) FindLeftovers(ctx context.Context) (found Leftovers, err error) {
	var owned, replicates bool
	name := SlotName(r.State)
	err = r.Source.Control.QueryRow(ctx, `
		SELECT EXISTS (SELECT FROM pg_replication_slots WHERE slot_name = $1), count(*) > 0, coalesce(bool_and(pg_has_role(pubowner, 'USAGE')), true),
			EXISTS (SELECT FROM pg_roles WHERE rolname = current_user AND (rolsuper OR rolreplication) OR rolname = 'rds_replication' AND pg_has_role(oid, 'USAGE'))
		FROM pg_publication WHERE pubname = ANY($2::name[])`, name, OwnPublications(r.State)).Scan(&found.Slot, &found.Publications, &owned, &replicates)
	switch {
	case err != nil:
		return found, pg.Explain(err, "look for the pipeline's slot")
	case found.Publications && r.Source.Server.Standby:
		return found, fault.New(fault.Act, fault.SourceStandby, "slot %s and its publications cannot be dropped from a standby", name).
			WithHint("run once with %s against the primary", term.NoSlot)
	case !owned, found.Slot && !replicates:
		return found, fault.New(fault.Act, fault.MissingRight, "role %s may not drop slot %s and its publications", pg.Show(r.Source.Server.Role), name).
			WithHint("run once with %s as the role that the pipeline has synced with", term.NoSlot)
	}
	return found, nil
}

// Leave drops the slot and the publications of a pipeline that does without. Until the lake has committed to that, it only
// makes sure that it could, so that a run which fails leaves the pipeline as it was.
func (r *Replication) Leave(ctx context.Context, j *journal.Journal) error {
	if r.left {
		return nil
	}
	found, err := r.FindLeftovers(ctx)
	if err != nil {
		return err
	}
	if head := r.State.Head; !head.NoSlot {
		if !found.Slot && head.Position != 0 {
			j.Warn("this server has no slot %s; if a standby or a former primary has, remove it there with %s",
				SlotName(r.State), term.Destroy.With(term.Slot.String()))
		}
		return nil
	}
	if found != (Leftovers{}) {
		if err := clearSource(ctx, r.Source.Control, r.State); err != nil {
			return err
		}
	}
	if found.Slot {
		j.Warn("slot %s has been dropped with the versions of rows that it held, since the pipeline now does without", SlotName(r.State))
	}
	r.left = true
	return nil
}
