package loader

import (
	"context"
	"slices"

	"github.com/lakeferry/lakeferry/cdc"
	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/loader/internal/admin"
)

// ListSlots finds the slots of all pipelines in the source's cluster, and the publications that they keep in its
// database. It opens no lake. The error, if any, is an *Error.
func ListSlots(ctx context.Context, cfg Config) ([]SlotReport, error) {
	r := newRun(cfg)
	slots, err := r.listSlots(ctx)
	if failure := r.endPeek(ctx, err); failure != nil {
		return nil, failure
	}
	return slots, nil
}

func (r *run) listSlots(ctx context.Context) ([]SlotReport, error) {
	if err := r.cfg.complete(); err != nil {
		return nil, err
	}
	if err := r.peekSource(ctx); err != nil {
		return nil, err
	}
	all, err := admin.Footprints(ctx, r.control)
	if err != nil {
		return nil, err
	}
	slots := []SlotReport{}
	for _, f := range all {
		holder, err := admin.LockHolder(ctx, r.control, advisoryKey(f.ID))
		if err != nil {
			return nil, err
		}
		slots = append(slots, newSlotReport(f, holder != 0))
	}
	return slots, nil
}

// destroyOrphan removes what a pipeline without a lake keeps at the source.
func (d *destruction) destroyOrphan(ctx context.Context) error {
	is, err := admin.Identify(ctx, d.control)
	if err != nil {
		return err
	}
	all, err := admin.Footprints(ctx, d.control)
	if err != nil {
		return err
	}
	found := admin.Find(all, d.given.Slot, is.Database)
	if found.Empty() {
		if at := slices.IndexFunc(all, func(f admin.Footprint) bool { return f.Name == d.given.Slot }); at >= 0 {
			return fault.New(fault.Usage, fault.SlotUnknown, "slot %s belongs to database %s", all[at].Name, pg.Show(all[at].Database)).
				WithHint("name that database in SOURCE")
		}
		// The value is not repeated: if it was forgotten, it is SOURCE.
		return fault.New(fault.Usage, fault.SlotUnknown, "--slot names no slot or publication that lakeferry has made at this source").
			WithHint("`lakeferry destroy SOURCE --list` shows them")
	}
	if err := source.Lock(ctx, d.control, advisoryKey(found.ID), found.Pipeline); err != nil {
		return err
	}
	// The run that held the lock may have made more.
	if all, err = admin.Footprints(ctx, d.control); err != nil {
		return err
	}
	found = admin.Find(all, d.given.Slot, is.Database)
	if err := d.confirm(intentFor(found)); err != nil {
		return err
	}
	return d.clearSource(ctx, found)
}

// clearSource drops the slot before the publications, which its reader would need.
func (d *destruction) clearSource(ctx context.Context, found admin.Footprint) error {
	if found.Slot != nil {
		switch err := (cdc.Slot{Conn: d.control, Name: found.Name}).Drop(ctx); pg.Code(err) {
		case pg.InUse:
			return fault.New(fault.Busy, fault.PipelineBusy, "%w", err).WithHint("end the program that reads the slot, and run again")
		case pg.InsufficientPrivilege:
			return fault.New(fault.Act, fault.MissingRight, "%w", err).WithHint("connect as the role that the pipeline syncs with")
		default:
			if err != nil {
				return err
			}
		}
		d.done.Slots = append(d.done.Slots, found.Name)
	}
	const readOnly = "25006"
	for _, name := range found.Publications {
		switch err := (cdc.Publication{Name: name}).Drop(ctx, d.control); pg.Code(err) {
		case readOnly:
			d.journal.warn("the source is a standby; on the primary, run: DROP PUBLICATION %s", name)
			continue
		case pg.InsufficientPrivilege:
			return fault.New(fault.Act, fault.MissingRight, "%w", err).WithHint("connect as the role that the pipeline syncs with, which owns it")
		default:
			if err != nil {
				return err
			}
		}
		d.done.Publications = append(d.done.Publications, name)
	}
	return nil
}
