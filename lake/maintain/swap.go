package maintain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/internal/store"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/lake/internal/meta"
	"github.com/lakeferry/lakeferry/lake/maintain/internal/compaction"
)

// swap is one attempt at the commit that puts the files of some rewrites in place of the old ones.
type swap struct {
	tx *lake.Tx
	// inDoubt is set after a failed COMMIT. The files that it was to add may be part of the lake, and must be kept.
	inDoubt bool
	// added counts, by table id, the rows that the transaction has added.
	added map[int64]int64
}

func commitRewrites(ctx context.Context, l *lake.Lake, batch []*rewrite, opts CompactOptions) error {
	var inDoubt bool
	_, err := l.Transact(ctx, meta.CompactionMessage, func(tx *lake.Tx) error {
		err := swap{tx: tx, inDoubt: inDoubt, added: map[int64]int64{}}.apply(ctx, batch, opts)
		inDoubt = inDoubt || err == nil
		return err
	})
	if err != nil && !inDoubt {
		for _, r := range batch {
			l.Discard(r.written)
		}
	}
	return err
}

func (s swap) apply(ctx context.Context, batch []*rewrite, opts CompactOptions) error {
	// This fixes the transaction's snapshot. What is read next is no older, and if it is newer, the commit loses a race.
	if _, err := lake.CurrentSnapshot(ctx, s.tx); err != nil {
		return err
	}
	found, surveyErr := survey(ctx, s.tx.Lake(), tablesOf(batch))
	shapes, err := readShapes(ctx, s.tx.Lake())
	if err := errors.Join(surveyErr, err); err != nil {
		return err
	}
	for _, r := range batch {
		now := found[r.table.Name.Folded()]
		files := r.remaining(now.files, opts.Outdated)
		allowed, allowErr := opts.allows(ctx, r.table.Name)
		overtaken, err := s.overtaken(ctx, r, files)
		if err := cmp.Or(allowErr, err); err != nil {
			return err
		}
		if len(files) == 0 || !allowed || overtaken || now.id != r.id || shapes[r.id] != r.shape {
			s.dropWritten(r)
			r.files = nil
			continue
		}
		s.tx.MayScan(r.table, r.files.Rows())
		stale, err := s.catchUp(ctx, r, files)
		if err == nil {
			err = s.replace(ctx, r, stale)
		}
		if err != nil {
			return r.explain(err)
		}
	}
	return nil
}

// overtaken reports whether a purge may have come between a rewrite's copy and its swap. That has taken the copy for an
// orphan, or has rewritten or removed one of the old files, whose deleted values the copy would bring back as stale rows.
func (s swap) overtaken(ctx context.Context, r *rewrite, remaining compaction.Group) (bool, error) {
	if len(remaining) == 0 {
		return false, nil
	}
	for _, file := range lake.Paths(r.written) {
		exists := false
		if err := s.tx.Lake().Store().List(ctx, file, func(store.File) { exists = true }); err != nil || !exists {
			return true, err
		}
	}
	if remaining.Covers(r.files) {
		return false, nil
	}
	untouched, err := s.tx.Lake().Count(ctx, fmt.Sprintf(`
		SELECT count(*) FROM %[1]s.ducklake_data_file LEFT JOIN %[1]s.ducklake_snapshot_changes ON snapshot_id = end_snapshot
		WHERE table_id = %[2]d AND parse_filename(path) IN (%[3]s) AND commit_message IS DISTINCT FROM %[4]s`,
		meta.Schema, r.id, namesOf(r.files), duck.Literal(meta.CompactionMessage)))
	return untouched < int64(len(r.files)), err
}

func (s swap) dropWritten(r *rewrite) {
	s.discard(r.written)
	r.written = nil
}

func (s swap) discard(files []lake.File) {
	if !s.inDoubt {
		s.tx.Lake().Discard(files)
	}
}

// remaining returns the rewrite's files as they are now, or none if that leaves nothing to gain.
func (r *rewrite) remaining(now []compaction.File, outdated map[string]bool) compaction.Group {
	if len(r.files) > 0 && r.shape.hidesFilename && r.shape.hidesRowID {
		return now
	}
	byName := make(map[string]compaction.File, len(now))
	for _, f := range now {
		byName[f.Name] = f
	}
	var files compaction.Group
	for _, before := range r.files {
		if f, ok := byName[before.Name]; ok {
			files = append(files, f)
		}
	}
	if len(files) == 1 && files.Deleted() == 0 && files[0].Layout == r.table.Layout.Tag() && !outdated[files[0].Name] {
		return nil
	}
	return files
}

// catchUp takes a rewrite to its files as they are now, and returns the written rows that have been deleted since.
func (s swap) catchUp(ctx context.Context, r *rewrite, files compaction.Group) (staleRows, error) {
	grown := !r.files.Covers(files)
	r.files = files
	if !grown {
		stale, exact, err := r.findStale(ctx, s.tx)
		if err != nil {
			return staleRows{}, err
		}
		if exact {
			// DuckLake at once removes an added file whose rows all go, and the transaction could not be replayed.
			s.discard(slices.DeleteFunc(slices.Clone(r.written), func(f lake.File) bool { return !stale.fills(f) }))
			r.written = slices.DeleteFunc(r.written, stale.fills)
			return stale, nil
		}
	}
	// Only under the catalog lock is a second copy sure to stay right.
	s.dropWritten(r)
	return staleRows{}, r.write(ctx, s.tx)
}

// errChanged means that a writer which does not take the catalog lock has got in between.
var errChanged = errors.New("another writer has changed its rows meanwhile")

// replace swaps the rows. Rows only ever leave a file, so if as many go as are left of the copy, they are the same ones.
func (s swap) replace(ctx context.Context, r *rewrite, stale staleRows) error {
	s.tx.Touch(r.table.Folder)
	deleted, err := s.tx.Count(ctx, "DELETE FROM "+r.table.Name.SQL()+" WHERE "+r.shape.rowsOf(r.files))
	r.trim()
	if err != nil {
		return err
	}
	if err := s.tx.AddFiles(ctx, r.table, r.written); err != nil {
		return err
	}
	copied := lake.CountRows(r.written)
	dropped, err := stale.delete(ctx, s.tx, r, s.added[r.id])
	s.added[r.id] += copied
	if err == nil && deleted != copied-dropped {
		return errChanged
	}
	return err
}
