package history

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/lakeferry/lakeferry/lake"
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
	// Lenient says that Closings may name versions which the history lacks.
	Lenient bool
}

// Drop frees the staged rows, and removes the written ones unless they were committed.
func (v Versions) Drop(ctx context.Context) error {
	return errors.Join(v.Closings.Drop(ctx), v.Inserts.Drop(ctx), v.Patches.Drop(ctx), v.Written.Drop(ctx))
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
	return lake.SelectAs(h.Table, version(stagedEvent(len(h.Live)), stagedEvent(len(h.Live)+eventWidth), value))
}

// Apply ends and adds versions. The error wraps lake.ErrDiverged if the open ones are not those that the changes name.
func (h History) Apply(ctx context.Context, tx *lake.Tx, v Versions) error {
	tx.UseAllThreads()
	patched, err := h.patch(ctx, tx, v)
	if err != nil {
		return err
	}
	var added string
	if v.Inserts.Rows() > 0 {
		added = h.selectNew(h.stagedValue) + " FROM " + v.Inserts.SQL() + " s"
	}
	var c closing
	switch {
	case v.Closings.Rows() == 0:
	case len(h.Key) > 0:
		c = h.closeByKey(v.Closings.SQL())
	default:
		c = h.closeByRow(v.Closings.SQL())
	}
	closed, err := h.write(ctx, tx, added, c)
	if err == nil && len(h.Key) > 0 && !v.Lenient {
		err = lake.ExpectRows(closed, v.Closings.Rows())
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
	files, err := tx.WriteQuery(ctx, h.Table, fmt.Sprintf("%s FROM %s t JOIN %s s ON %s WHERE t.%s",
		values, h.Table.Name.SQL(), v.Patches.SQL(), lake.MatchStaged(h.Table, h.positions(h.Key), keyAt, "="), OpenVersions))
	if err != nil {
		return nil, err
	}
	return files, lake.ExpectRows(lake.CountRows(files), v.Patches.Rows())
}

// closing is the SQL that ends some open versions. The zero closing ends none.
type closing struct {
	// remove deletes open versions, and restore is the query for the rows that take their place.
	remove, restore string
}

// closeByKey ends the open version of each key in a relation of closings.
func (h History) closeByKey(closings string) closing {
	match := lake.MatchStaged(h.Table, h.positions(h.Key), 0, "=")
	pairs := fmt.Sprintf("%s JOIN %s s ON %s", h.open(), closings, match)
	return closing{remove: h.removeOpen(closings, match), restore: h.selectEnded(pairs, stagedEvent(len(h.Key)))}
}

// closeByRow ends one equal open version for each row in a relation of closings, the latest first. It deletes all equal
// versions, and restores as open those that no closing is left for.
func (h History) closeByRow(closings string) closing {
	match := lake.MatchStaged(h.Table, h.Live, 0, "IS NOT DISTINCT FROM")
	names := lake.StagedColumns(len(h.Live))
	end := stagedEvent(len(h.Live))
	pairs := fmt.Sprintf(`
		(SELECT t.*, row_number() OVER (PARTITION BY %s ORDER BY %s DESC) AS "lakeferry rank" FROM %s SEMI JOIN %s s ON %s) t
		LEFT JOIN (SELECT *, row_number() OVER (PARTITION BY %s ORDER BY %s) AS rank FROM %[4]s s) s
		ON %[5]s AND s.rank = t."lakeferry rank"`,
		h.refs(), began.position, h.open(), closings, match, names, end.position)
	return closing{remove: h.removeOpen("(SELECT DISTINCT "+names+" FROM "+closings+")", match), restore: h.selectEnded(pairs, end)}
}

// open is the relation t of the open versions.
func (h History) open() string {
	return fmt.Sprintf("(FROM %s WHERE %s) t", h.Table.Name.SQL(), OpenVersions)
}

func (h History) removeOpen(closings, match string) string {
	return fmt.Sprintf("DELETE FROM %s t USING %s s WHERE %s AND t.%s", h.Table.Name.SQL(), closings, match, OpenVersions)
}

// selectEnded is the query for the versions t with an end. It leaves out a version that ends where it began, which
// nobody ever saw: its transaction came in several pieces.
func (h History) selectEnded(from string, end event) string {
	values := lake.SelectAs(h.Table, version(began, end, h.Table.Ref))
	return fmt.Sprintf("%s FROM %s WHERE %s IS DISTINCT FROM %s", values, from, end.position, began.position)
}

// write carries out a closing, and adds the versions of the query added unless that is "". It returns the number of open
// versions that it has deleted.
func (h History) write(ctx context.Context, tx *lake.Tx, added string, c closing) (deleted int64, err error) {
	queries := slices.DeleteFunc([]string{added, c.restore}, func(query string) bool { return query == "" })
	if len(queries) == 0 {
		return 0, nil
	}
	tx.Touch(h.Table.Folder)
	files, err := tx.WriteQuery(ctx, h.Table, strings.Join(queries, " UNION ALL "))
	if err == nil && c.remove != "" {
		deleted, err = tx.Count(ctx, c.remove)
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

// selectCopied is the query for the open versions that the rows of a relation begin.
func (h History) selectCopied(relation string, at Stamp) string {
	return lake.SelectAs(h.Table, version(at.event(Copy), event{}, h.stagedValue)) + " FROM " + relation + " s"
}

// Begin adds an open version for each copied row.
func (h History) Begin(ctx context.Context, tx *lake.Tx, copied Copied) error {
	tx.UseAllThreads()
	_, err := h.write(ctx, tx, h.selectCopied(copied.Rows(len(h.Live)), copied.At), closing{})
	return err
}

// Match makes the open versions equal to the copied rows, and touches only those that differ.
func (h History) Match(ctx context.Context, tx *lake.Tx, copied Copied) error {
	tx.UseAllThreads()
	names := lake.StagedColumns(len(h.Live))
	// For each distinct row, n says how many times more the copy has it than the history.
	surplus := tx.TempTable("surplus")
	err := tx.Exec(ctx, fmt.Sprintf(`
		CREATE TEMP TABLE %s AS SELECT %s, sum(n)::BIGINT AS n
		FROM (SELECT *, 1 AS n FROM %s UNION ALL SELECT %s, -1 FROM %s t WHERE t.%s) GROUP BY %[2]s HAVING sum(n) <> 0`,
		surplus, names, copied.Rows(len(h.Live)), h.refs(), h.Table.Name.SQL(), OpenVersions))
	if err != nil {
		return err
	}
	repeated := func(times string) string {
		return fmt.Sprintf("(SELECT *, unnest(range(%s)) FROM %s WHERE %[1]s > 0)", times, surplus)
	}
	end := copied.At.event(Copy)
	closings := fmt.Sprintf("(FROM (SELECT %s, %s, %s, %s FROM %s) closings(%s))",
		names, end.op, end.time, end.position, repeated("-n"), lake.StagedColumns(len(h.Live)+eventWidth))
	if _, err := h.write(ctx, tx, h.selectCopied(repeated("n"), copied.At), h.closeByRow(closings)); err != nil {
		return err
	}
	return tx.Exec(ctx, "DROP TABLE "+surplus)
}
