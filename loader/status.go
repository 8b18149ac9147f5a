package loader

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/lakeferry/lakeferry/cdc"
	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/admin"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// StatusConfig describes one call of Status.
type StatusConfig struct {
	// Config names the pipeline, and says how to reach both sides.
	Config
	// MaxLag, if not 0, makes it an error that any mirrored table may be further behind the source.
	MaxLag time.Duration
}

// Status describes a pipeline. It changes nothing and waits for no lock, so it can be called during a run.
//
// The error, if any, is an *Error, and the report then holds what could be learnt. Its Code is "slot_lost" if no sync
// can go on, and with MaxLag "lag_exceeded" or "table_behind".
func Status(ctx context.Context, cfg StatusConfig) (StatusReport, error) {
	s := &status{run: newRun(cfg.Config), maxLag: cfg.MaxLag, found: StatusReport{Status: "ok", Tables: []TableStatus{}}}
	failure := s.endPeek(ctx, s.gather(ctx))
	s.found.Warnings = s.journal.warnings
	if failure != nil {
		s.found.Status, s.found.Error = "failed", failure
		return s.found, failure
	}
	return s.found, nil
}

// status is one call of Status.
type status struct {
	*run
	maxLag time.Duration
	found  StatusReport
}

func (s *status) gather(ctx context.Context) error {
	if err := s.cfg.complete(); err != nil {
		return err
	}
	if s.maxLag < 0 {
		return fault.New(fault.Usage, fault.ConfigInvalid, "--max-lag cannot be %s", s.maxLag).WithHint("use a duration such as 30m")
	}
	// The lock is looked at also if the lake cannot be opened, since its holder may be the reason.
	err := s.peekLake(ctx)
	if !fault.Transient(err) {
		err = cmp.Or(err, s.readLock(ctx))
	}
	if err != nil {
		return err
	}
	if s.state.Head.ID == "" {
		return s.missingPipeline()
	}
	// The slot moves only after a commit. So it is read first, or a run in between would make it seem ahead.
	seen, sourceErr := s.readSource(ctx)
	if err := s.readLake(ctx); err != nil || sourceErr != nil {
		return cmp.Or(err, sourceErr)
	}
	s.measure(seen)
	return cmp.Or(s.judgeSlot(seen), s.judgeLag())
}

func (s *status) readLock(ctx context.Context) error {
	lock, err := lake.LookAtLock(ctx, s.cfg.lakeOptions())
	if lock == nil {
		return err
	}
	s.found.Lock = lock
	s.found.Waiting = slices.ContainsFunc(lock.Waiting, func(u lake.LockUser) bool { return u.Does(pipelineWork(s.cfg.Name)) })
	if lock.Stalled {
		s.journal.warn("%s holds the lake's lock and shows no progress, so nothing can be committed: resume or end it", lock.Holder)
	}
	return nil
}

// sighting is the source's side of a pipeline at one moment.
type sighting struct {
	admin.Footprint
	running bool
	now     time.Time
	end     uint64
}

func (s *status) readSource(ctx context.Context) (seen sighting, err error) {
	if err := s.peekSource(ctx); err != nil {
		return seen, err
	}
	if seen.Footprint, err = s.footprint(ctx); err != nil {
		return seen, err
	}
	holder, err := admin.LockHolder(ctx, s.control, advisoryKey(s.state.Head.ID))
	if err != nil {
		return seen, err
	}
	seen.running = holder != 0
	seen.now, seen.end, err = admin.Now(ctx, s.control)
	return seen, err
}

func (s *status) readLake(ctx context.Context) error {
	if err := s.state.Read(ctx, s.lake); err != nil {
		return err
	}
	catalog, err := s.lake.Catalog(ctx)
	if err != nil {
		return err
	}
	usages, err := s.lake.Usages(ctx, state.PositionPrefix(s.cfg.Name))
	if err != nil {
		return err
	}
	f := &s.found
	f.Name, f.LSN, f.AsOf = s.cfg.Name, s.state.Head.Position.String(), s.state.Head.AsOf.UTC()
	f.Lake = LakeReport{Attach: s.lake.Attach(), Snapshot: s.state.Snapshot()}
	for _, record := range s.state.Records {
		t := TableStatus{
			SourceSchema: record.Source.Schema, SourceTable: record.Source.Name, LakeSchema: record.LakeSchema, LakeTable: record.LakeTable,
			Mode: string(record.Mode),
		}
		owned := record.Owns(catalog)
		switch {
		case record.Retired && !owned:
			continue
		case record.Retired:
			t.Mode = "retired"
		case record.Partial != nil:
			t.Behind = unfinishedCopy
		case record.Behind != "":
			t.Behind = "it was set aside for " + string(record.Behind)
		case !owned && !s.committedSince(ctx):
			t.Behind = "its lake table is missing"
		}
		if u := usages[record.Name()]; owned {
			t.Rows, t.Files, t.Bytes, t.ChangedAt = u.Rows, u.Files, u.Bytes, u.Changed.UTC()
		}
		for i := 0; record.Vortex != nil && owned && i < len(record.Vortex.Files); i++ {
			file := record.Vortex.Files[i]
			t.Rows, t.Files, t.Bytes = t.Rows+file.Rows, t.Files+1, t.Bytes+file.Bytes
		}
		f.Tables = append(f.Tables, t)
	}
	slices.SortFunc(f.Tables, func(a, b TableStatus) int {
		return cmp.Or(cmp.Compare(a.SourceSchema, b.SourceSchema), cmp.Compare(a.SourceTable, b.SourceTable), cmp.Compare(a.LakeTable, b.LakeTable))
	})
	last, err := s.state.LastRun(ctx, s.lake, catalog)
	if last != nil {
		f.LastRun = &RunRecord{StartedAt: last.Started, FinishedAt: last.Finished, Command: last.Command, Status: last.Status, ErrorCode: string(last.ErrorCode)}
	}
	return err
}

// committedSince reports whether a run has committed since the state was read, and so may have replaced a table.
func (s *status) committedSince(ctx context.Context) bool {
	now := state.New(s.cfg.Name)
	return now.Read(ctx, s.lake) == nil && now.Snapshot() != s.state.Snapshot()
}

func (s *status) measure(seen sighting) {
	f, position := &s.found, s.state.Head.Position
	f.Running, f.Slot = seen.running, new(newSlotReport(seen.Footprint, seen.running))
	if position != 0 {
		f.LagBytes = new(max(int64(seen.end)-int64(position), 0))
	}
	if f.AsOf.IsZero() {
		return
	}
	// A run that follows an idle source seldom commits. Its replies carry the time up to which nothing is waiting.
	if slot := seen.Slot; seen.running && slot != nil && slot.Reported != nil && slot.Reported.After(f.AsOf) {
		f.AsOf = slot.Reported.UTC()
	}
	if seen.Slot != nil && seen.Slot.Hidden {
		s.journal.warn("the lag may be overstated: to see how far a following run is, connect as its role or as a member of pg_monitor")
	}
	f.LagSeconds = new(max(seen.now.Sub(f.AsOf).Seconds(), 0))
}

func (s *status) judgeSlot(seen sighting) error {
	slot, position := seen.Slot, s.state.Head.Position
	var why string
	switch {
	case position == 0:
		return nil
	case slot == nil:
		why = "is missing"
	case slot.WALStatus == "lost":
		why = "was invalidated: Postgres removed WAL that the lake still needs"
	case cdc.LSN(slot.Confirmed) > position:
		why = fmt.Sprintf("is at %s, ahead of the lake at %s", cdc.LSN(slot.Confirmed), position)
	case s.state.Head.Publication == "" && len(seen.Publications) < len(s.publicationNames()):
		why = "has lost a publication"
	case slot.Room != nil && *slot.Room < slot.Retained/4:
		s.journal.warn("slot %s may be invalidated after %s more WAL: sync now, or raise max_slot_wal_keep_size",
			seen.Name, humanize.IBytes(uint64(max(*slot.Room, 0))))
	}
	if why == "" {
		return nil
	}
	if seen.running { // it may be the resync that mends this
		s.journal.warn("slot %s %s", seen.Name, why)
		return nil
	}
	return fault.New(fault.Act, fault.SlotLost, "changes since the last run are lost: slot %s %s", seen.Name, why).
		WithHint("run `lakeferry resync` to copy every table again")
}

func (s *status) judgeLag() error {
	if s.maxLag == 0 {
		return nil
	}
	f, hint := s.found, "run `lakeferry sync`, and see why the scheduled one did not or failed"
	if f.Running {
		hint = "a run is at work: see its log"
	}
	if f.LagSeconds == nil {
		return fault.New(fault.Retry, fault.LagExceeded, "pipeline %s has not caught up with the source yet", f.Name).WithHint("%s", hint)
	}
	if lag := time.Duration(*f.LagSeconds * float64(time.Second)); lag > s.maxLag {
		return fault.New(fault.Retry, fault.LagExceeded, "the lake is %s behind the source, more than %s", lag.Round(time.Millisecond), s.maxLag).WithHint("%s", hint)
	}
	const remedy = "see the last run's log or `lakeferry check` for the remedy; the next sync then copies the table"
	for _, t := range f.Tables {
		if t.Behind != "" && t.Behind != unfinishedCopy { // that shows in the lag
			return fault.New(fault.Act, fault.TableBehind, "%s is not up to date: %s", pg.Show(t.SourceSchema, t.SourceTable), t.Behind).
				WithHint(remedy)
		}
	}
	if f.LastRun != nil && f.LastRun.ErrorCode == "tables_set_aside" && !f.Running {
		return fault.New(fault.Act, fault.TableBehind, "the last run has set aside a table that is not in the lake yet").WithHint(remedy)
	}
	return nil
}
