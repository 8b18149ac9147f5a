package forget

import (
	"context"
	"fmt"
	"strings"

	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/lake/vortex"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// vortexParts returns a relation for each file, whose rows all have its position for their lake.RowID. An empty table has one
// relation without rows.
func vortexParts(ctx context.Context, l *lake.Lake, t lake.Table, files []lake.File) (parts []string, err error) {
	names := make([]string, len(t.Columns))
	for i, c := range t.Columns {
		names[i] = duck.Ident(c.Name)
	}
	for i := range max(len(files), 1) {
		query, err := vortex.Select(ctx, l, t, files[i:min(i+1, len(files))])
		if err != nil {
			return nil, err
		}
		parts = append(parts, fmt.Sprintf("(SELECT %d AS %s, * FROM (%s) f(%s))", i, lake.RowID, query, strings.Join(names, ", ")))
	}
	return parts, nil
}

// rewriteVortex replaces the files that have a row which goes, and returns the record that lists the new ones.
func (s *Search) rewriteVortex(ctx context.Context, tx *lake.Tx, h *holder) (map[uint32]*state.Record, error) {
	going := map[int]int64{}
	var file int
	var rows int64
	err := tx.Each(ctx, "SELECT "+lake.RowID+", count(*) FROM "+h.goingRows()+" GROUP BY ALL", []any{&file, &rows}, func() { going[file] = rows })
	if err != nil {
		return nil, err
	}
	files := vortex.Files{}
	for i, old := range s.record.Vortex.Files {
		if going[i] == 0 {
			files = append(files, old)
			continue
		}
		rest := fmt.Sprintf("SELECT * EXCLUDE (%s) FROM %s WHERE NOT %s", lake.RowID, h.parts[i], s.condition.sql())
		written, err := vortex.WriteQuery(ctx, tx.Lake(), h.table, rest)
		if err == nil {
			err = lake.ExpectRows(lake.CountRows(written), old.Rows-going[i])
		}
		if err != nil {
			return nil, err
		}
		files = append(files, written...)
	}
	record := s.record.Reclaimed(s.catalog)
	record.Vortex = &state.Vortex{Folder: h.table.Folder, Files: files}
	return map[uint32]*state.Record{record.Source.OID: &record}, vortex.Publish(ctx, tx, h.table, files)
}
