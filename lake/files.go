package lake

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/internal/store"
	"github.com/lakeferry/lakeferry/lake/internal/engine"
	"github.com/lakeferry/lakeferry/lake/internal/meta"
)

// File is a file in a table's folder. No snapshot names it until Tx.AddFiles does.
type File struct {
	// Path is empty if there were no rows, and so no file.
	Path  string
	Rows  int64
	Bytes int64
	// Full says that its rows are too wide to share a Vortex file with more, however well they compress.
	Full bool `json:",omitempty"`
	// Fields is a digest of the field ids that this package has given its columns, or 0.
	Fields uint64 `json:",omitempty"`
}

// Paths returns the paths of those files that have one.
func Paths(files []File) []string {
	var paths []string
	for _, file := range files {
		if file.Path != "" {
			paths = append(paths, file.Path)
		}
	}
	return paths
}

// CountRows returns the number of rows in the files.
func CountRows(files []File) (rows int64) {
	for _, file := range files {
		rows += file.Rows
	}
	return rows
}

// CountBytes adds up the sizes of some files.
func CountBytes(files []File) (bytes int64) {
	for _, file := range files {
		bytes += file.Bytes
	}
	return bytes
}

// Claim makes this process the only writer for owner, a word of letters and digits. The caller must hold a lock that
// guarantees it. Files and spilled data then carry that word, so that a later process can remove what a killed one left.
func (l *Lake) Claim(ctx context.Context, owner string) error {
	l.owner = owner
	spill := filepath.Join(os.TempDir(), "lakeferry-"+owner)
	if err := errors.Join(os.RemoveAll(spill), os.Mkdir(spill, 0o700)); err != nil {
		return fmt.Errorf("prepare a temporary folder: %w", engine.Explain(err))
	}
	return l.engine.SpillTo(ctx, spill)
}

// Assist has files carry the word of an owner whom another process has claimed, so that its Sweep removes those that
// it does not add.
func (l *Lake) Assist(owner string) { l.owner = owner }

func (l *Lake) filePrefix() string { return "lakeferry-" + l.owner + "-" }

// Discard removes files that no commit was asked to add. What it cannot remove is left for Sweep.
func (l *Lake) Discard(files []File) {
	files = l.DiscardDrafts(files)
	if !l.engine.Sealed() {
		_ = l.store.Remove(context.Background(), Paths(files))
	}
}

// Sweep removes the files in the tables' folders that the claimed owner wrote and that the catalog does not know.
// It must follow Claim, and no file of this process may be waiting to be added there.
func (l *Lake) Sweep(ctx context.Context, tables []Table) error {
	var mu sync.Mutex
	var found []string
	group, listing := errgroup.WithContext(ctx)
	group.SetLimit(8)
	for _, t := range tables {
		group.Go(func() error {
			return l.store.List(listing, t.Folder+l.filePrefix(), func(file store.File) {
				mu.Lock()
				defer mu.Unlock()
				found = append(found, file.Path)
			})
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return l.removeUnknown(ctx, found)
}

// removeUnknown removes those of some files that the catalog does not know.
func (l *Lake) removeUnknown(ctx context.Context, paths []string) error {
	if len(paths) == 0 {
		return nil
	}
	unknown := map[string]string{}
	for _, path := range paths {
		unknown[filepath.Base(path)] = path
	}
	// With the catalog lock comes the certainty that no earlier commit can still add one of the files.
	unlock, err := l.lockForCleanUp(ctx)
	if unlock == nil {
		return err
	}
	defer unlock()
	var path string
	query := fmt.Sprintf(`SELECT path FROM %[1]s.ducklake_data_file UNION ALL SELECT path FROM %[1]s.ducklake_files_scheduled_for_deletion
		UNION ALL SELECT path FROM (%[2]s)`, meta.Schema, meta.VortexFiles)
	if err := l.Each(ctx, query, []any{&path}, func() { delete(unknown, filepath.Base(path)) }); err != nil {
		return err
	}
	_ = l.store.Remove(ctx, slices.Collect(maps.Values(unknown))) // what stays does no harm
	return nil
}

// Hurry has each wait for the catalog lock fail after about a second, from now on. It is for a process that is to end.
func (l *Lake) Hurry() { l.catalog.Taker().Hurry() }

// lockForCleanUp takes the catalog lock for work that a later run can do as well. Cleaning up after an interruption cannot be
// cancelled, so it does not wait out a long commit: unlock and err are then both nil.
func (l *Lake) lockForCleanUp(ctx context.Context) (unlock func(), err error) {
	if ctx.Done() != nil {
		return l.catalog.Lock(ctx)
	}
	brief, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	unlock, err = l.catalog.Lock(brief)
	if err != nil && brief.Err() != nil {
		return nil, nil
	}
	return unlock, err
}

// AddFiles makes the files' rows part of the table. If its columns have other ids than was foreseen for a file, a copy
// takes that one's place, and the commit removes it.
func (tx *Tx) AddFiles(ctx context.Context, t Table, files []File) error {
	if err := tx.lake.settings.checkNotInlined(t.Name); err != nil {
		return err
	}
	if len(Paths(files)) == 0 {
		return nil
	}
	paths, err := tx.withTrueIDs(ctx, t, files)
	if err != nil {
		return err
	}
	tx.Touch(t.Folder)
	tx.filled[t.Name] = true
	// With hive partitioning, a folder named id=7 would overwrite column id. A copy is written before it is known which
	// columns of earlier types its table needs.
	return tx.Exec(ctx, fmt.Sprintf(
		"CALL ducklake_add_data_files('%s', %s, [%s], schema => %s, hive_partitioning => false, ignore_extra_columns => true)",
		Alias, duck.Literal(t.Name.Table), strings.Join(tx.lake.patterns(t.Folder, paths), ", "), duck.Literal(t.Name.Schema)))
}

// MakeFile makes one durable file of any format in a table's folder, under a new name that ends in suffix. The function
// write must create the file at the local path that it is given. If it reports no rows, there is no file.
func (l *Lake) MakeFile(ctx context.Context, folder, suffix string, write func(local string) (rows int64, err error)) (File, error) {
	return l.makeFile(ctx, folder, newFileID()+suffix, write)
}

// makeFile takes what follows the owner in the file's name.
func (l *Lake) makeFile(ctx context.Context, folder, name string, write func(local string) (rows int64, err error)) (File, error) {
	if folder == "" {
		return File{}, misuse("the table has no folder for its files").WithHint("take the table from Lake.CreateTable or Lake.Table")
	}
	file := File{Path: folder + l.filePrefix() + name}
	size, err := l.store.Make(ctx, file.Path, func(local string) (keep bool, err error) {
		file.Rows, err = write(local)
		return file.Rows > 0, err
	})
	if err != nil || file.Rows == 0 {
		return File{}, err
	}
	file.Bytes = size
	return file, nil
}
