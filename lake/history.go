package lake

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/lakeferry/lakeferry/internal/duck"
)

// VersionColumns returns the first columns of a table of versions. They are part of the state format.
func VersionColumns() []Column {
	return []Column{
		{"_op", "VARCHAR"}, {"_valid_from", "TIMESTAMPTZ"}, {"_valid_from_lsn", "BIGINT"},
		{"_end_op", "VARCHAR"}, {"_valid_to", "TIMESTAMPTZ"}, {"_valid_to_lsn", "BIGINT"},
	}
}

// The positions of those columns. A version's beginning and its end each take stampWidth of them.
const (
	fromLSN, endOp, toLSN = 2, 3, 5
	stampWidth            = 3
)

// OpenVersions is the condition that a version has not ended.
const OpenVersions = "_valid_to_lsn IS NULL"

// History is a table that keeps every version of another's rows. Those that are open equal that mirror's.
type History struct {
	Table
	// Live holds the position in Columns of each of the mirror's columns. The others are ones that it once had.
	Live []int
	// Key lists the mirror's columns that identify a row. Without any, it is a multiset.
	Key []int
}

// Versions is what some changes do to a History. In the staged rows a stamp is an operation, a time and a position.
type Versions struct {
	// Closings holds the key, or the whole row, of each open version that ends, and the stamp of its end.
	Closings *Staged
	// Inserts holds new versions: the mirror's columns, and the stamps of their beginning and end.
	Inserts *Staged
	// Written holds more of them, under the same condition as in a Merge.
	Written *Written
	// Patches holds new versions that take values from an open one. Key and flags follow, as in a Merge.
	Patches *Staged
	Kept    []int
	// Lenient says that Closings may name versions which the table lacks.
	Lenient bool
}

// Drop frees the staged rows.
func (v Versions) Drop(ctx context.Context) error {
	return errors.Join(v.Closings.Drop(ctx), v.Inserts.Drop(ctx), v.Patches.Drop(ctx), v.Written.Drop(ctx))
}

// AsStaged returns the table with its columns in the order of a new version's, for Lake.Write. It returns false if the
// table has columns that new versions lack.
func (h History) AsStaged() (Table, bool) {
	t := h.Table
	t.Columns = nil
	for _, column := range h.Live {
		t.Columns = append(t.Columns, h.Columns[column])
	}
	t.Columns = append(t.Columns, h.Columns[:2*stampWidth]...)
	return t, len(t.Columns) == len(h.Columns)
}

// positions turns columns of the mirror into the history's.
func (h History) positions(columns []int) []int {
	own := make([]int, len(columns))
	for i, column := range columns {
		own[i] = h.Live[column]
	}
	return own
}

// staged is the value of a column in a new version s.
func (h History) staged(column int) string {
	if column < 2*stampWidth {
		return "s." + StagedColumn(len(h.Live)+column)
	}
	if live := slices.Index(h.Live, column); live >= 0 {
		return "s." + StagedColumn(live)
	}
	return ""
}

// AddVersions ends and adds versions. The error wraps ErrDiverged if the open ones are not those that the changes name.
func (tx *Tx) AddVersions(ctx context.Context, h History, v Versions) error {
	tx.UseAllThreads()
	patched, err := tx.patchVersions(ctx, h, v)
	if err != nil {
		return err
	}
	var added, closings string
	if v.Inserts.Rows() > 0 {
		added = SelectAs(h.Table, h.staged) + " FROM " + v.Inserts.SQL() + " s"
	}
	if v.Closings.Rows() > 0 {
		closings = v.Closings.SQL()
	}
	closed, err := tx.turnOver(ctx, h, h.Key, closings, added)
	if err == nil && closings != "" && len(h.Key) > 0 && !v.Lenient {
		err = ExpectRows(closed, v.Closings.Rows())
	}
	if err != nil {
		return err
	}
	return tx.AddFiles(ctx, h.Table, append(patched, v.Written.Files(tx)...))
}

func (tx *Tx) patchVersions(ctx context.Context, h History, v Versions) ([]File, error) {
	if v.Patches.Rows() == 0 {
		return nil, nil
	}
	origin := len(h.Live) + 2*stampWidth
	values := SelectAs(h.Table, func(column int) string {
		if k := slices.Index(h.positions(v.Kept), column); k >= 0 {
			return fmt.Sprintf("CASE WHEN s.%s THEN %s ELSE %s END", StagedColumn(origin+len(h.Key)+k), h.Ref(column), h.staged(column))
		}
		return h.staged(column)
	})
	files, err := tx.WriteQuery(ctx, h.Table, fmt.Sprintf("%s FROM %s t JOIN %s s ON %s WHERE t.%s",
		values, h.Name.SQL(), v.Patches.SQL(), MatchStaged(h.Table, h.positions(h.Key), origin, "="), OpenVersions))
	if err != nil {
		return nil, err
	}
	return files, ExpectRows(CountRows(files), v.Patches.Rows())
}

// turnOver ends the open versions that the relation closings names, and adds those that the query added yields. Either
// may be "". It returns how many open versions it has taken out to do so.
//
// A version that ends where it began was never seen by anyone: its transaction came in several pieces.
func (tx *Tx) turnOver(ctx context.Context, h History, key []int, closings, added string) (taken int64, err error) {
	var queries []string
	var remove string
	if added != "" {
		queries = append(queries, added)
	}
	if closings != "" {
		columns, operator := h.positions(key), "="
		if len(key) == 0 {
			columns, operator = h.Live, "IS NOT DISTINCT FROM"
		}
		match, names := MatchStaged(h.Table, columns, 0, operator), StagedColumns(len(columns))
		open := fmt.Sprintf("(FROM %s WHERE %s) t", h.Name.SQL(), OpenVersions)
		pairs, named := fmt.Sprintf("%s JOIN %s s ON %s", open, closings, match), closings
		if len(key) == 0 {
			// All equal versions are taken out, and as many as there are closings come back ended.
			owns := make([]string, len(columns))
			for i, column := range columns {
				owns[i] = h.Ref(column)
			}
			pairs = fmt.Sprintf(`(SELECT t.*, row_number() OVER (PARTITION BY %s ORDER BY %s DESC) AS "lakeferry rank" FROM %s SEMI JOIN %s s ON %s) t
				LEFT JOIN (SELECT *, row_number() OVER (PARTITION BY %s ORDER BY %s) AS rank FROM %[4]s) s ON %[5]s AND s.rank = t."lakeferry rank"`,
				strings.Join(owns, ", "), h.Ref(fromLSN), open, closings, match, names, StagedColumn(len(columns)+fromLSN))
			named = "(SELECT DISTINCT " + names + " FROM " + closings + ")"
		}
		ended := func(column int) string {
			if column >= endOp && column <= toLSN {
				return "s." + StagedColumn(len(columns)+column-endOp)
			}
			return h.Ref(column)
		}
		queries = append(queries, fmt.Sprintf("%s FROM %s WHERE %s IS DISTINCT FROM %s", SelectAs(h.Table, ended), pairs, ended(toLSN), h.Ref(fromLSN)))
		remove = fmt.Sprintf("DELETE FROM %s t USING %s s WHERE %s AND t.%s", h.Name.SQL(), named, match, OpenVersions)
	}
	if len(queries) == 0 {
		return 0, nil
	}
	tx.Touch(h.Folder)
	files, err := tx.WriteQuery(ctx, h.Table, strings.Join(queries, " UNION ALL "))
	if err == nil && remove != "" {
		taken, err = tx.Count(ctx, remove)
	}
	if err != nil {
		return 0, err
	}
	return taken, tx.AddFiles(ctx, h.Table, files)
}

func (s Stamp) values(operation string) []string {
	return []string{duck.Literal(operation), s.timeSQL(), strconv.FormatUint(s.Position, 10)}
}

// EndVersions ends all open versions in a region of the mirror.
func (tx *Tx) EndVersions(ctx context.Context, h History, region Region, operation string, at Stamp) error {
	tx.UseAllThreads()
	own := Region{isNull(toLSN)}
	for _, limit := range region {
		limit.Columns = h.positions(limit.Columns)
		own = append(own, limit)
	}
	end := at.values(operation)
	return tx.replaceRegion(ctx, h.Table, own, h.Ref(fromLSN)+" <> "+end[fromLSN], func(column int) string {
		if column >= endOp && column <= toLSN {
			return end[column-endOp]
		}
		return h.Ref(column)
	})
}

// copyOperation begins or ends a version of which it is only known that a copy has it or lacks it.
const copyOperation = "copy"

// beginning is the query for the versions that the rows of a relation begin.
func (h History) beginning(relation string, at Stamp) string {
	return SelectAs(h.Table, func(column int) string {
		switch {
		case column < endOp:
			return at.values(copyOperation)[column]
		case column <= toLSN:
			return ""
		}
		return h.staged(column)
	}) + " FROM " + relation + " s"
}

// BeginVersions adds an open version for each copied row.
func (tx *Tx) BeginVersions(ctx context.Context, h History, copied Copied) error {
	tx.UseAllThreads()
	_, err := tx.turnOver(ctx, h, nil, "", h.beginning(copied.rows(len(h.Live)), copied.At))
	return err
}

// MatchVersions makes the open versions equal to the copied rows, and touches only those that differ.
func (tx *Tx) MatchVersions(ctx context.Context, h History, copied Copied) error {
	tx.UseAllThreads()
	owns := make([]string, len(h.Live))
	for i, column := range h.Live {
		owns[i] = h.Ref(column)
	}
	surplus, names := duck.Ident("temp", "main", tx.lake.UniqueName("surplus")), StagedColumns(len(h.Live))
	err := tx.Exec(ctx, fmt.Sprintf(`
		CREATE TEMP TABLE %s AS SELECT %s, sum(n)::BIGINT AS n
		FROM (SELECT *, 1 AS n FROM %s UNION ALL SELECT %s, -1 FROM %s t WHERE t.%s) GROUP BY %[2]s HAVING sum(n) <> 0`,
		surplus, names, copied.rows(len(h.Live)), strings.Join(owns, ", "), h.Name.SQL(), OpenVersions))
	if err != nil {
		return err
	}
	times := func(n string) string {
		return fmt.Sprintf("(SELECT *, unnest(range(%s)) FROM %s WHERE %[1]s > 0)", n, surplus)
	}
	end := copied.At.values(copyOperation)
	for i := range end {
		end[i] += " AS " + StagedColumn(len(h.Live)+i)
	}
	closings := fmt.Sprintf("(SELECT %s, %s FROM %s)", names, strings.Join(end, ", "), times("-n"))
	if _, err := tx.turnOver(ctx, h, nil, closings, h.beginning(times("n"), copied.At)); err != nil {
		return err
	}
	return tx.Exec(ctx, "DROP TABLE "+surplus)
}

// LastPosition returns the highest position in a table of versions, or 0.
func (l *Lake) LastPosition(ctx context.Context, history Name) (uint64, error) {
	last, err := l.Count(ctx, "SELECT coalesce(max(greatest(_valid_from_lsn, _valid_to_lsn)), 0) FROM "+history.SQL())
	return uint64(last), err
}
