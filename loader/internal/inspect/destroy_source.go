package inspect

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/lakeferry/lakeferry/cdc"
	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/internal/term"
	"github.com/lakeferry/lakeferry/loader/internal/admin"
	"github.com/lakeferry/lakeferry/loader/internal/session"
)

// DestroySlot is for a pipeline whose lake is gone. It opens none.
func (d Destroyer) DestroySlot(ctx context.Context, slot string) (done Removal, err error) {
	err = withSource(ctx, d.Options, func(_ *source.Source, conn *pgx.Conn) error {
		found, err := lockBySlot(ctx, conn, slot)
		if err != nil {
			return err
		}
		if err := d.Confirm(removalOf(found)); err != nil {
			return err
		}
		done, err = d.clearSource(ctx, conn, found)
		return err
	})
	return done, err
}

// lockBySlot locks the pipeline that a slot belongs to, and returns what that keeps at the source.
func lockBySlot(ctx context.Context, conn *pgx.Conn, slot string) (found admin.Footprint, err error) {
	is, err := admin.Identify(ctx, conn)
	if err != nil {
		return found, err
	}
	all, err := admin.Footprints(ctx, conn)
	if err != nil {
		return found, err
	}
	found = admin.Find(all, slot, is.Database)
	if found.Empty() {
		if at := slices.IndexFunc(all, func(f admin.Footprint) bool { return f.Name == slot }); at >= 0 {
			return found, fault.New(fault.Usage, fault.SlotUnknown, "slot %s belongs to database %s", all[at].Name, pg.Show(all[at].Database)).
				WithHint("name that database in SOURCE")
		}
		// The value is not repeated: if it was forgotten on a command line, it is the source's URL.
		return found, fault.New(fault.Usage, fault.SlotUnknown, "%s names no slot or publication that lakeferry has made at this source", term.Slot).
			WithHint("%s shows them", term.ListSlots)
	}
	if err := source.Lock(ctx, conn, session.LockKey(found.ID), found.Pipeline); err != nil {
		return found, err
	}
	// The run that held the lock may have made more.
	all, err = admin.Footprints(ctx, conn)
	return admin.Find(all, slot, is.Database), err
}

func removalOf(found admin.Footprint) Removal {
	removal := Removal{Publications: found.Publications}
	if found.Slot != nil {
		removal.Slots = []string{found.Name}
	}
	return removal
}

// clearSource drops the slot before the publications, which its reader would need.
func (d Destroyer) clearSource(ctx context.Context, conn *pgx.Conn, found admin.Footprint) (done Removal, err error) {
	if found.Slot != nil {
		switch err := (cdc.Slot{Conn: conn, Name: found.Name}).Drop(ctx); {
		case pg.Code(err) == pg.InUse:
			return done, fault.New(fault.Busy, fault.PipelineBusy, "%w", err).WithHint("end the program that reads the slot, and run again")
		case pg.Code(err) == pg.InsufficientPrivilege:
			return done, fault.New(fault.Act, fault.MissingRight, "%w", err).WithHint("connect as the role that the pipeline syncs with")
		case err != nil:
			return done, err
		}
		done.Slots = []string{found.Name}
	}
	const readOnly = "25006"
	for _, name := range found.Publications {
		switch err := (cdc.Publication{Name: name}).Drop(ctx, conn); {
		case pg.Code(err) == readOnly:
			d.Journal.Warn("the source is a standby; on the primary, run: DROP PUBLICATION %s", name)
		case pg.Code(err) == pg.InsufficientPrivilege:
			return done, fault.New(fault.Act, fault.MissingRight, "%w", err).WithHint("connect as the role that the pipeline syncs with, which owns it")
		case err != nil:
			return done, err
		default:
			done.Publications = append(done.Publications, name)
		}
	}
	return done, nil
}
