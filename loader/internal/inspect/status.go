package inspect

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/lake"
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
	Lake    *LakeStatus
	Source  *SourceStatus
}

// LakeStatus is the lake's side of a pipeline.
type LakeStatus struct {
	State   *state.State
	Attach  string
	Tables  []TableStatus
	LastRun *state.PastRun
}

// TableStatus describes one of its tables.
type TableStatus struct {
	state.Record
	lake.Usage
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
	if status.Lake, err = readLake(ctx, l, s); err != nil || sourceErr != nil {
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
		if seen.Footprint.Footprint, err = footprintOf(ctx, conn, s); err != nil {
			return err
		}
		if seen.Locked, err = isLocked(ctx, conn, s.Head.ID); err != nil {
			return err
		}
		seen.now, seen.End, err = admin.Now(ctx, conn)
		return err
	})
}

func readLake(ctx context.Context, l *lake.Lake, s *state.State) (*LakeStatus, error) {
	if err := s.Read(ctx, l); err != nil {
		return nil, err
	}
	catalog, err := l.Catalog(ctx)
	if err != nil {
		return nil, err
	}
	usages, err := l.Usages(ctx, state.PositionPrefix(s.Pipeline()))
	if err != nil {
		return nil, err
	}
	found := &LakeStatus{State: s, Attach: l.Attach()}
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
			t.Behind = "it was set aside for " + string(record.AsideFor)
		case !owned && !committedSince(ctx, l, s):
			t.Behind = "its lake table is missing"
		}
		if owned {
			t.Usage = usageOf(record, usages[record.Name()])
		}
		found.Tables = append(found.Tables, t)
	}
	slices.SortFunc(found.Tables, func(a, b TableStatus) int {
		return cmp.Or(cmp.Compare(a.Source.Schema, b.Source.Schema), cmp.Compare(a.Source.Name, b.Source.Name), cmp.Compare(a.LakeTable, b.LakeTable))
	})
	found.LastRun, err = s.LastRun(ctx, l, catalog)
	return found, err
}

// usageOf adds a record's Vortex files, which the catalog does not know.
func usageOf(record state.Record, usage lake.Usage) lake.Usage {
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
