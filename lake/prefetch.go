package lake

import (
	"context"
	"fmt"
	"time"

	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/lake/internal/meta"
)

// A table is prefetched if it has at most so many small files, and a file is small up to so many bytes. More files are
// better skipped by their statistics, and of a larger one a merge reads only a part.
const mostPrefetchedFiles, smallFileBytes = 32, 256 << 10

// sizesKeptFor is longer than most runs, and too short to open more files than some tens of megabytes can list.
const sizesKeptFor = 30 * time.Minute

// Prefetch says that a transaction is about to change these tables. It would wait for an object store twice for each of
// their files, one after the other. So their small files are fetched side by side, while the caller goes on.
func (l *Lake) Prefetch(ctx context.Context, tables []Name) error {
	if !l.store.Remote() || len(tables) == 0 {
		return nil
	}
	wanted := map[Name]bool{}
	for _, name := range tables {
		wanted[name.Folded()] = true
	}
	found := map[Name][]File{}
	var name Name
	var file File
	err := l.Each(ctx, fmt.Sprintf(`
		SELECT schema_name, table_name, f.file_size_bytes, %[2]s
		FROM (
			SELECT table_id, path, path_is_relative, file_size_bytes FROM %[1]s.ducklake_data_file WHERE %[3]s
			UNION ALL
			SELECT table_id, path, path_is_relative, file_size_bytes FROM %[1]s.ducklake_delete_file WHERE %[3]s
		) f JOIN %[1]s.ducklake_table t USING (table_id) JOIN %[1]s.ducklake_schema s USING (schema_id)
		WHERE t.end_snapshot IS NULL AND s.end_snapshot IS NULL`,
		meta.Schema, meta.FullPath("f", l.DataPath()), fmt.Sprint("end_snapshot IS NULL AND file_size_bytes <= ", smallFileBytes)),
		[]any{&name.Schema, &name.Table, &file.Bytes, &file.Path}, func() {
			if folded := name.Folded(); wanted[folded] {
				found[folded] = append(found[folded], file)
			}
		})
	if err != nil {
		return fmt.Errorf("list the lake's files: %w", err)
	}
	room := l.engine.Memory / 4
	for _, name := range tables {
		files := found[name.Folded()]
		if len(files) > mostPrefetchedFiles {
			continue
		}
		for _, file := range files {
			room -= file.Bytes
			if room >= 0 {
				l.store.Prefetch("SELECT octet_length(content) FROM read_blob(" + duck.Glob(file.Path) + ")")
			}
		}
	}
	return nil
}

// prefetchFooters fetches what Tx.AddFiles is going to read of new files.
func (l *Lake) prefetchFooters(files []File) {
	for _, file := range files {
		if file.Path != "" && !l.isDraft(file) {
			l.store.Prefetch("SELECT num_rows FROM parquet_file_metadata(" + duck.Glob(file.Path) + ")")
		}
	}
}
