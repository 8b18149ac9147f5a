package inspect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/lakeferry/lakeferry/cdc"
	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/internal/term"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/admin"
	"github.com/lakeferry/lakeferry/loader/internal/journal"
	"github.com/lakeferry/lakeferry/loader/internal/session"
	"github.com/lakeferry/lakeferry/loader/internal/state"
	"github.com/lakeferry/lakeferry/loader/internal/upkeep"
)

// Removal lists what a Destroyer removes, and the lake tables that it leaves, as schema.table.
type Removal struct {
	Slots, Publications       []string
	DroppedTables, KeptTables []string
}

// Destroyer removes what a pipeline keeps at the source. Its methods return what they have removed, also with an error.
type Destroyer struct {
	Options session.Options
	Journal *journal.Journal
	Iceberg *upkeep.Iceberg
	// Confirm is shown what would be removed, unless that is nothing. If it returns an error, nothing is.
	Confirm func(Removal) error
}

// Destroy also retires the pipeline's lake tables, or with dropData drops them and the state.
func (d Destroyer) Destroy(ctx context.Context, pipeline string, dropData bool) (done Removal, err error) {
	err = withSource(ctx, d.Options, func(_ *source.Source, conn *pgx.Conn) (err error) {
		s := state.New(pipeline)
		l, err := lake.Open(ctx, d.Options.Lake)
		if err == nil {
			defer func() { err = errors.Join(err, l.Close()) }()
			err = session.ReadForWriting(ctx, l, s)
		}
		if err != nil || !s.Exists() {
			return withoutLake(cmp.Or[error](err, missingPipeline(s)))
		}
		done, err = d.destroy(ctx, conn, l, s, dropData)
		return err
	})
	return done, err
}

// withoutLake adds to an error of the lake how the source can be freed all the same.
func withoutLake(err error) error {
	known, ok := errors.AsType[*fault.Error](err)
	switch {
	case !ok || known.Code == fault.LakeLocked:
		return err
	case known.Code == fault.PipelineMissing || errors.Is(err, lake.ErrMissing):
		return withRemedy(err, known.Code, fmt.Sprintf("check LAKE and %s; if the lake is gone, %s finds its slot", term.Name, term.ListSlots))
	}
	return withRemedy(err, known.Code, fmt.Sprintf("%s; to free the source without the lake, see %s", known.Hint, term.ListSlots))
}

func (d Destroyer) destroy(ctx context.Context, conn *pgx.Conn, l *lake.Lake, s *state.State, dropData bool) (done Removal, err error) {
	if err := session.Lock(ctx, conn, l, s); err != nil {
		return done, err
	}
	if !s.Exists() { // whoever held the lock has destroyed it
		return done, missingPipeline(s)
	}
	found, _, err := footprintOf(ctx, conn, s)
	if err != nil {
		return done, err
	}
	found.Publications = slices.DeleteFunc(found.Publications, func(name string) bool { return name == s.Head.Publication })
	if found.Slot == nil && s.Head.Position != 0 && !s.Head.NoSlot {
		d.Journal.Warn("this server has no slot %s; if a standby or a former primary has, remove it there with %s", found.Name, term.Slot)
	}
	tables, err := ownedTables(ctx, l, s)
	if err != nil {
		return done, err
	}
	intent := removalOf(found)
	if dropData {
		intent.DroppedTables = tables
	} else {
		intent.KeptTables = tables
	}
	if found.Empty() && !dropData && s.Head.Position == 0 {
		return intent, nil
	}
	if err := d.Confirm(intent); err != nil {
		return done, err
	}
	// The source goes first. A lake that forgot its slot would leave it to fill the disk, while a lake that misses its
	// slot only stops.
	if done, err = d.clearSource(ctx, conn, found); err != nil {
		return done, err
	}
	before := *s
	if err := clearLake(ctx, l, s, dropData); err != nil {
		return done, err
	}
	d.Iceberg.Withdraw(ctx, l, &before)
	done.DroppedTables = intent.DroppedTables
	done.KeptTables = intent.KeptTables
	return done, nil
}

func ownedTables(ctx context.Context, l *lake.Lake, s *state.State) (tables []string, err error) {
	catalog, err := l.Catalog(ctx)
	for _, record := range s.Records {
		if record.Owns(catalog) && record.Partial == nil {
			tables = append(tables, record.LakeSchema+"."+record.LakeTable)
		}
	}
	slices.Sort(tables)
	return tables, err
}

// clearLake retires every table, or drops it. A retired table is still the pipeline's, and is copied if a sync selects it.
func clearLake(ctx context.Context, l *lake.Lake, s *state.State, dropData bool) error {
	// It is read anew, because a person may have taken long to confirm.
	catalog, err := l.Catalog(ctx)
	if err != nil {
		return err
	}
	head := s.Head
	head.Position = 0
	head.Complete = false
	head.AsOf = time.Time{}
	head.Reached = time.Time{}
	head.Refreshed = time.Time{}
	head.Absent = nil
	head.LastCommit = cdc.Commit{}
	records := map[uint32]*state.Record{}
	drops := map[lake.Name]state.Record{}
	for _, oid := range slices.Sorted(maps.Keys(s.Records)) {
		record := s.Records[oid]
		records[oid] = nil
		switch {
		case record.Removed && !dropData:
			delete(records, oid) // it stays as it is, for what it remembers
		case !record.Owns(catalog):
		case dropData, record.Partial != nil:
			for _, name := range record.Names() {
				if entry, exists := catalog.Lookup(name); exists && entry.Named <= record.Settled() {
					drops[name] = record
				}
			}
		default:
			record.Retired = true
			record.AsideFor = ""
			record.CopiedAt = 0
			records[oid] = new(record.Amended())
		}
	}
	if dropData {
		head = state.Head{ID: head.ID, Origin: head.Origin}
		for _, name := range []lake.Name{s.OriginalsTable(), s.RunsTable()} {
			if _, exists := catalog.Lookup(name); exists {
				drops[name] = state.Record{}
			}
		}
	}
	err = s.Commit(ctx, l, head, records, "destroy pipeline "+s.Pipeline(), func(tx *lake.Tx) error {
		for name, record := range drops {
			if err := record.Drop(ctx, tx, name); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil || !dropData {
		return err
	}
	return s.Drop(ctx, l)
}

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
		return found, fault.OfSetting(fault.SlotUnknown, term.Slot, "names no slot or publication that lakeferry has made at this source").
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
