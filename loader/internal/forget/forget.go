// Package forget removes the rows of one source table that only the lake holds, from all lake tables that have any.
//
// Each lake table is read under the mirror's present column names and types, so one condition serves them all. Rows are
// found by their ids, and the condition is in no statement that writes.
package forget

import (
	"context"
	"fmt"
	"slices"

	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/lake/vortex"
	"github.com/lakeferry/lakeferry/loader/internal/state"
)

// Counts says what a condition matches.
type Counts struct {
	// Tables holds every lake table that was searched.
	Tables []TableCount
	// Originals counts the originals of unfit values that go.
	Originals int64
	// Following counts the mirror's rows that match, and that stay because the source has them.
	Following int64
	// Warnings says what the condition may have missed.
	Warnings []string
}

// TableCount counts the rows that go from one lake table.
type TableCount struct {
	Name lake.Name
	Rows int64
}

// Any reports whether anything goes.
func (c Counts) Any() bool {
	return c.Originals > 0 || slices.ContainsFunc(c.Tables, func(t TableCount) bool { return t.Rows > 0 })
}

// Search is the rows that match a condition, as one workspace sees them.
type Search struct {
	Counts

	w         lake.Workspace
	catalog   lake.Catalog
	state     *state.State
	record    state.Record
	condition Condition
	holders   []*holder
	// originals holds the lake.RowID of those that go. It is nil if the table has none.
	originals *lake.Staged
}

// Find searches the lake tables of one of a pipeline's records.
func Find(ctx context.Context, w lake.Workspace, pipeline *state.State, record state.Record, condition Condition) (_ *Search, err error) {
	s := &Search{w: w, state: pipeline, record: record, condition: condition}
	if s.catalog, err = w.Lake().Catalog(ctx); err != nil {
		return nil, err
	}
	if record.Vortex != nil {
		if err := vortex.Load(ctx, w.Lake()); err != nil {
			return nil, err
		}
	}
	if s.holders, err = holdersOf(ctx, w, record, s.catalog); err != nil {
		return nil, err
	}
	for _, h := range s.holders {
		if err := s.match(ctx, h); err != nil {
			return nil, fmt.Errorf("search %s: %w", h, blame(err))
		}
	}
	if err := s.findOriginals(ctx); err != nil {
		return nil, fmt.Errorf("search the originals of unfit values: %w", blame(err))
	}
	return s, s.noteDoubts(ctx)
}

// match stages and counts the rows of one lake table.
func (s *Search) match(ctx context.Context, h *holder) (err error) {
	for i, part := range h.parts {
		query := fmt.Sprintf("SELECT %s, %s, %s FROM (%s) WHERE %s", lake.RowID, stays, keyText, h.selectOwn(s.record, part), s.condition.sql())
		if i == 0 {
			h.matching, err = s.w.StageQuery(ctx, query)
		} else {
			err = h.matching.Append(ctx, query)
		}
		if err != nil {
			return err
		}
	}
	if h.going, err = s.w.Count(ctx, "SELECT count(*) FROM "+h.goingRows()); err != nil {
		return err
	}
	s.Tables = append(s.Tables, TableCount{h.table.Name, h.going})
	if h.isMirror {
		s.Following = h.matching.Rows() - h.going
	}
	return nil
}

// Remove deletes what a search in the transaction's workspace has found, and returns the state's part in the commit.
//
// That is behind the fence: a copy that is under way has read the table's kept rows, and would put them back.
func (s *Search) Remove(ctx context.Context, tx *lake.Tx) (change state.Amendment, err error) {
	change.Fence = s.Any()
	for _, h := range s.holders {
		switch {
		case h.going == 0:
		case h.isMirror && s.record.Vortex != nil:
			change.Records, err = s.rewriteVortex(ctx, tx, h)
		default:
			err = deleteIDs(ctx, tx, h.table, h.goingRows(), h.going)
		}
		if err != nil {
			return change, fmt.Errorf("remove rows from %s: %w", h, err)
		}
	}
	if s.Originals == 0 {
		return change, nil
	}
	name := s.state.OriginalsTable()
	table := lake.Table{Name: name, Columns: state.OriginalColumns(), Folder: s.catalog.FolderOf(name)}
	if err := deleteIDs(ctx, tx, table, s.originals.SQL(), s.Originals); err != nil {
		return change, fmt.Errorf("remove the originals of unfit values: %w", err)
	}
	return change, nil
}

func deleteIDs(ctx context.Context, tx *lake.Tx, t lake.Table, ids string, want int64) error {
	picked, err := tx.PickIDs(ctx, ids, lake.AllRows(t))
	if err != nil {
		return err
	}
	deleted, err := picked.Delete(ctx)
	if err != nil {
		return err
	}
	return lake.ExpectRows(deleted, want)
}
