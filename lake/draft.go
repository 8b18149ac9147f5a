package lake

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/lakeferry/lakeferry/lake/internal/engine"
)

// A draft is a file of a table that may never be added, and so waits among the temporary files. It is neither flushed nor
// uploaded. Drafts leave half of that disk's room to others, and beyond that go to their table's folder like any file.

// spareBytes is the room that no draft may begin to use, since its size is not known.
const spareBytes = 1 << 30

func (l *Lake) hasRoomForDraft() bool { return l.TempRoom()-spareBytes > l.drafted.Load() }

func (l *Lake) draftFolder() string { return filepath.Join(l.engine.Spill(), "drafts") + "/" }

func (l *Lake) isDraft(f File) bool { return strings.HasPrefix(f.Path, l.draftFolder()) }

// makeDraft is makeFile for a draft.
func (l *Lake) makeDraft(name string, write func(local string) (rows int64, err error)) (File, error) {
	if err := os.MkdirAll(l.draftFolder(), 0o700); err != nil {
		return File{}, engine.Explain(err)
	}
	path := l.draftFolder() + name
	rows, err := write(path)
	var info os.FileInfo
	if err == nil && rows > 0 {
		info, err = os.Stat(path)
	}
	if info == nil {
		_ = os.Remove(path) // it may never have been made
		return File{}, err
	}
	l.drafted.Add(info.Size())
	return File{Path: path, Rows: rows, Bytes: info.Size()}, nil
}

// DiscardDrafts removes those of some files that are drafts, and returns the others.
func (l *Lake) DiscardDrafts(files []File) (others []File) {
	for _, file := range files {
		if !l.isDraft(file) {
			others = append(others, file)
		} else if os.Remove(file.Path) == nil { // closing the lake removes what stays
			l.drafted.Add(-file.Bytes)
		}
	}
	return others
}

// Adopt returns files that Tx.AddFiles can add, for some that were written with Table.Draft. The drafts stay as they are.
func (l *Lake) Adopt(ctx context.Context, t Table, files []File) ([]File, error) {
	adopted := make([]File, len(files))
	group, copying := errgroup.WithContext(ctx)
	group.SetLimit(filesUnderWay)
	for i, file := range files {
		adopted[i] = file
		if !l.isDraft(file) {
			continue
		}
		group.Go(func() (err error) {
			adopted[i], err = l.makeFile(copying, t.Folder, filepath.Base(file.Path), func(local string) (int64, error) {
				return file.Rows, copyFile(local, file.Path)
			})
			adopted[i].Fields = file.Fields
			return err
		})
	}
	return adopted, group.Wait()
}

func copyFile(to, from string) error {
	source, err := os.Open(from)
	if err != nil {
		return engine.Explain(err)
	}
	defer source.Close()
	target, err := create(to)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return engine.Explain(errors.Join(err, target.Close()))
}
