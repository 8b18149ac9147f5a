package loader

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/lakeferry/lakeferry/cdc"
	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/admin"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// DestroyConfig describes one call of Destroy.
type DestroyConfig struct {
	// Config names the pipeline, and says how to reach both sides.
	Config
	// Slot names a pipeline by its slot, as ListSlots gives it, for when its lake is gone. No lake is opened then.
	Slot string
	// DropData also drops the lake tables that the pipeline made, and its state.
	DropData bool
	// Confirm, if not nil, is shown what would be removed, unless that is nothing. If it returns an error, nothing is.
	Confirm func(DestroyReport) error
}

// DestroyReport is the result of Destroy, in the shape that `lakeferry destroy --json` prints. After a failure it
// lists what was removed before it.
type DestroyReport struct {
	// Status is "ok" or "failed".
	Status       string   `json:"status"`
	Slots        []string `json:"slots"`
	Publications []string `json:"publications"`
	// DroppedTables and KeptTables name lake tables, as schema.table.
	DroppedTables []string `json:"dropped_tables"`
	KeptTables    []string `json:"kept_tables"`
	Warnings      []string `json:"warnings"`
	Error         *Error   `json:"error,omitempty"`
}

func newDestroyReport() DestroyReport {
	return DestroyReport{Status: "ok", Slots: []string{}, Publications: []string{}, DroppedTables: []string{}, KeptTables: []string{}}
}

// Destroy removes a pipeline's slot and its own publications from the source. The lake keeps its tables, and a later
// Sync copies into them again. It fails while a run holds the pipeline. The error, if any, is an *Error, and calling
// Destroy again then does the rest.
func Destroy(ctx context.Context, cfg DestroyConfig) (DestroyReport, error) {
	d := &destruction{run: newRun(cfg.Config), given: cfg, done: newDestroyReport()}
	failure := d.endPeek(ctx, d.destroy(ctx))
	d.done.Warnings = d.journal.warnings
	if failure != nil {
		d.done.Status, d.done.Error = "failed", failure
		return d.done, failure
	}
	return d.done, nil
}

// destruction is one call of Destroy.
type destruction struct {
	*run
	given DestroyConfig
	done  DestroyReport
}

func (d *destruction) destroy(ctx context.Context) error {
	if err := d.cfg.complete(); err != nil {
		return err
	}
	if d.given.Slot != "" && d.given.DropData {
		return fault.New(fault.Usage, fault.ConfigInvalid, "--slot opens no lake, so it cannot drop data").WithHint("leave out --slot or --drop-data")
	}
	if err := d.peekSource(ctx); err != nil {
		return err
	}
	if d.given.Slot != "" {
		return d.destroyOrphan(ctx)
	}
	found, err := d.find(ctx)
	if err != nil {
		return err
	}
	catalog, err := d.lake.Catalog(ctx)
	if err != nil {
		return err
	}
	var tables []string
	for _, record := range d.state.Records {
		if record.Owns(catalog) && record.Partial == nil {
			tables = append(tables, record.LakeSchema+"."+record.LakeTable)
		}
	}
	slices.Sort(tables)
	intent := intentFor(found)
	if d.given.DropData {
		intent.DroppedTables = append(intent.DroppedTables, tables...)
	} else {
		intent.KeptTables = append(intent.KeptTables, tables...)
	}
	if !found.Empty() || d.given.DropData || d.state.Head.Position != 0 {
		if err := d.confirm(intent); err != nil {
			return err
		}
		// The source goes first. A lake that forgot its slot would leave it to fill the disk, while a lake that misses
		// its slot only stops.
		if err := d.clearSource(ctx, found); err != nil {
			return err
		}
		if err := d.clearLake(ctx); err != nil {
			return err
		}
	}
	d.done.DroppedTables, d.done.KeptTables = intent.DroppedTables, intent.KeptTables
	return nil
}

// find opens the lake, locks the pipeline and looks up what it keeps at the source.
func (d *destruction) find(ctx context.Context) (admin.Footprint, error) {
	err := d.openLake(ctx, false)
	if err == nil && d.state.Head.ID == "" {
		err = d.missingPipeline()
	}
	if failure, ok := errors.AsType[*fault.Error](err); ok && (failure.Code == fault.PipelineMissing || errors.Is(err, lake.ErrMissing)) {
		failure.Hint = "check LAKE and --name; if the lake is gone, `lakeferry destroy SOURCE --list` finds its slot"
	} else if ok && failure.Code != fault.LakeLocked {
		failure.Hint += "; to free the source without the lake, see `lakeferry destroy SOURCE --list`"
	}
	if err != nil {
		return admin.Footprint{}, err
	}
	if err := d.lock(ctx); err != nil {
		return admin.Footprint{}, err
	}
	if !d.state.Exists() { // whoever held the lock has destroyed it
		return admin.Footprint{}, d.missingPipeline()
	}
	found, err := d.footprint(ctx)
	if err != nil {
		return found, err
	}
	found.Publications = slices.DeleteFunc(found.Publications, func(name string) bool { return name == d.state.Head.Publication })
	if found.Slot == nil && d.state.Head.Position != 0 {
		d.journal.warn("this server has no slot %s; if a standby or a former primary has, remove it there with --slot", found.Name)
	}
	return found, nil
}

func intentFor(found admin.Footprint) DestroyReport {
	intent := newDestroyReport()
	intent.Publications = append(intent.Publications, found.Publications...)
	if found.Slot != nil {
		intent.Slots = []string{found.Name}
	}
	return intent
}

func (d *destruction) confirm(intent DestroyReport) error {
	if d.given.Confirm == nil {
		return nil
	}
	intent.Warnings = slices.Clone(d.journal.warnings)
	return d.given.Confirm(intent)
}

// clearLake retires every table, or drops it. A retired table is still the pipeline's, and is copied if a sync selects it.
func (d *destruction) clearLake(ctx context.Context) error {
	// It is read anew, because a person may have taken long to confirm.
	catalog, err := d.lake.Catalog(ctx)
	if err != nil {
		return err
	}
	head := d.state.Head
	if d.given.DropData {
		head = state.Head{ID: head.ID, Origin: head.Origin}
	}
	head.Position, head.Complete, head.AsOf, head.LastCommit = 0, false, time.Time{}, cdc.Commit{}
	records := map[uint32]*state.Record{}
	drops := map[lake.Name]state.Record{}
	for _, oid := range slices.Sorted(maps.Keys(d.state.Records)) {
		record := d.state.Records[oid]
		switch records[oid] = nil; {
		case !record.Owns(catalog):
		case d.given.DropData, record.Partial != nil:
			for _, name := range record.Names() {
				if entry, exists := catalog.Lookup(name); exists && entry.Named <= record.Settled() {
					drops[name] = record
				}
			}
		default:
			record.Retired, record.Behind, record.CopiedAt = true, "", 0
			records[oid] = new(record.Amended())
		}
	}
	for _, name := range []lake.Name{d.state.OriginalsTable(), d.state.RunsTable()} {
		if _, exists := catalog.Lookup(name); exists && d.given.DropData {
			drops[name] = state.Record{}
		}
	}
	err = d.state.Commit(ctx, d.lake, head, records, "destroy pipeline "+d.cfg.Name, func(tx *lake.Tx) error {
		for name, record := range drops {
			if err := drop(ctx, tx, record, name); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil || !d.given.DropData {
		return err
	}
	return d.state.Drop(ctx, d.lake)
}
