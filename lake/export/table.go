package export

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"fmt"
	"path"
	"regexp"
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
	if table.Rows, err = e.writeFiles(ctx, query, j.folder); err != nil {
		return err
	}
	return e.to.files.List(ctx, j.folder, func(file store.File) {
		if suffix := path.Ext(file.Path); suffix == ".parquet" || suffix == ".vortex" {
			table.Files++
			table.Bytes += file.Size
		}
	})
}

func (e exporter) writeFiles(ctx context.Context, query, folder string) (rows int64, err error) {
	switch e.format {
	case Parquet:
		return e.writeFolder(ctx, query, folder, func(thrift engine.Thrift) string {
			groupBytes := e.lake.Engine().RowGroupBytes() / int64(thrift)
			return fmt.Sprintf("FORMAT parquet, FILE_SIZE_BYTES %d, ROW_GROUP_SIZE_BYTES %d", fileBytes, groupBytes)
		})
	case Iceberg:
		return e.writeIceberg(ctx, query, folder)
	case Vortex:
		return e.writeVortex(ctx, query, folder)
	}
	return rows, err
}

func copyTo(query, target, options string) string {
	return fmt.Sprintf("COPY (%s) TO %s (%s)", query, duck.Literal(strings.TrimSuffix(target, "/")), options)
}

// writeFolder has DuckDB fill a folder, which it empties again before a further attempt.
func (e exporter) writeFolder(ctx context.Context, query, folder string, options func(engine.Thrift) string) (rows int64, err error) {
	err = e.lake.Engine().Persist(ctx, func(thrift engine.Thrift) error {
		if thrift != engine.Ample {
			if err := e.empty(ctx, folder); err != nil {
				return err
			}
		}
		return e.lake.Engine().InTransaction(ctx, func(conn *sql.Conn) error {
			rows, err = engine.On(conn).Change(ctx, copyTo(query, folder, options(thrift)))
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

var oddInFolder = regexp.MustCompile(`[^A-Za-z0-9_-]+`)

// folderName gives different names different folders, which every store and reader takes as they are. Percent signs
// would not do, since some readers decode them.
func folderName(name string) string {
	escaped := oddInFolder.ReplaceAllStringFunc(name, func(odd string) string {
		return "~" + strings.ReplaceAll(fmt.Sprintf("% X", odd), " ", "~")
	})
	if len(escaped) > 200 {
		return fmt.Sprintf("%s~~%.8x", escaped[:180], sha256.Sum256([]byte(name)))
	}
	return escaped
}
