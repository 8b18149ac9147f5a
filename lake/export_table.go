package lake

import (
	"context"
	"crypto/sha256"
	"fmt"
	"path"
	"regexp"
	"strings"

	"github.com/lakeferry/lakeferry/internal/store"

	"github.com/lakeferry/lakeferry/internal/duck"
)

// exportFileBytes is about the size of a large table's Parquet files.
const exportFileBytes = 512 << 20

func (e *exporter) table(ctx context.Context, name Name) (ExportedTable, error) {
	table := ExportedTable{Schema: name.Schema, Table: name.Table, Path: folderName(name.Schema) + "/" + folderName(name.Table) + "/", TextColumns: []string{}}
	query, err := e.selection(ctx, &table, fmt.Sprintf("%s t AT (VERSION => %d)", name.SQL(), e.result.Snapshot))
	if err != nil {
		return table, err
	}
	// An Iceberg table names its files by their full paths, so it cannot be moved into place.
	folder, err := e.to.prepare(table.Path, e.result.Format != Iceberg)
	if err != nil {
		return table, err
	}
	copyTo := func(target, options string) (err error) {
		table.Rows, err = e.lake.Count(ctx, fmt.Sprintf("COPY (%s) TO %s (%s)", query, duck.Literal(target), options))
		return err
	}
	groups := fmt.Sprintf("ROW_GROUP_SIZE_BYTES %d", e.lake.RowGroupBytes())
	switch e.result.Format {
	case Parquet:
		err = copyTo(strings.TrimSuffix(folder, "/"), fmt.Sprintf("FORMAT parquet, FILE_SIZE_BYTES %d, %s", exportFileBytes, groups))
	case Iceberg:
		if err = copyTo(strings.TrimSuffix(folder, "/"), "FORMAT iceberg"); err == nil {
			err = e.completeIceberg(ctx, folder)
		}
	case Vortex:
		err = e.to.throughDisk(ctx, folder+"data_0.vortex", func(local string) error { return copyTo(local, "FORMAT vortex") })
	}
	if err != nil {
		return table, err
	}
	return table, e.to.files.List(ctx, folder, func(file StoredFile) {
		if suffix := path.Ext(file.Path); suffix == ".parquet" || suffix == ".vortex" {
			table.Files, table.Bytes = table.Files+1, table.Bytes+file.Size
		}
	})
}

// throughDisk makes a file with a writer that can reach no store.
func (d *destination) throughDisk(ctx context.Context, target string, write func(local string) error) error {
	if !store.IsURL(target) {
		return write(target)
	}
	_, err := d.files.Make(ctx, target, func(local string) (bool, error) { return true, write(local) })
	return err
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
