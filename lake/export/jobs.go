package export

import (
	"context"
	"fmt"
	"runtime"

	"golang.org/x/sync/errgroup"

	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/lake/internal/icetable"
	"github.com/lakeferry/lakeferry/lake/internal/meta"
)

// job is the export of one table.
type job struct {
	name lake.Name
	// small is set if the table's time goes to DuckLake's queries on its catalog, and not to its rows.
	small bool
	// folder is where the files are written, which need not be where they end up.
	folder string

	table    Table
	warnings []string
	// iceberg is the table whose metadata file is yet to be written, or nil.
	iceberg *icetable.Table
}

const (
	smallTableBytes = 1 << 20
	// mostTogether keeps the tables that are written from being reported long afterwards.
	mostTogether = 64
)

// plan returns a job for each table. A Vortex table has no files in the catalog, and counts as large.
func (e exporter) plan(ctx context.Context, names []lake.Name) ([]job, error) {
	small := map[lake.Name]bool{}
	var name lake.Name
	err := e.lake.Each(ctx, fmt.Sprintf(`
		SELECT schema_name, table_name FROM %[1]s.ducklake_table JOIN %[1]s.ducklake_schema USING (schema_id)
		WHERE ducklake_table.begin_snapshot <= %[2]d AND coalesce(ducklake_table.end_snapshot > %[2]d, true) AND table_id NOT IN (
			SELECT table_id FROM %[1]s.ducklake_data_file WHERE begin_snapshot <= %[2]d AND coalesce(end_snapshot > %[2]d, true)
			GROUP BY table_id HAVING sum(file_size_bytes) > %[3]d)`, meta.Schema, e.snapshot, smallTableBytes),
		[]any{&name.Schema, &name.Table}, func() { small[name] = true })
	jobs := make([]job, len(names))
	for i, name := range names {
		jobs[i] = job{name: name, small: small[name]}
		jobs[i].table = Table{Schema: name.Schema, Table: name.Table, Path: meta.FolderName(name.Schema) + "/" + meta.FolderName(name.Table) + "/"}
	}
	return jobs, err
}

// together returns how many of the first jobs writeAll should take: one that is large, or some that are small.
func together(jobs []job) int {
	n := 1
	for jobs[0].small && n < min(len(jobs), mostTogether) && jobs[n].small {
		n++
	}
	return n
}

// writeAll gives a small table one thread, since DuckLake's queries take twice as long on several.
func (e exporter) writeAll(ctx context.Context, jobs []job) (err error) {
	for i := range jobs {
		// An Iceberg table names its files by their full paths, so it cannot be moved into place.
		if jobs[i].folder, err = e.to.prepare(jobs[i].table.Path, e.format != Iceberg); err != nil {
			return tableError(jobs[i].name, err)
		}
	}
	if jobs[0].small {
		defer e.lake.Serially(ctx)()
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(e.lanes())
	for i := range jobs {
		group.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			if err := e.write(ctx, &jobs[i]); err != nil {
				return tableError(jobs[i].name, err)
			}
			return nil
		})
	}
	return group.Wait()
}

// lanes is how many tables may be written at once. Only the Parquet writer can be told to hold few rows.
func (e exporter) lanes() int {
	if e.format != Vortex {
		return runtime.GOMAXPROCS(0)
	}
	return 1
}
