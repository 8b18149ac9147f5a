package loader

import (
	"context"
	"errors"
	"fmt"

	"github.com/lakeferry/lakeferry/cdc"
	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/loader/internal/plan"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

func (r *run) slot() cdc.Slot {
	return cdc.Slot{Conn: r.control, Name: "lakeferry_" + r.cfg.Name + "_" + r.state.Head.ID, Failover: r.server.Version >= 17 && !r.server.Standby}
}

func (r *run) origin() state.Origin {
	return state.Origin{System: r.system.ID, Timeline: r.system.Timeline, Database: r.server.Database, DatabaseOID: r.server.DatabaseOID}
}

// checkOrigin makes sure that a lake which holds rows is not given another database by mistake.
func (r *run) checkOrigin() error {
	was, is := r.state.Head.Origin, r.origin()
	if r.state.Head.Position == 0 && len(r.state.Records) == 0 || was.System == is.System && was.DatabaseOID == is.DatabaseOID {
		return nil
	}
	if r.cfg.OnLostSlot == LostSlotResync && was.Database == is.Database {
		return nil // it was restored or upgraded, and checkSlot will find no slot
	}
	return fault.New(fault.Act, fault.SourceDiffers, "pipeline %s mirrors database %s (oid %d) of cluster %s, and the source is %s (oid %d) of cluster %s",
		r.cfg.Name, pg.Show(was.Database), was.DatabaseOID, was.System, pg.Show(is.Database), is.DatabaseOID, is.System).
		WithHint("check the source; if it replaces the old one under the same name, run once with --on-lost-slot resync")
}

// checkSlot makes sure that the slot can send every change after the lake's position, and moves it there.
func (r *run) checkSlot(ctx context.Context) error {
	if r.state.Head.Position == 0 {
		return nil
	}
	status, err := r.slot().Status(ctx)
	if err == nil {
		err = r.checkContinuity(ctx, status)
	}
	if err != nil || r.resync || status.Confirmed == r.state.Head.Position {
		return err
	}
	return r.bringSlotUp(ctx, status.Confirmed)
}

// checkContinuity looks for a gap between the lake's position and what the slot can send. It changes nothing.
func (r *run) checkContinuity(ctx context.Context, status cdc.SlotStatus) error {
	head, name := r.state.Head, r.slot().Name
	// Rows that were copied ahead of the lake's position are mended only by changes that the source still has.
	latest := max(head.Position, head.Ahead)
	switch {
	case status.Shadow:
		return fault.New(fault.Retry, fault.SourceBehind, "the source is a standby that has a copy of slot %s, but has not been promoted", name).
			WithHint("connect to the primary; with several hosts in the URL, add target_session_attrs=primary")
	case !status.Exists:
		return r.lostSlot("slot " + name + " is missing")
	case status.Invalidated:
		return r.lostSlot("slot " + name + " was invalidated: Postgres removed WAL that the lake still needs (see max_slot_wal_keep_size)")
	case status.Confirmed > head.Position:
		return r.lostSlot(fmt.Sprintf("slot %s is at %s, ahead of the lake at %s: the lake may have been restored from a backup", name, status.Confirmed, head.Position))
	case !r.system.Continues(head.Origin.Timeline, latest):
		return r.lostSlot(fmt.Sprintf("the source is on timeline %d, which lacks changes that the lake has from timeline %d", r.system.Timeline, head.Origin.Timeline))
	case r.givenName() != head.Publication:
		// A slot cannot read a publication that is younger than its position.
		return r.lostSlot("the pipeline has not been reading publication " + pg.Show(r.givenName()))
	}
	for _, publication := range r.publicationNames() {
		exists, err := cdc.Publication{Name: publication}.Exists(ctx, r.control)
		if err != nil {
			return err
		}
		if !exists {
			return r.lostSlot("publication " + pg.Show(publication) + " is missing")
		}
	}
	if status.Flushed < latest && r.server.Standby {
		return fault.New(fault.Retry, fault.SourceBehind, "the standby has replayed up to %s, and the lake is at %s", status.Flushed, latest).
			WithHint("run again when the standby has caught up")
	}
	if status.Flushed < latest {
		return r.lostSlot(fmt.Sprintf("the source's log ends at %s, before the lake's position %s: the source may have been restored from a backup", status.Flushed, latest))
	}
	return nil
}

// bringSlotUp moves a slot that is behind the lake. Mostly a run has ended between its commit and this. But so does a
// source look that was restored from a copy of its files and has been written to since, so the stretch of the log must
// end with the transaction that the lake saw there.
func (r *run) bringSlotUp(ctx context.Context, from cdc.LSN) error {
	head := r.state.Head
	want := head.LastCommit
	if want.At < from {
		want = cdc.Commit{}
	}
	found, err := r.newReader(ctx).LastBefore(ctx, head.Position)
	switch {
	case errors.Is(err, cdc.ErrUnreadable):
		return r.lostSlot(err.Error())
	case err != nil:
		return err
	case found != want:
		if r.cfg.OnLostSlot == LostSlotResync {
			r.state.ForgetOIDs()
		}
		return r.lostSlot(fmt.Sprintf("the source's log from %s to %s is not the one that the lake has read: the source may have been restored from a backup", from, head.Position))
	}
	return r.slot().Advance(ctx, head.Position)
}

// checkTimeline makes sure that a position which is about to be stored lies on the timeline stored with it. Only a
// standby can move to another while its sessions last.
func (r *run) checkTimeline(ctx context.Context) error {
	if !r.server.Standby {
		return nil
	}
	now, err := r.identify(ctx)
	if err == nil && now.Timeline != r.system.Timeline {
		return pg.Lost(fmt.Errorf("it has moved to timeline %d", now.Timeline), "read the standby")
	}
	return err
}

// lostSlot follows the policy for a gap in the changes. A run never goes on over one.
func (r *run) lostSlot(why string) error {
	if r.cfg.OnLostSlot != LostSlotResync || r.resync {
		return fault.New(fault.Act, fault.SlotLost, "changes since the last run are lost: %s", why).
			WithHint("run `lakeferry resync` to copy every table again; --on-lost-slot resync does so unattended")
	}
	r.journal.warn("every table is copied again, because %s", why)
	r.resync = true
	for oid := range r.state.Records {
		r.stale[oid] = plan.Cause{Kind: plan.ChangesLost, Text: "changes since the last run are lost"}
	}
	return nil
}
