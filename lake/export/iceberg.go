package export

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/internal/store"
	"github.com/lakeferry/lakeferry/lake/internal/icetable"
	"github.com/lakeferry/lakeferry/lake/internal/meta"
)

// writeIceberg writes a table's data files and manifests. Its metadata file waits until the export is whole.
func (e exporter) writeIceberg(ctx context.Context, query string, j *job) (rows int64, err error) {
	var table meta.Definition
	var name, columnType string
	err = e.lake.Each(ctx, "SELECT column_name, replace(column_type, ' WITH TIME ZONE', 'TZ') FROM (DESCRIBE "+query+")",
		[]any{&name, &columnType}, func() { table.Add(name, columnType) })
	if err != nil {
		return 0, err
	}
	ids := make([]string, len(table.Columns))
	for i, c := range table.Columns {
		ids[i] = fmt.Sprintf("%s: %d", duck.Ident(c.Name), c.ID)
		if c.IsList() {
			ids[i] = fmt.Sprintf("%s: {__duckdb_field_id: %d, element: %d}", duck.Ident(c.Name), c.ID, c.Leaf())
		}
	}
	if rows, err = e.writeParquet(ctx, query, j.folder+"data/", ", FIELD_IDS {"+strings.Join(ids, ", ")+"}"); err != nil {
		return 0, err
	}
	content := icetable.Content{Columns: table.Columns}
	err = e.to.files.List(ctx, j.folder+"data/", func(file store.File) {
		if rows > 0 {
			content.Files = append(content.Files, icetable.File{Path: file.Path, Bytes: file.Size})
		}
	})
	if err != nil {
		return 0, err
	}
	slices.SortFunc(content.Files, func(a, b icetable.File) int { return cmp.Compare(a.Path, b.Path) })
	j.iceberg = icetable.New(e.to.files, j.folder, 1)
	return rows, j.iceberg.Commit(ctx, content)
}
