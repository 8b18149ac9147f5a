package maintain

import (
	"context"
	"fmt"
	"path"
	"slices"

	"github.com/lakeferry/lakeferry/internal/store"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/lake/internal/meta"
)

// Orphan is a file that lakeferry or DuckLake has written, and that the catalog does not know. Its writer may yet add it.
type Orphan struct {
	store.File
	// Owner is the word given to Lake.Claim, or "" if its writer had none.
	Owner string
	// Ours says whether it lies in one of the folders that were asked for.
	Ours bool
}

// FindOrphans returns those of the whole data path. No transaction that was under way has added them since.
func FindOrphans(ctx context.Context, l *lake.Lake, folders []string) (orphans []Orphan, err error) {
	files, err := listData(ctx, l)
	if err != nil {
		return nil, err
	}
	if orphans, err = orphansAmong(ctx, l, files, folders); err != nil {
		return nil, err
	}
	err = whileUnknown(ctx, l, orphans, func(still []Orphan) error {
		orphans = still
		return nil
	})
	return orphans, err
}

// listData returns the files that lakeferry or DuckLake has named, and any others. They go by name, which is unique among
// the first: the same file can be reached by several paths.
func listData(ctx context.Context, l *lake.Lake) (map[string]store.File, error) {
	files := map[string]store.File{}
	if err := l.Store().List(ctx, l.DataPath(), func(f store.File) { files[path.Base(f.Path)] = f }); err != nil {
		return nil, fmt.Errorf("list the data path: %w", err)
	}
	return files, nil
}

func orphansAmong(ctx context.Context, l *lake.Lake, files map[string]store.File, folders []string) ([]Orphan, error) {
	ours := setOf(folders)
	var written []Orphan
	for name, f := range files {
		if owner, is := meta.FileOwner(name); is {
			folder, _ := path.Split(f.Path)
			written = append(written, Orphan{File: f, Owner: owner, Ours: ours[folder]})
		}
	}
	return unknown(ctx, l, written)
}

// unknown leaves out the files that the catalog knows.
func unknown(ctx context.Context, l *lake.Lake, files []Orphan) ([]Orphan, error) {
	known := map[string]bool{}
	var name string
	err := l.Each(ctx, fmt.Sprintf(`SELECT parse_filename(path) FROM (SELECT path FROM %[1]s.ducklake_data_file
		UNION ALL SELECT path FROM %[1]s.ducklake_delete_file UNION ALL SELECT path FROM %[1]s.ducklake_files_scheduled_for_deletion
		UNION ALL SELECT path FROM (%[2]s)) WHERE path IS NOT NULL`, meta.Schema, meta.VortexFiles),
		[]any{&name}, func() { known[name] = true })
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(slices.Clone(files), func(o Orphan) bool { return known[path.Base(o.Path)] }), nil
}

// whileUnknown calls use, under the catalog lock, with those of some orphans that the catalog still does not know.
func whileUnknown(ctx context.Context, l *lake.Lake, orphans []Orphan, use func([]Orphan) error) error {
	if len(orphans) == 0 {
		return nil
	}
	return l.Exclusively(ctx, func() error {
		still, err := unknown(ctx, l, orphans)
		if err != nil {
			return err
		}
		return use(still)
	})
}

// RemoveOrphans removes those of some orphans that no commit has added by now. The caller must know that none will, apart
// from a compaction's, which makes sure of its files.
func RemoveOrphans(ctx context.Context, l *lake.Lake, orphans []Orphan, dryRun bool) (removed lake.Removal, err error) {
	for batch := range slices.Chunk(orphans, catalogBatch) {
		err := whileUnknown(ctx, l, batch, func(still []Orphan) error {
			var paths []string
			for _, o := range still {
				paths = append(paths, o.Path)
				removed.Files++
				removed.Bytes += o.Size
			}
			if dryRun {
				return nil
			}
			return l.Store().Remove(ctx, paths)
		})
		if err != nil {
			return removed, fmt.Errorf("remove orphans: %w", err)
		}
	}
	return removed, nil
}
