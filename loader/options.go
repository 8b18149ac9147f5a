package loader

import (
	"cmp"
	"fmt"
	"time"

	"github.com/lakeferry/lakeferry/internal/term"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/apply"
	"github.com/lakeferry/lakeferry/loader/internal/copier"
	"github.com/lakeferry/lakeferry/loader/internal/extract"
	"github.com/lakeferry/lakeferry/loader/internal/journal"
	"github.com/lakeferry/lakeferry/loader/internal/planner"
	"github.com/lakeferry/lakeferry/loader/internal/run"
	"github.com/lakeferry/lakeferry/loader/internal/session"
	"github.com/lakeferry/lakeferry/loader/internal/state"
	"github.com/lakeferry/lakeferry/loader/internal/upkeep"
)

// limits holds the sizes and times that no setting names.
type limits struct {
	// These limit a batch of changes in memory, and a range of a copy.
	batchBytes, rangeBytes int64
	// windows is the number of parts of a backlog that are decoded one after the other.
	windows int64
	// lakeBytes is all the memory that DuckDB gets.
	lakeBytes int64
	// idleFor and heartbeat are those of run.FollowOptions.
	idleFor, heartbeat time.Duration
	// commitEvery is the most time between two commits of a catch-up.
	commitEvery time.Duration
	// DuckLake reads its catalog several times for each table that a commit changes, so a commit's time grows with the
	// square of their number. A partition costs only a file and a fingerprint.
	maxTables, maxPartitions int
}

// windowBytes limits the log that is decoded at once, and with it the source's temporary files.
func (l limits) windowBytes(backlog int64) int64 {
	if l.windows > 0 {
		return backlog/l.windows + 1
	}
	return 2 << 30
}

// runOptions checks the configuration, and hands each setting to the part of a run that it is for. j gets the lake's
// warnings, and may be nil.
func (c Config) runOptions(j *journal.Journal) (run.Options, error) {
	fixedMemory := c.Memory != 0
	if err := c.complete(); err != nil {
		return run.Options{}, err
	}
	options := run.Options{
		Pipeline: c.Name, Command: "sync", MaxDuration: c.MaxDuration, RetryFor: c.RetryFor, FixedMemory: fixedMemory,
		Session: session.Options{
			Source: c.Source, SourceAuth: c.SourceAuth, LockTimeout: c.LockTimeout, StallTimeout: c.StallTimeout, MaxRate: c.MaxRate,
			Publication: c.Publication, NoSlot: c.NoSlot, Lake: c.lakeOptions(j),
		},
		OnGap: planner.GapPolicy{
			ReplaceSlot: c.OnLostSlot == LostSlotResync,
			Remedy:      fmt.Sprintf("run %s to copy every table again; %s does so unattended", term.Resync, term.OnLostSlot.Is("resync")),
		},
		Planner: planner.Options{
			Selection: state.Selection{
				Tables: c.Tables, Refresh: c.Refresh, Append: c.Append, TargetSchemas: c.TargetSchemas,
				History: c.History, SyncedAt: c.SyncedAt, Iceberg: c.Iceberg, Rules: rulesOf(c.TableSettings),
				NewTables: state.NewTablePolicy(c.NewTables),
			},
			MaskKey: c.MaskKey, StopAtDDL: c.OnSchemaChange == SchemaChangeStop, KeepGoing: c.KeepGoing,
			MaxTables: cmp.Or(c.limits.maxTables, 20_000), MaxPartitions: cmp.Or(c.limits.maxPartitions, 50_000),
		},
		Copy: copier.Options{
			Workers: c.Workers, RangeBytes: cmp.Or(c.limits.rangeBytes, c.rangeBytes()), SnapshotFor: c.SnapshotFor,
			MaxRate: c.MaxRate, LockTimeout: c.LockTimeout,
		},
		Apply: apply.Options{
			Unfit: extract.Policy(c.Unfit), NoCompact: c.NoCompact,
			// Two batches can be in memory at once, also during a commit.
			BatchBytes: cmp.Or(c.limits.batchBytes, c.lakeBytes()/6),
			Pace: apply.Pace{
				Decoders: c.Decoders, WindowBytes: c.limits.windowBytes, FirstBytes: c.firstWindowBytes(),
				CommitEvery: cmp.Or(c.limits.commitEvery, 5*time.Minute),
			},
		},
		Upkeep: upkeep.Options{NoCompact: c.NoCompact, Follow: c.Follow}, IcebergCatalog: c.IcebergCatalog,
	}
	if c.Copier != nil {
		options.Copy.Delegate = c.Copier.Copy
		options.Session.Lake.Shared = true
	}
	if c.Follow {
		options.Command = "follow"
		options.Session.Role = session.Host
		options.Follow = &run.FollowOptions{
			Interval: c.Interval, RefreshInterval: c.RefreshInterval, IcebergInterval: c.IcebergInterval,
			IdleFor: cmp.Or(c.limits.idleFor, min(max(10*c.Interval, 10*time.Second), time.Minute)),
			// It is noticed up to an interval late, and its commit must still land within the minute.
			Heartbeat: cmp.Or(c.limits.heartbeat, max(50*time.Second-c.Interval, 0)),
		}
	}
	if c.Observe != nil {
		options.Observe = func(result run.Result) { c.Observe(newReport(result)) }
	}
	return options, nil
}

// programBytes is what the process takes whatever its work: its code, that of DuckDB's extensions, and Go's heap.
const programBytes = 192 << 20

// lakeBytes is DuckDB's share of the memory: two fifths. The process may take a quarter more than the budget, and a small
// one must also leave room in that for the program, and for as many deleted rows as DuckLake then holds beside DuckDB.
func (c Config) lakeBytes() int64 {
	return min(c.Memory*2/5, (c.Memory+c.Memory/4-programBytes)/2)
}

// lakeOptions says how to open the lake for writing. For what it cannot do with its share, DuckDB gets four fifths of the
// memory. j may be nil.
func (c Config) lakeOptions(j *journal.Journal) lake.Options {
	options := lake.Options{
		Location: c.Lake, Data: c.Data, MetadataSchema: c.MetadataSchema, CatalogAuth: c.CatalogAuth, S3: c.S3, ExtensionDir: c.ExtensionDir,
		Memory: c.lakeBytes(), Reserve: c.Memory*4/5 - c.lakeBytes(),
		StallTimeout: c.StallTimeout, Logger: c.Logger, Work: "pipeline " + c.Name,
	}
	if c.limits.lakeBytes > 0 {
		options.Memory = c.limits.lakeBytes
		options.Reserve = 0
	}
	if j != nil {
		options.Warn = func(warning string) { j.Warn("%s", warning) }
	}
	return options
}

// rangeBytes lets a copy that is slowed down finish several ranges per lane before its time is up.
func (c Config) rangeBytes() int64 {
	most := min(c.Memory/4, 1<<30)
	if c.MaxRate <= 0 {
		return most
	}
	span := c.SnapshotFor
	if c.MaxDuration > 0 {
		span = min(span, c.MaxDuration/2)
	}
	return int64(min(float64(most), max(float64(c.MaxRate)*span.Seconds()/float64(c.Workers)/4, 64<<10)))
}

// firstWindowBytes is small enough for a run with a deadline to learn its pace, even if that is slowed down.
func (c Config) firstWindowBytes() int64 {
	const most = 4 << 20
	if c.MaxRate <= 0 {
		return most
	}
	return int64(min(most, max(float64(c.MaxRate)*c.MaxDuration.Seconds()/8, apply.LeastWindowBytes)))
}

func (c Config) newIceberg(j *journal.Journal) *upkeep.Iceberg {
	return &upkeep.Iceberg{Catalog: c.IcebergCatalog, Journal: j}
}

func (c Config) newJournal() *journal.Journal {
	if c.Progress == nil {
		return journal.New(c.Logger, nil)
	}
	return journal.New(c.Logger, func(p journal.Progress) {
		c.Progress(Progress{Task: Task(p.Kind), Table: p.Table, Done: p.Done, Total: p.Total, Rows: p.Rows, Finished: p.Finished})
	})
}
