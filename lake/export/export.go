// Package export writes a lake's tables as plain Parquet, Iceberg or Vortex, for engines that cannot read DuckLake.
// An export shows one snapshot. It is whole once its destination holds export.json.
package export

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/extension"
	"github.com/lakeferry/lakeferry/internal/term"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/lake/internal/meta"
)

// Format is a file or table format.
type Format string

// The formats that Write knows.
const (
	Parquet Format = "parquet"
	Iceberg Format = "iceberg"
	Vortex  Format = "vortex"
)

// Options says what to export, and where.
type Options struct {
	// Destination is a folder, or a URL as for lake.Options.Data. It must be empty or missing.
	Destination string
	Format      Format
	// Choose, if not nil, picks among the snapshot's tables. In a pipeline's lake, leave out those of loader.IsBookkeeping.
	Choose func(tables []lake.Name) ([]lake.Name, error)
	// Done, if not nil, is told of each table that has been written.
	Done func(Table)
}

// Result describes a whole export. The destination holds it as export.json.
type Result struct {
	Format       Format    `json:"format"`
	Destination  string    `json:"destination"`
	Snapshot     int64     `json:"snapshot"`
	SnapshotTime time.Time `json:"snapshot_time"`
	Tables       []Table   `json:"tables"`
	Warnings     []string  `json:"warnings"`
}

// Table describes one table of an export.
type Table struct {
	Schema string `json:"schema"`
	Table  string `json:"table"`
	// Path is the table's folder within the destination, with a trailing slash.
	Path string `json:"path"`
	Rows int64  `json:"rows"`
	// Files and Bytes count data files.
	Files int   `json:"files"`
	Bytes int64 `json:"bytes"`
	// TextColumns names those that the format could not hold in their own type.
	TextColumns []string `json:"text_columns"`
}

// Write exports the tables of a lake, as of from.Snapshot or else the latest. It leaves out all views but Vortex tables.
// It only reads the lake, which it opens for itself because it changes DuckDB's settings. On failure it removes what it wrote.
func Write(ctx context.Context, from lake.Options, opts Options) (_ Result, err error) {
	extensions, known := map[Format][]string{Parquet: nil, Iceberg: nil, Vortex: {extension.Vortex}}[opts.Format]
	if !known {
		return Result{}, fault.New(fault.Usage, fault.BadUsage, "%q is not a format", opts.Format).WithHint("choose parquet, iceberg or vortex")
	}
	from.ReadOnly = true
	from.Create = false
	from.Memory = cmp.Or(from.Memory, 512<<20)
	l, err := lake.Open(ctx, from)
	if err != nil {
		return Result{}, err
	}
	defer func() { err = errors.Join(err, l.Close()) }()
	result := Result{Format: opts.Format, Tables: []Table{}, Warnings: []string{}}
	if result.Snapshot, result.SnapshotTime, err = currentSnapshot(ctx, l); err != nil {
		return Result{}, err
	}
	names, err := tablesAt(ctx, l, result.Snapshot)
	if err == nil && opts.Choose != nil {
		names, err = opts.Choose(names)
	}
	if err != nil {
		return Result{}, err
	}
	to, err := openDestination(ctx, l, opts.Destination, from.StallTimeout)
	if err != nil {
		return Result{}, err
	}
	defer to.files.Close()
	if err := l.Engine().Load(ctx, extensions...); err != nil {
		return Result{}, err
	}
	if err := to.claim(ctx); err != nil {
		return Result{}, err
	}
	result.Destination = to.root
	e := exporter{lake: l, to: to, format: opts.Format, snapshot: result.Snapshot}
	if err := e.run(ctx, names, &result, opts.Done); err != nil {
		to.abandon(ctx)
		return Result{}, err
	}
	return result, nil
}

func currentSnapshot(ctx context.Context, l *lake.Lake) (id int64, at time.Time, err error) {
	var micros int64
	err = l.Each(ctx, fmt.Sprintf(`SELECT snapshot_id, epoch_us(snapshot_time::TIMESTAMPTZ)
		FROM %s.ducklake_snapshot WHERE snapshot_id = (FROM ducklake_current_snapshot('%s'))`, meta.Schema, lake.Alias),
		[]any{&id, &micros}, func() {})
	return id, time.UnixMicro(micros).UTC(), err
}

func tablesAt(ctx context.Context, l *lake.Lake, snapshot int64) ([]lake.Name, error) {
	var names []lake.Name
	var name lake.Name
	err := l.Each(ctx, fmt.Sprintf(`
		SELECT schema_name, name FROM (
			SELECT schema_id, table_name AS name, begin_snapshot, end_snapshot FROM %[1]s.ducklake_table
			UNION ALL
			SELECT schema_id, view_name, begin_snapshot, end_snapshot FROM %[1]s.ducklake_view WHERE contains(sql, '%[3]s')
		) t JOIN %[1]s.ducklake_schema USING (schema_id)
		WHERE t.begin_snapshot <= %[2]d AND coalesce(t.end_snapshot > %[2]d, true) ORDER BY ALL`, meta.Schema, snapshot, meta.VortexMark),
		[]any{&name.Schema, &name.Table}, func() { names = append(names, name) })
	return names, err
}

// exporter writes tables of one snapshot to a destination that has been claimed.
type exporter struct {
	lake     *lake.Lake
	to       *destination
	format   Format
	snapshot int64
}

// run adds each table to result, and then stores that as the manifest.
func (e exporter) run(ctx context.Context, names []lake.Name, result *Result, done func(Table)) error {
	// Without order, DuckDB need not hold back rows, and can limit row groups by bytes.
	err := e.lake.Exec(ctx,
		"SET GLOBAL preserve_insertion_order = false", "SET GLOBAL enable_external_file_cache = false", "SET GLOBAL TimeZone = 'UTC'")
	if err != nil {
		return err
	}
	jobs, err := e.plan(ctx, names)
	if err != nil {
		return err
	}
	for len(jobs) > 0 {
		some := jobs[:together(jobs)]
		jobs = jobs[len(some):]
		if err := e.writeAll(ctx, some); err != nil {
			return err
		}
		for _, j := range some {
			result.Tables = append(result.Tables, j.table)
			result.Warnings = append(result.Warnings, j.warnings...)
			if j.iceberg != nil {
				e.to.withheld = append(e.to.withheld, j.iceberg)
			}
			if done != nil {
				done(j.table)
			}
		}
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return e.to.finish(ctx, *result)
}

func tableError(name lake.Name, err error) error {
	err = fmt.Errorf("export %q.%q: %w", name.Schema, name.Table, err)
	if fault.CodeOf(err) != fault.MemoryExhausted {
		return err
	}
	return fault.New(fault.Act, fault.MemoryExhausted, "%w", err).
		WithHint("raise %s: the table's rows are wide", term.Memory)
}
