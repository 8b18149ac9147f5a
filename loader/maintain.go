package loader

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/lake"
)

// MaintainConfig says which lake to maintain, and what may be removed.
type MaintainConfig struct {
	// Config says how to reach the lake, and gives Memory and Logger. Its source and its name are not used.
	Config
	// Keep, if not nil, expires the snapshots that have not been current for this long. That holds for the whole lake.
	Keep *time.Duration
	// Grace is how long a dead file stays for the queries that are still reading it. The default is one hour.
	Grace *time.Duration
	// Orphans also removes the files that killed runs have left.
	Orphans bool
	// DryRun changes nothing, and reports what would be done.
	DryRun bool
}

// MaintainReport is the result of Maintain, in the shape that `lakeferry maintain --json` prints.
type MaintainReport struct {
	// Status is "ok" or "failed".
	Status   string   `json:"status"`
	DryRun   bool     `json:"dry_run"`
	Seconds  float64  `json:"seconds"`
	Warnings []string `json:"warnings"`
	// Tables holds those that were compacted.
	Tables []CompactedTable `json:"tables"`
	lake.Cleaning
	Error *Error `json:"error,omitempty"`
}

// CompactedTable says what Maintain did to one table.
type CompactedTable struct {
	LakeSchema  string `json:"lake_schema"`
	LakeTable   string `json:"lake_table"`
	FilesBefore int    `json:"files_before"`
	FilesAfter  int    `json:"files_after"`
	// Rewritten counts the rows that moved to new files, and Purged the deleted rows that were left behind.
	Rewritten int64 `json:"rewritten"`
	Purged    int64 `json:"purged"`
}

// Maintain compacts the tables of all pipelines of a lake, and removes what is no longer needed. It may run beside
// them, and be killed at any instant. The error, if any, is an *Error, and the report then says what was done before it.
func Maintain(ctx context.Context, cfg MaintainConfig) (MaintainReport, error) {
	j := newJournal(cfg.Config)
	report := MaintainReport{Status: "ok", DryRun: cfg.DryRun, Tables: []CompactedTable{}}
	err := maintain(ctx, cfg, j, &report)
	report.Seconds, report.Warnings = time.Since(j.began).Seconds(), j.warnings
	if err != nil {
		report.Status, report.Error = "failed", newError(ctx, err)
		return report, report.Error
	}
	return report, nil
}

func maintain(ctx context.Context, cfg MaintainConfig, j *journal, report *MaintainReport) (err error) {
	grace := *cmp.Or(cfg.Grace, new(defaultGrace))
	if grace < 0 || cfg.Keep != nil && *cfg.Keep < 0 {
		return fault.New(fault.Usage, fault.ConfigInvalid, "--keep and --grace cannot be negative").WithHint("give a duration such as 7d")
	}
	if err := cfg.complete(); err != nil {
		return err
	}
	options := cfg.lakeOptions()
	options.Work = "maintain"
	options.Warn = func(warning string) { j.warn("%s", warning) }
	l, err := lake.Open(ctx, options)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, l.Close()) }()
	held, err := readHoldings(ctx, l)
	if err != nil {
		return err
	}
	if len(held.pipelines) == 0 {
		j.warn("the lake has no pipeline, and so no table to compact")
	}
	compactErr := compactAll(ctx, l, held, cfg.DryRun, j, report)
	// Cleaning goes on after a failure, since a full disk is the likeliest.
	clean := lake.CleanOptions{Folders: held.folders, Keep: cfg.Keep, Grace: grace, DryRun: cfg.DryRun}
	if cfg.Orphans {
		clean.Orphans = held.abandoned
	}
	report.Cleaning, err = l.Clean(ctx, clean)
	if err == nil && cfg.Keep != nil && !cfg.DryRun {
		err = forgetExpired(ctx, l, held, *cfg.Keep == 0 && grace == 0, j)
	}
	return cmp.Or(compactErr, err)
}

func compactAll(ctx context.Context, l *lake.Lake, held holdings, dryRun bool, j *journal, report *MaintainReport) error {
	if !dryRun {
		if err := l.Shield(ctx, held.claims); err != nil {
			return err
		}
	}
	compacted, err := l.Compact(ctx, lake.CompactOptions{
		Tables: held.tables, Layouts: held.layouts, Thorough: true, DryRun: dryRun, Allow: keepOwnership(l, held.pipelines...),
	})
	for _, c := range compacted {
		warnOversize(j, c)
		if c.Rewritten > 0 {
			report.Tables = append(report.Tables, CompactedTable{c.Table.Schema, c.Table.Table, c.FilesBefore, c.FilesAfter, c.Rewritten, c.Purged})
		}
	}
	return err
}

// forgetExpired takes expired values out of the catalog's rows, and then out of its file. Routine maintenance can leave
// the file to its next run, as when a long query is in the way. But a run that is to keep nothing must not succeed
// while a value may remain.
func forgetExpired(ctx context.Context, l *lake.Lake, held holdings, keepNothing bool, j *journal) error {
	if err := l.Purge(ctx, held.claims); err != nil {
		return err
	}
	err := l.Vacuum(ctx)
	if err == nil || keepNothing || ctx.Err() != nil {
		return err
	}
	j.warn("expired values may stay in the catalog's file until the next run: %v", err)
	return nil
}

// holdings is what a lake's pipelines own.
type holdings struct {
	pipelines []string
	tables    []lake.Name
	layouts   map[lake.Name]lake.Layout
	folders   []string
	claims    lake.Claims
	// settled holds, by pipeline id, the time of its last finish line.
	settled map[string]time.Time
}

func readHoldings(ctx context.Context, l *lake.Lake) (holdings, error) {
	catalog, err := l.Catalog(ctx)
	if err != nil {
		return holdings{}, err
	}
	h := holdings{pipelines: catalog.Pipelines(), layouts: map[lake.Name]lake.Layout{}, settled: map[string]time.Time{}, claims: lake.Claims{}}
	tables := map[lake.Name]bool{}
	for _, pipeline := range h.pipelines {
		var s state
		if err := s.read(ctx, l, pipeline); err != nil {
			return holdings{}, err
		}
		h.settled[s.head.ID] = s.head.AsOf
		h.folders = append(h.folders, s.folders(pipeline, catalog)...)
		for name, snapshot := range s.claims(pipeline) {
			h.claims[name] = max(h.claims[name], snapshot)
		}
		for _, record := range s.records {
			for _, name := range record.Names() {
				if _, owned := catalog.Claimed(name, record.Settled()); owned {
					tables[name] = true
					record.AddLayouts(h.layouts)
				}
			}
		}
		for _, name := range ownTables(pipeline) {
			if _, exists := catalog.Lookup(name); exists {
				tables[name] = true
			}
		}
	}
	h.tables = slices.SortedFunc(maps.Keys(tables), func(a, b lake.Name) int {
		return cmp.Or(cmp.Compare(a.Schema, b.Schema), cmp.Compare(a.Table, b.Table))
	})
	return h, nil
}

// orphanAge is more than a transaction lasts, and than the clocks of the source, the store and this host differ.
const orphanAge = 24 * time.Hour

// abandoned reports whether a file that the catalog does not know will never be added. A copy may take days, so age
// alone does not tell. But a pipeline has nothing pending at a finish line, and writes all later files after it.
func (h holdings) abandoned(owner string, ours bool, modified time.Time) bool {
	if time.Since(modified) < orphanAge {
		return false
	}
	if settled, known := h.settled[owner]; known {
		return settled.Sub(modified) >= orphanAge
	}
	return ours
}
