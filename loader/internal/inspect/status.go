package inspect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/jackc/pgx/v5"

	"github.com/lakeferry/lakeferry/cdc"
	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/internal/term"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/lake/query"
	"github.com/lakeferry/lakeferry/loader/internal/admin"
	"github.com/lakeferry/lakeferry/loader/internal/journal"
	"github.com/lakeferry/lakeferry/loader/internal/run"
	"github.com/lakeferry/lakeferry/loader/internal/session"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// Status is what can be seen of a pipeline from outside its runs. A part that could not be read is nil.
type Status struct {
	// Lock is nil while no process holds the catalog lock. Waiting is set while a run of the pipeline waits for it.
	Lock    *lake.LockStatus
	Waiting bool
	Source  *SourceStatus

	// State and the fields after it are the lake's side.
	State   *state.State
	Attach  string
	Tables  []TableStatus
	LastRun *state.PastRun
}

// TableStatus describes one lake table of a pipeline.
type TableStatus struct {
	state.Record
	query.Usage
	// Behind says why the table is not at the lake's position, if it is not.
	Behind string
}

// SourceStatus is the source's side of a pipeline at one moment.
type SourceStatus struct {
	Footprint
	// AsOf is the latest time at which the lake is known to have lacked no change. Lag counts from then, unless it is zero.
	AsOf time.Time
	Lag  time.Duration

	now time.Time
	// moved is set if the source is another cluster than the pipeline knows.
	moved *session.Gap
	// End is the end of the cluster's log.
	End uint64
}

// ReadStatus changes nothing and waits for no lock. It fails if no sync can go on, or if maxLag is not 0 and a table may
// be further behind than that. The status then holds what could be read.
func ReadStatus(ctx context.Context, options run.Options, maxLag time.Duration, j *journal.Journal) (status Status, err error) {
	lakeOptions := options.Session.Lake
	lakeOptions.ReadOnly = true
	lakeOptions.Shared = false
	s := state.New(options.Pipeline)
	l, err := lake.Open(ctx, lakeOptions)
	if err == nil {
		defer func() { err = errors.Join(err, l.Close()) }()
		err = s.Read(ctx, l)
	}
	// The lock is looked at also if the lake cannot be opened, since its holder may be the reason.
	if !fault.Transient(err) {
		err = cmp.Or(err, status.readLock(ctx, lakeOptions, j))
	}
	if err != nil {
		return status, err
	}
	if !s.Exists() {
		return status, missingPipeline(s)
	}
	// The slot moves only after a commit. So it is read first, or a run in between would make it seem ahead.
	seen, sourceErr := readSource(ctx, options.Session, s)
	if err := status.readLake(ctx, l, s); err != nil || sourceErr != nil {
		return status, cmp.Or(err, sourceErr)
	}
	status.Source = seen
	seen.measureLag(s.Head.AsOf, j)
	return status, cmp.Or(seen.checkSlot(s, j), status.checkLag(maxLag))
}

func (status *Status) readLock(ctx context.Context, options lake.Options, j *journal.Journal) error {
	lock, err := lake.LookAtLock(ctx, options)
	if lock == nil {
		return err
	}
	status.Lock = lock
	status.Waiting = slices.ContainsFunc(lock.Waiting, func(u lake.LockUser) bool { return u.Does(options.Work) })
	if lock.Stalled {
		j.Warn("%s holds the lake's lock and shows no progress, so nothing can be committed: resume or end it", lock.Holder)
	}
	return nil
}

func readSource(ctx context.Context, options session.Options, s *state.State) (*SourceStatus, error) {
	seen := &SourceStatus{}
	return seen, withSource(ctx, options, func(_ *source.Source, conn *pgx.Conn) (err error) {
		if seen.Footprint.Footprint, seen.moved, err = footprintOf(ctx, conn, s); err != nil {
			return err
		}
		if seen.Locked, err = isLocked(ctx, conn, s.Head.ID); err != nil {
			return err
		}
		seen.now, seen.End, err = admin.Now(ctx, conn)
		return err
	})
}

func (status *Status) readLake(ctx context.Context, l *lake.Lake, s *state.State) error {
	if err := s.Read(ctx, l); err != nil {
		return err
	}
	catalog, err := l.Catalog(ctx)
	if err != nil {
		return err
	}
	usages, err := query.Usages(ctx, l, state.PositionPrefix(s.Pipeline()))
	if err != nil {
		return err
	}
	status.State = s
	status.Attach = l.Attach()
	for _, record := range s.Records {
		t := TableStatus{Record: record}
		owned := record.Owns(catalog)
		switch {
		case record.Retired && !owned:
			continue
		case record.Retired:
		case record.Partial != nil:
			t.Behind = journal.UnfinishedCopy
		case record.AsideFor != "":
			t.Behind = setAsideFor(record.AsideFor)
		case record.WaitsFor != "":
			t.Behind = "a new partition has had to wait, for " + string(record.WaitsFor)
		case !owned && !committedSince(ctx, l, s):
			t.Behind = "its lake table is missing"
		}
		if owned {
			t.Usage = usageOf(record, usages[record.Name()])
		}
		status.Tables = append(status.Tables, t)
	}
	status.addAbsent(s.Head.Absent)
	slices.SortFunc(status.Tables, func(a, b TableStatus) int {
		return cmp.Or(cmp.Compare(a.Source.Schema, b.Source.Schema), cmp.Compare(a.Source.Name, b.Source.Name), cmp.Compare(a.LakeTable, b.LakeTable))
	})
	status.LastRun, err = s.LastRun(ctx, l, catalog)
	return err
}

func setAsideFor(code fault.Code) string { return "it was set aside for " + string(code) }

// addAbsent lists the tables that are not in the lake yet, unless one of the same name is behind for them already.
func (status *Status) addAbsent(absent []state.Absent) {
	for _, t := range absent {
		listed := slices.ContainsFunc(status.Tables, func(other TableStatus) bool {
			return other.Behind != "" && other.Source.Schema == t.Schema && other.Source.Name == t.Table
		})
		if !listed {
			record := state.Record{Source: source.Table{Relation: source.Relation{Schema: t.Schema, Name: t.Table}}, Mode: t.Mode}
			status.Tables = append(status.Tables, TableStatus{Record: record, Behind: setAsideFor(t.AsideFor)})
		}
	}
}

// usageOf adds a record's Vortex files, which the catalog does not know.
func usageOf(record state.Record, usage query.Usage) query.Usage {
	if record.Vortex != nil {
		for _, file := range record.Vortex.Files {
			usage.Rows += file.Rows
			usage.Bytes += file.Bytes
			usage.Files++
		}
	}
	return usage
}

// committedSince reports whether a run has committed since the state was read, and so may have replaced a table.
func committedSince(ctx context.Context, l *lake.Lake, s *state.State) bool {
	now := state.New(s.Pipeline())
	return now.Read(ctx, l) == nil && now.Snapshot() != s.Snapshot()
}

// measureLag takes the time that the pipeline's head has.
func (seen *SourceStatus) measureLag(asOf time.Time, j *journal.Journal) {
	seen.AsOf = asOf
	if asOf.IsZero() {
		return
	}
	// A run that follows an idle source seldom commits. Its replies carry the time up to which nothing is waiting.
	slot := seen.Slot
	if seen.Locked && slot != nil && slot.Reported != nil && slot.Reported.After(asOf) {
		seen.AsOf = *slot.Reported
	}
	if slot != nil && slot.Hidden {
		j.Warn("the lag may be overstated: to see how far a following run is, connect as its role or as a member of pg_monitor")
	}
	seen.Lag = max(seen.now.Sub(seen.AsOf), 0)
}

// checkSlot fails if no sync can go on. A role without the right to replicate can see all that it goes by.
func (seen *SourceStatus) checkSlot(s *state.State, j *journal.Journal) error {
	if s.Head.NoSlot && seen.Slot != nil && !seen.Locked {
		j.Warn("a run that was killed has left slot %s, which holds WAL until the next run", seen.Name)
	}
	if s.Head.Position == 0 || s.Head.NoSlot {
		return nil
	}
	slot := seen.Slot
	var status cdc.SlotStatus
	if slot != nil {
		status = cdc.SlotStatus{Exists: true, Invalidated: slot.WALStatus == "lost", Reason: slot.Invalidation, Confirmed: cdc.LSN(slot.Confirmed)}
	}
	gap := cmp.Or(seen.moved, session.SlotGap(s, status))
	if gap == nil && s.Head.Publication == "" && len(seen.Publications) < len(session.OwnPublications(s)) {
		gap = &session.Gap{Why: "slot " + seen.Name + " has lost a publication"}
	}
	switch {
	case gap != nil && seen.Locked: // the run may be the resync that mends this
		j.Warn("%s", gap.Why)
	case seen.moved != nil:
		return gap.SourceDiffers().WithHint(resyncIfReplaced, term.Resync)
	case gap != nil:
		return gap.Fault().WithHint("run %s to copy every table again", term.Resync)
	case slot.Room != nil && *slot.Room < slot.Retained/4:
		j.Warn("slot %s may be invalidated after %s more WAL: sync now, or raise max_slot_wal_keep_size",
			seen.Name, humanize.IBytes(uint64(max(*slot.Room, 0))))
	}
	return nil
}

func (status Status) checkLag(maxLag time.Duration) error {
	if maxLag == 0 {
		return nil
	}
	seen := status.Source
	hint := fmt.Sprintf("run %s, and see why the scheduled one did not or failed", term.Sync)
	if seen.Locked {
		hint = "a run is at work: see its log"
	}
	if seen.AsOf.IsZero() {
		return fault.New(fault.Retry, fault.LagExceeded, "pipeline %s has not caught up with the source yet", status.State.Pipeline()).
			WithHint("%s", hint)
	}
	if seen.Lag > maxLag {
		return fault.New(fault.Retry, fault.LagExceeded, "the lake is %s behind the source, more than %s", seen.Lag.Round(time.Millisecond), maxLag).
			WithHint("%s", hint)
	}
	const remedy = "see the last run's log or %s for the remedy; the next sync then copies the table"
	for _, t := range status.Tables {
		if t.Behind != "" && t.Partial == nil { // an unfinished copy shows in the lag
			return fault.New(fault.Act, fault.TableBehind, "%s is not up to date: %s", t.Source, t.Behind).WithHint(remedy, term.Check)
		}
	}
	return nil
}
