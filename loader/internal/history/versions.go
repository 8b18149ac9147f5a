package history

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/diff"
)

// Versions is what a batch of changes does to a History. In its rows an event is an operation, a time and a position.
type Versions struct {
	// Closings holds the key, or else the whole row, of each open version that ends, and then the event that ends it.
	Closings *lake.Staged
	// Inserts holds new versions: the mirror's columns, and then the events that begin and end each.
	Inserts *lake.Staged
	// Written holds more new versions, under the same condition as in a lake.Merge.
	Written *lake.Written
	// Patches holds new versions that take some values from an open one. After the columns of Inserts come that
	// version's key, and then for each of the mirror's columns in Unsent a BOOLEAN that says whether to take it.
	Patches *lake.Staged
	Unsent  []int
	// Absent counts the keys among Closings that must have no open version.
	Absent int64
	// Lenient says that Closings may name versions which the history lacks.
	Lenient bool
}

// AsStaged returns the table with its columns in the order of a new version's, for lake.Lake.Write. It returns false if
// the table has columns that new versions lack.
func (h History) AsStaged() (lake.Table, bool) {
	t := h.Table
	t.Columns = nil
	for _, column := range h.Live {
		t.Columns = append(t.Columns, h.Table.Columns[column])
	}
	t.Columns = append(t.Columns, h.Table.Columns[:versionColumns]...)
	return t, len(t.Columns) == len(h.Table.Columns)
}

// selectNew is the select list for a new version in the staged row s.
func (h History) selectNew(value func(column int) string) string {
	return lake.SelectAs(h.Table, version(stagedEvent(len(h.Live)), stagedEvent(len(h.Live)+EventWidth), value))
}

// Apply ends and adds versions. The error wraps lake.ErrDiverged if the open ones are not those that the changes name.
func (h History) Apply(ctx context.Context, tx *lake.Tx, v Versions) error {
	tx.UseAllThreads()
	patched, err := h.patch(ctx, tx, v)
	if err != nil {
		return err
	}
	var added []string
	if v.Inserts.Rows() > 0 {
		added = append(added, h.selectNew(h.stagedValue)+" FROM "+v.Inserts.SQL()+" s")
	}
	var c closing
	switch {
	case v.Closings.Rows() == 0:
	case len(h.Key) > 0:
		c, err = h.closeByKey(ctx, tx, v.Closings)
	default:
		c, err = h.closeByRow(ctx, tx, v.Closings)
	}
	if err != nil {
		return err
	}
	closed, err := h.write(ctx, tx, added, c)
	if err == nil && len(h.Key) > 0 && !v.Lenient {
		err = lake.ExpectRows(closed, v.Closings.Rows()-v.Absent)
	}
	if err != nil {
		return err
	}
	return tx.AddFiles(ctx, h.Table, append(patched, v.Written.Files(tx)...))
}

// patch writes the new versions that take values from open ones, while those are still open.
func (h History) patch(ctx context.Context, tx *lake.Tx, v Versions) ([]lake.File, error) {
	if v.Patches.Rows() == 0 {
		return nil, nil
	}
	keyAt := len(h.Live) + versionColumns
	flagsAt := keyAt + len(h.Key)
	unsent := h.positions(v.Unsent)
	values := h.selectNew(func(column int) string {
		if i := slices.Index(unsent, column); i >= 0 {
			return fmt.Sprintf("CASE WHEN %s THEN %s ELSE %s END", staged(flagsAt+i), h.Table.Ref(column), h.stagedValue(column))
		}
		return h.stagedValue(column)
	})
	pieces, err := tx.Workspace().Pieces(ctx, v.Patches, h.Table, h.positions(h.Key), keyAt)
	if err != nil {
		return nil, err
	}
	var queries []string
	for _, piece := range pieces {
		queries = append(queries, values+" FROM "+h.joinOpen(piece, keyAt))
	}
	files, err := tx.Workspace().WriteQueries(ctx, h.Table, queries)
	if err != nil {
		return nil, err
	}
	return files, lake.ExpectRows(lake.CountRows(files), v.Patches.Rows())
}

// joinOpen joins the open versions t with the rows s of a piece that has their keys from a column on.
func (h History) joinOpen(piece lake.Piece, keyAt int) string {
	open := lake.Streamed("FROM " + h.Table.Name.SQL() + " t WHERE " + OpenVersions + " AND " + piece.Within)
	return fmt.Sprintf("%s t JOIN %s s ON %s", open, piece.Rows, lake.MatchStaged(h.Table, h.positions(h.Key), keyAt))
}

// closing ends some open versions. The zero closing ends none.
type closing struct {
	// restore holds the queries for the versions with their ends, and remove then deletes and counts the open ones.
	restore []string
	remove  func(context.Context) (int64, error)
}

// closeByKey ends the open version of each key among some closings.
func (h History) closeByKey(ctx context.Context, tx *lake.Tx, closings *lake.Staged) (closing, error) {
	key := h.positions(h.Key)
	pieces, err := tx.Workspace().Pieces(ctx, closings, h.Table, key, 0)
	c := closing{remove: func(ctx context.Context) (int64, error) {
		return tx.DeleteUsing(ctx, h.Table, pieces, lake.MatchStaged(h.Table, key, 0)+" AND t."+OpenVersions)
	}}
	for _, piece := range pieces {
		c.restore = append(c.restore, h.selectEnded(h.joinOpen(piece, 0), stagedEvent(len(h.Key))))
	}
	return c, err
}

// closeByRow ends one equal open version for each of some closings. The earliest of those ends the latest version.
func (h History) closeByRow(ctx context.Context, tx *lake.Tx, closings *lake.Staged) (closing, error) {
	picked, err := tx.PickEach(ctx, closings, EventWidth, h.openVersions())
	if err != nil {
		return closing{}, err
	}
	return h.closePicked(ctx, tx, picked, stagedEvent(len(h.Live)))
}

// openVersions has the latest of equal versions picked first.
func (h History) openVersions() lake.Candidates {
	return lake.Candidates{Table: h.Table, Columns: h.Live, Where: OpenVersions, Order: "-" + began.position}
}

// closePicked ends some open versions with an event, which knows each one's row among the ids as s.
func (h History) closePicked(ctx context.Context, tx *lake.Tx, picked *lake.Picked, end event) (closing, error) {
	c := closing{remove: picked.Delete}
	spans, err := tx.Workspace().Spans(ctx, picked.IDs)
	for _, span := range spans {
		c.restore = append(c.restore, h.selectEnded(span.Join(picked.Rows, picked.IDs), end))
	}
	return c, err
}

// selectEnded is the query for the versions t with an end. It leaves out a version that ends where it began, which
// nobody ever saw: its transaction came in several pieces.
func (h History) selectEnded(from string, end event) string {
	values := lake.SelectAs(h.Table, version(began, end, h.Table.Ref))
	return fmt.Sprintf("%s FROM %s WHERE %s IS DISTINCT FROM %s", values, from, end.position, began.position)
}

// write carries out a closing, and adds the versions of some queries. It returns the number of open versions that it has deleted.
func (h History) write(ctx context.Context, tx *lake.Tx, added []string, c closing) (deleted int64, err error) {
	queries := slices.Concat(added, c.restore)
	if len(added) == 1 && len(c.restore) == 1 {
		queries = []string{strings.Join(queries, " UNION ALL ")} // one file is enough
	}
	tx.Touch(h.Table.Folder)
	files, err := tx.Workspace().WriteQueries(ctx, h.Table, queries)
	if err == nil && c.remove != nil {
		deleted, err = c.remove(ctx)
	}
	if err != nil {
		return 0, err
	}
	return deleted, tx.AddFiles(ctx, h.Table, files)
}

// End ends all open versions in a region of the mirror.
func (h History) End(ctx context.Context, tx *lake.Tx, region lake.Region, op Operation, at Stamp) error {
	open := lake.Region{lake.IsNull(endPosition)}
	for _, limit := range region {
		limit.Columns = h.positions(limit.Columns)
		open = append(open, limit)
	}
	end := at.event(op)
	return tx.Update(ctx, h.Table, open, began.position+" <> "+end.position, version(began, end, h.Table.Ref))
}

// selectCopied is the select list for the open version that a row begins, which has an alias and staged names.
func (h History) selectCopied(alias string, at Stamp) string {
	return lake.SelectAs(h.Table, version(at.event(Copy), event{}, func(column int) string { return h.valueIn(alias, column) }))
}

// Begin adds an open version for each copied row.
func (h History) Begin(ctx context.Context, tx *lake.Tx, copied Copied) error {
	if done, err := h.beginFromPages(ctx, tx, copied); done || err != nil {
		return err
	}
	tx.UseAllThreads()
	parts, err := copied.split(ctx, tx)
	if err != nil {
		return err
	}
	var queries []string
	for _, part := range parts {
		queries = append(queries, h.selectCopied("s", copied.At)+" FROM "+part.Rows(len(h.Live))+" s")
	}
	_, err = h.write(ctx, tx, queries, closing{})
	return err
}

// Match makes the open versions equal to the copied rows, and touches only those that differ. The columns of key, if there
// are any, tell the mirror's rows apart. If keys is not nil, the versions that have none of them there are left as they are.
func (h History) Match(ctx context.Context, tx *lake.Tx, copied Copied, key []int, keys *lake.Staged) error {
	tx.UseAllThreads()
	w := tx.Workspace()
	mirrored := lake.Table{Name: h.Table.Name, Columns: h.liveColumns()}
	open := diff.AsIs(mirrored, OpenVersions)
	open.Turn = began.position
	comparison := diff.Comparison{Columns: mirrored.Columns, Key: key}
	var err error
	if comparison.Held, err = open.Side(ctx, w, mirrored, key, keys); err != nil {
		return err
	}
	if comparison.Copied, err = copied.side(ctx, w, len(h.Live)); err != nil {
		return err
	}
	difference, err := comparison.Find(ctx, w)
	if err != nil {
		return err
	}
	defer difference.Drop(ctx)
	added, err := difference.SelectAdded(ctx, w, h.selectCopied("t", copied.At))
	if err != nil {
		return err
	}
	c, err := h.closeIDs(ctx, tx, difference, copied.At.event(Copy))
	if err == nil {
		_, err = h.write(ctx, tx, added, c)
	}
	return err
}

// closeIDs ends the open versions that a difference removes.
func (h History) closeIDs(ctx context.Context, tx *lake.Tx, difference *diff.Difference, end event) (closing, error) {
	if difference.Removed == 0 {
		return closing{}, nil
	}
	picked, err := tx.PickIDs(ctx, difference.RemovedIDs(), h.openVersions())
	if err != nil {
		return closing{}, err
	}
	return h.closePicked(ctx, tx, picked, end)
}
