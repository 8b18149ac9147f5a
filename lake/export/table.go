package export

import (
	"context"
	"database/sql"
	"fmt"
	"path"
	"strings"

	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/internal/store"
	"github.com/lakeferry/lakeferry/lake/internal/engine"
)

// fileBytes is about the size of a large table's Parquet files.
const fileBytes = 512 << 20

// write writes one table. It warns of each column that becomes text.
func (e exporter) write(ctx context.Context, j *job) error {
	query, texts, err := e.selection(ctx, fmt.Sprintf("%s t AT (VERSION => %d)", j.name.SQL(), e.snapshot))
	if err != nil {
		return err
	}
	table := &j.table
	table.TextColumns = []string{}
	for _, c := range texts {
		table.TextColumns = append(table.TextColumns, c.name)
		j.warnings = append(j.warnings,
			fmt.Sprintf("column %q of %q.%q is exported as text: %s cannot hold %s", c.name, table.Schema, table.Table, e.format, c.lacking))
	}
	if table.Rows, err = e.writeFiles(ctx, query, j); err != nil {
		return err
	}
	return e.to.files.List(ctx, j.folder, func(file store.File) {
		if suffix := path.Ext(file.Path); suffix == ".parquet" || suffix == ".vortex" {
			table.Files++
			table.Bytes += file.Size
		}
	})
}

func (e exporter) writeFiles(ctx context.Context, query string, j *job) (rows int64, err error) {
	switch folder := j.folder; e.format {
	case Parquet:
		return e.writeParquet(ctx, query, folder, "")
	case Iceberg:
		return e.writeIceberg(ctx, query, j)
	case Vortex:
		return e.writeVortex(ctx, query, folder)
	}
	return rows, err
}

func copyTo(query, target, options string) string {
	return fmt.Sprintf("COPY (%s) TO %s (%s)", query, duck.Literal(strings.TrimSuffix(target, "/")), options)
}

// writeParquet has DuckDB fill a folder, which it empties again before a further attempt. Each of more options starts with a comma.
func (e exporter) writeParquet(ctx context.Context, query, folder, more string) (rows int64, err error) {
	err = e.lake.Engine().Persist(ctx, func(thrift engine.Thrift) error {
		if thrift != engine.Ample {
			if err := e.empty(ctx, folder); err != nil {
				return err
			}
		}
		groupBytes := e.lake.Engine().RowGroupBytes() / int64(thrift)
		options := fmt.Sprintf("FORMAT parquet, FILE_SIZE_BYTES %d, ROW_GROUP_SIZE_BYTES %d%s", fileBytes, groupBytes, more)
		return e.lake.Engine().InTransaction(ctx, func(conn *sql.Conn) error {
			rows, err = engine.On(conn).Change(ctx, copyTo(query, folder, options))
			return err
		})
	})
	return rows, err
}

func (e exporter) empty(ctx context.Context, folder string) error {
	var left []string
	if err := e.to.files.List(ctx, folder, func(file store.File) { left = append(left, file.Path) }); err != nil {
		return err
	}
	return e.to.files.Remove(ctx, left)
}

// writeVortex writes one file, or many if the rows are wide.
func (e exporter) writeVortex(ctx context.Context, query, folder string) (rows int64, err error) {
	files := 0
	err = e.lake.CutQuery(ctx, query, func(part string, _ bool) error {
		// The Vortex writer can reach no object store, so it gets a local file.
		_, err := e.to.files.Make(ctx, fmt.Sprintf("%sdata_%d.vortex", folder, files), func(local string) (keep bool, err error) {
			written, err := e.lake.Count(ctx, copyTo(part, local, "FORMAT vortex"))
			rows += written
			return true, err
		})
		files++
		return err
	})
	return rows, err
}
