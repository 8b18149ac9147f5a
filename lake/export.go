package lake

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/lakeferry/lakeferry/lake/internal/meta"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/extension"
)

// Format is a file or table format.
type Format string

// The formats that Export writes.
const (
	Parquet Format = "parquet"
	Iceberg Format = "iceberg"
	Vortex  Format = "vortex"
)

// ExportOptions says what Export writes, and where.
type ExportOptions struct {
	// Destination is a folder, or a URL as for Options.Data. It must be empty or missing.
	Destination string
	Format      Format
	// Choose, if not nil, picks among the snapshot's tables.
	Choose func(tables []Name) ([]Name, error)
	// Done, if not nil, is told of each table that has been written.
	Done func(ExportedTable)
}

// Exported describes a whole export. The destination holds it as export.json.
type Exported struct {
	Format       Format          `json:"format"`
	Destination  string          `json:"destination"`
	Snapshot     int64           `json:"snapshot"`
	SnapshotTime time.Time       `json:"snapshot_time"`
	Tables       []ExportedTable `json:"tables"`
	Warnings     []string        `json:"warnings"`
}

// ExportedTable describes one table of an export.
type ExportedTable struct {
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

// Export writes a lake's tables, as of lake.Snapshot or else the latest, for engines that cannot read DuckLake. It leaves
// out StateSchema, unfinished copies, and all views but Vortex tables. It only reads the lake. On failure it removes what it wrote.
func Export(ctx context.Context, lake Options, opts ExportOptions) (_ Exported, err error) {
	extensions, known := map[Format][]string{Parquet: nil, Iceberg: extension.Iceberg(), Vortex: {extension.Vortex}}[opts.Format]
	if !known {
		return Exported{}, fault.New(fault.Usage, fault.BadUsage, "%q is not a format", opts.Format).WithHint("choose parquet, iceberg or vortex")
	}
	lake.ReadOnly, lake.Create, lake.Memory = true, false, cmp.Or(lake.Memory, 512<<20)
	l, err := Open(ctx, lake)
	if err != nil {
		return Exported{}, err
	}
	defer func() { err = errors.Join(err, l.Close()) }()
	e := &exporter{lake: l, result: Exported{Format: opts.Format, Tables: []ExportedTable{}, Warnings: []string{}}}
	names, err := e.pin(ctx)
	if err == nil && opts.Choose != nil {
		names, err = opts.Choose(names)
	}
	if err != nil {
		return Exported{}, err
	}
	if e.to, err = l.openDestination(ctx, opts.Destination); err != nil {
		return Exported{}, err
	}
	defer e.to.close()
	if err := l.LoadExtensions(ctx, extensions...); err != nil {
		return Exported{}, err
	}
	if err := e.to.claim(ctx); err != nil {
		return Exported{}, err
	}
	if err := e.run(ctx, names, opts.Done); err != nil {
		e.to.abandon(ctx)
		return Exported{}, err
	}
	return e.result, nil
}

type exporter struct {
	lake   *Lake
	to     *destination
	result Exported
	// reveal holds the steps that let readers find the tables, which wait until all are written.
	reveal []func() error
}

// pin settles on a snapshot, and lists its tables.
func (e *exporter) pin(ctx context.Context) ([]Name, error) {
	var micros int64
	err := e.lake.Each(ctx, fmt.Sprintf(`SELECT snapshot_id, epoch_us(snapshot_time::TIMESTAMPTZ)
		FROM %s.ducklake_snapshot WHERE snapshot_id = (FROM ducklake_current_snapshot('%s'))`, meta.Schema, Alias),
		[]any{&e.result.Snapshot, &micros}, func() { e.result.SnapshotTime = time.UnixMicro(micros).UTC() })
	if err != nil {
		return nil, err
	}
	var names []Name
	var name Name
	err = e.lake.Each(ctx, fmt.Sprintf(`
		SELECT schema_name, name FROM (
			SELECT schema_id, table_name AS name, begin_snapshot, end_snapshot FROM %[1]s.ducklake_table
			UNION ALL
			SELECT schema_id, view_name, begin_snapshot, end_snapshot FROM %[1]s.ducklake_view WHERE contains(sql, '%[3]s')
		) t JOIN %[1]s.ducklake_schema USING (schema_id)
		WHERE t.begin_snapshot <= %[2]d AND coalesce(t.end_snapshot > %[2]d, true) AND schema_name <> '%[4]s'
			AND NOT starts_with(name, '%[5]s') ORDER BY ALL`,
		meta.Schema, e.result.Snapshot, meta.VortexMark, StateSchema, PartialPrefix), []any{&name.Schema, &name.Table}, func() { names = append(names, name) })
	return names, err
}

func (e *exporter) run(ctx context.Context, names []Name, done func(ExportedTable)) error {
	// Without order, DuckDB need not hold back rows, and can limit row groups by bytes.
	err := e.lake.Exec(ctx, "SET GLOBAL preserve_insertion_order = false", "SET GLOBAL enable_external_file_cache = false", "SET GLOBAL TimeZone = 'UTC'")
	if err != nil {
		return err
	}
	for _, name := range names {
		table, err := e.table(ctx, name)
		if failure, ok := errors.AsType[*fault.Error](err); ok && failure.Code == fault.MemoryExhausted {
			failure.Hint = "raise --memory: the table's rows are wide, and for Iceberg DuckDB holds 122,880 of them per core"
		}
		if err != nil {
			return fmt.Errorf("export %q.%q: %w", name.Schema, name.Table, err)
		}
		if e.result.Tables = append(e.result.Tables, table); done != nil {
			done(table)
		}
	}
	for _, step := range e.reveal {
		if err := step(); err != nil {
			return err
		}
	}
	e.result.Destination = e.to.root
	return e.to.finish(ctx, e.result)
}
