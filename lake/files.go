package lake

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"github.com/lakeferry/lakeferry/internal/bounds"
	"github.com/lakeferry/lakeferry/internal/duck"
)

// File is a Parquet file in a table's folder that no snapshot names until Tx.AddFiles does.
type File struct {
	// Path is empty if there were no rows, and so no file.
	Path string
	Rows int64
	// rest holds the other parts of a file that was cut up. Rows counts theirs too.
	rest *File
}

// Claim makes this process the only writer for owner, a word of letters and digits. The caller must hold a lock that
// guarantees it. Files and spilled data then carry that word, so that a later process can remove what a killed one left.
func (l *Lake) Claim(ctx context.Context, owner string) error {
	l.owner = owner
	spill := filepath.Join(os.TempDir(), "lakeferry-"+owner)
	if err := errors.Join(os.RemoveAll(spill), os.Mkdir(spill, 0o700)); err != nil {
		return fmt.Errorf("prepare a temporary folder: %w", explain(err))
	}
	l.spill = spill
	return exec(ctx, l.db, "SET temp_directory = "+duck.Literal(spill))
}

// makeFile has write make a Parquet file at a local path, mends it, and makes it durable in the table's folder. A file
// for a store stays in the spill folder only until it is uploaded.
func (l *Lake) makeFile(ctx context.Context, s session, t Table, write func(local string) (rows int64, err error)) (File, error) {
	name := l.filePrefix() + uuid.Must(uuid.NewV7()).String() + t.fileSuffix()
	file, local, mode := File{Path: t.Folder + name}, t.Folder+name, fs.FileMode(0o777)
	if isURL(t.Folder) {
		local, mode = filepath.Join(l.spill, name), 0o700
	}
	err := os.MkdirAll(filepath.Dir(local), mode)
	if err != nil {
		return File{}, explain(err)
	}
	if file.Rows, err = write(local); err == nil && file.Rows > 0 {
		if err = bounds.Mend(ctx, s, local); err != nil {
			err = explain(err)
		} else if local == file.Path {
			err = syncFile(local)
		} else {
			err = l.upload(ctx, local, file.Path)
		}
	}
	if err != nil || file.Rows == 0 {
		file = File{}
	}
	if local != file.Path {
		_ = os.Remove(local) // Sweep or Close will try again
	}
	return file, err
}

func (l *Lake) filePrefix() string { return "lakeferry-" + l.owner + "-" }

// Discard removes files that no commit was asked to add. What it cannot remove is left for Sweep.
func (l *Lake) Discard(files []File) {
	if !l.guard.sealed.Load() {
		_ = l.removeFiles(context.Background(), pathsOf(files))
	}
}

// Sweep removes the files in the tables' folders that the claimed owner wrote and that the catalog does not know.
// No file of this process may be waiting to be added there.
func (l *Lake) Sweep(ctx context.Context, tables []Table) error {
	var mu sync.Mutex
	unknown := map[string]string{}
	group, listing := errgroup.WithContext(ctx)
	group.SetLimit(8)
	for _, t := range tables {
		group.Go(func() error {
			return l.listFiles(listing, t.Folder+l.filePrefix(), func(file storedFile) {
				mu.Lock()
				defer mu.Unlock()
				unknown[filepath.Base(file.path)] = file.path
			})
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	if len(unknown) == 0 {
		return nil
	}
	// With the turn comes the certainty that no earlier commit can still add one of the files.
	unlock, err := l.lockForCleanUp(ctx)
	if unlock == nil {
		return err
	}
	defer unlock()
	var path string
	query := fmt.Sprintf("SELECT path FROM %[1]s.ducklake_data_file UNION ALL SELECT path FROM %[1]s.ducklake_files_scheduled_for_deletion", metadata) +
		" UNION ALL SELECT path FROM (" + namedVortexFiles + ")"
	if err := each(ctx, l.db, query, []any{&path}, func() { delete(unknown, filepath.Base(path)) }); err != nil {
		return err
	}
	_ = l.removeFiles(ctx, slices.Collect(maps.Values(unknown))) // what stays does no harm
	return nil
}

// AddFiles makes the files' rows part of the table.
func (tx *Tx) AddFiles(ctx context.Context, t Table, files []File) error {
	if err := tx.lake.checkNotInlined(t.Name); err != nil {
		return err
	}
	paths := pathsOf(files)
	for i, path := range paths {
		paths[i] = duck.Glob(path)
	}
	if len(paths) == 0 {
		return nil
	}
	tx.touch(t.Folder)
	tx.filled[t.Name] = true
	// With hive partitioning, a folder named id=7 would overwrite column id. A copy is written before it is known which
	// columns of earlier types its table needs.
	return exec(ctx, tx.conn, fmt.Sprintf("CALL ducklake_add_data_files('%s', %s, [%s], schema => %s, hive_partitioning => false, ignore_extra_columns => true)",
		alias, duck.Literal(t.Name.Table), strings.Join(paths, ", "), duck.Literal(t.Name.Schema)))
}
