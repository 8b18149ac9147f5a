package lake

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Archive holds, outside the lake, the rows that a table has gathered and that the source may have deleted since, in
// order to match them with a copy. It must be dropped.
//
// Each old row pairs with at most one copied row, so equal rows are counted.
type Archive struct {
	lake   *Lake
	old    Predecessor
	copied Copied
	// gathered and fresh hold the old and the copied rows, and pairs the row ids of those that are the same.
	gathered, fresh, pairs *Staged
}

// Gather reads a predecessor's rows. With near it leaves out those that can pair with no copied row.
func (l *Lake) Gather(ctx context.Context, old Predecessor, copied Copied, near bool) (_ *Archive, err error) {
	a := &Archive{lake: l, old: old, copied: copied}
	defer func() {
		if err != nil {
			err = errors.Join(err, a.Drop(ctx))
		}
	}()
	fresh := "FROM " + copied.rows(len(copied.Table.Columns))
	if copied.InVortex {
		if fresh, err = l.selectVortex(ctx, copied.Table, copied.Vortex); err != nil {
			return nil, err
		}
	}
	if a.fresh, err = l.scratch(ctx, fresh); err != nil {
		return nil, err
	}
	gathered := "FROM " + old.rows(copied.Table)
	if passes := a.passes(); near && len(passes[len(passes)-1]) > 0 {
		loosest := a.fingerprint(passes[len(passes)-1], false)
		gathered += fmt.Sprintf(" WHERE hash(%[1]s) IN (SELECT hash(%[1]s) FROM %[2]s)", strings.Join(loosest, ", "), a.fresh.table)
	}
	if a.gathered, err = l.scratch(ctx, gathered); err != nil {
		return nil, err
	}
	a.pairs, err = l.scratch(ctx, "SELECT 0::BIGINT AS old, 0::BIGINT AS fresh WHERE false")
	return a, err
}

// Drop frees the archive.
func (a *Archive) Drop(ctx context.Context) error {
	return errors.Join(a.gathered.Drop(ctx), a.fresh.Drop(ctx), a.pairs.Drop(ctx))
}

// Add appends whole rows.
func (a *Archive) Add(ctx context.Context, rows *Staged) error {
	if rows.empty() {
		return nil
	}
	return exec(ctx, a.lake.db, "INSERT INTO "+a.gathered.table+" FROM "+rows.table)
}

// Clear removes all rows.
func (a *Archive) Clear(ctx context.Context) error {
	return exec(ctx, a.lake.db, "DELETE FROM "+a.gathered.table)
}

// Criterion is a condition on rows that somebody else evaluates.
type Criterion struct {
	// Columns lists those that it reads, and Print gives the expression for the text of one, from that for its value.
	Columns []int
	Print   func(column int, value string) string
	// Meeting takes the texts of some rows, by column and with nil for NULL, and returns the numbers of those that meet it.
	Meeting func(rows int, columns [][][]byte) ([]int32, error)
}

// judgedAtOnce limits the distinct values that a Criterion is asked about in one call.
const judgedAtOnce = 50_000

// Remove takes out the rows that meet a criterion, unless they lie in one of the regions to spare.
func (a *Archive) Remove(ctx context.Context, criterion Criterion, spare []Region) (err error) {
	values, texts := []string{"true AS judged"}, []string{"rowid"}
	for _, column := range criterion.Columns {
		values = append(values, stagedColumn(column))
		texts = append(texts, "encode("+criterion.Print(column, stagedColumn(column))+")")
	}
	distinct, err := a.lake.scratch(ctx, "SELECT DISTINCT "+strings.Join(values, ", ")+" FROM "+a.gathered.table)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, distinct.Drop(ctx)) }()
	for first := int64(0); first < distinct.rows; first += judgedAtOnce {
		page := fmt.Sprintf("rowid >= %d AND rowid < %d", first, first+judgedAtOnce)
		meeting, err := a.judge(ctx, criterion, fmt.Sprintf("SELECT %s FROM %s WHERE %s", strings.Join(texts, ", "), distinct.table, page))
		if err != nil {
			return err
		}
		err = exec(ctx, a.lake.db, fmt.Sprintf("DELETE FROM %s WHERE %s AND rowid NOT IN (SELECT TRY_CAST(unnest(string_split('-1%s', ',')) AS BIGINT))",
			distinct.table, page, meeting))
		if err != nil {
			return err
		}
	}
	staged := slices.Clone(a.copied.Table.Columns)
	for i := range staged {
		staged[i].Name = stagedColumn(i)
	}
	terms := []string{"true"}
	for _, column := range criterion.Columns {
		terms = append(terms, fmt.Sprintf("t.%[1]s IS NOT DISTINCT FROM n.%[1]s", stagedColumn(column)))
	}
	for _, region := range spare {
		inside, err := region.sql(staged)
		if err != nil {
			return err
		}
		terms = append(terms, "("+inside+") IS NOT TRUE")
	}
	return exec(ctx, a.lake.db, fmt.Sprintf("DELETE FROM %s t USING %s n WHERE %s", a.gathered.table, distinct.table, strings.Join(terms, " AND ")))
}

// judge runs a query for ids and texts, and returns the ids that meet the criterion, each after a comma.
func (a *Archive) judge(ctx context.Context, criterion Criterion, query string) (meeting []byte, err error) {
	var id int64
	var ids []int64
	row, columns := make([][]byte, len(criterion.Columns)), make([][][]byte, len(criterion.Columns))
	dest := []any{&id}
	for i := range row {
		dest = append(dest, &row[i])
	}
	err = each(ctx, a.lake.db, query, dest, func() {
		ids = append(ids, id)
		for i, text := range row {
			columns[i] = append(columns[i], text)
		}
	})
	if err != nil {
		return nil, err
	}
	numbers, err := criterion.Meeting(len(ids), columns)
	for _, n := range numbers {
		meeting = strconv.AppendInt(append(meeting, ','), ids[n], 10)
	}
	return meeting, err
}

// passes lists the columns by which rows pair, the most first. A later pass takes only the rows that are left.
func (a *Archive) passes() [][]int {
	var all, sure []int
	for column, heir := range a.old.Columns {
		if heir.Kind == Same || heir.Kind == Converted {
			all = append(all, column)
			if !heir.Unsure {
				sure = append(sure, column)
			}
		}
	}
	passes := [][]int{all}
	if len(a.old.Key) > 0 {
		passes = append(passes, a.old.Key)
	}
	keyIsSure := len(a.old.Key) > 0 && !slices.ContainsFunc(a.old.Key, func(column int) bool { return a.old.Columns[column].Unsure })
	if len(sure) < len(all) && !keyIsSure {
		passes = append(passes, sure)
	}
	return passes
}

// fingerprint returns narrow expressions that are equal where the columns are. With guess, an old value that its new
// type cannot hold counts as what a plain cast makes of it, which is mostly what the source has made of it.
func (a *Archive) fingerprint(columns []int, guess bool) (values []string) {
	for _, column := range columns {
		value, columnType := stagedColumn(column), a.copied.Table.Columns[column].Type
		former := a.formerOf(column)
		if guess && former >= 0 {
			value = fmt.Sprintf("coalesce(%s, TRY_CAST(%s AS %s))", value, stagedColumn(former), columnType)
		}
		switch columnType {
		case "VARCHAR", "BLOB":
			value = "md5_number(" + value + ")"
		case "JSON":
			value = "md5_number(" + value + "::VARCHAR)"
		}
		values = append(values, value)
	}
	return values
}

// pair finds the old rows in the copy. Of old rows that are alike, the latest pair first.
func (a *Archive) pair(ctx context.Context) error {
	for _, columns := range a.passes() {
		numbered := func(rows *Staged, side string, guess bool) string {
			alike := "row(" + strings.Join(append(a.fingerprint(columns, guess), "0"), ", ") + ")"
			return fmt.Sprintf(`(SELECT *, row_number() OVER (PARTITION BY alike ORDER BY id DESC) AS rank
				FROM (SELECT rowid AS id, %s AS alike FROM %s) r ANTI JOIN %s p ON p.%s = r.id)`, alike, rows.table, a.pairs.table, side)
		}
		err := exec(ctx, a.lake.db, fmt.Sprintf("INSERT INTO %s SELECT o.id, n.id FROM %s o JOIN %s n ON o.alike IS NOT DISTINCT FROM n.alike AND o.rank = n.rank",
			a.pairs.table, numbered(a.gathered, "old", true), numbered(a.fresh, "fresh", false)))
		if err != nil {
			return err
		}
	}
	return nil
}

// unknown is the query for the copied rows that have paired with none.
func (a *Archive) unknown() string {
	return fmt.Sprintf("SELECT n.* FROM %s n ANTI JOIN %s p ON p.fresh = n.rowid", a.fresh.table, a.pairs.table)
}

// WriteUnknown writes the copied rows that the archive lacks.
func (a *Archive) WriteUnknown(ctx context.Context) (Kept, error) {
	if err := a.pair(ctx); err != nil {
		return Kept{}, err
	}
	return a.lake.writeKept(ctx, a.copied, a.old, a.unknown())
}

// WriteAll writes the archive's rows, and the copied ones that it lacks.
func (a *Archive) WriteAll(ctx context.Context) (Kept, error) {
	if err := a.pair(ctx); err != nil {
		return Kept{}, err
	}
	values := selectStaged(a.copied.Table, func(column int) string {
		return fmt.Sprintf("CASE WHEN p.old IS NULL THEN %s ELSE %s END", a.old.unpaired(column), a.paired(column))
	})
	return a.lake.writeKept(ctx, a.copied, a.old, fmt.Sprintf("%s FROM %s o LEFT JOIN %s p ON p.old = o.rowid LEFT JOIN %s n ON n.rowid = p.fresh UNION ALL %s",
		values, a.gathered.table, a.pairs.table, a.fresh.table, a.unknown()))
}

// formerOf returns the position of the first Former column that stands in for one, or -1.
func (a *Archive) formerOf(column int) int {
	return slices.IndexFunc(a.old.Columns, func(h Heir) bool { return h.Kind == Former && h.Of == column })
}

// paired is the value of a column for an old row o that has paired with the copied row n.
func (a *Archive) paired(column int) string {
	heir, name := a.old.Columns[column], stagedColumn(column)
	own, copied := "o."+name, "n."+name
	either := func(takesCopy string) string {
		return "CASE WHEN " + takesCopy + " THEN " + copied + " ELSE " + own + " END"
	}
	switch heir.Kind {
	case Converted:
		return either(a.takesCopy(column))
	case Companion:
		// The copy knows how Postgres prints an equal number.
		return either(a.takesCopy(heir.Of) + " OR " + sameValues([]int{heir.Of}, "="))
	case Fresh:
		return either(fmt.Sprintf("%t OR %s IS NULL", heir.Value != "", own))
	case Former:
		if a.old.Columns[heir.Of].Kind != Converted {
			return "NULL"
		}
		held := fmt.Sprintf("(%s) IS NOT TRUE OR %s OR %s", a.takesCopy(heir.Of), sameValues([]int{heir.Of}, "="), a.reprinted(heir.Of))
		return "CASE WHEN " + held + " THEN NULL ELSE " + own + " END"
	case Extra, Same:
	}
	return own
}

// takesCopy is the condition that a paired row gets the copy's value in a column that has changed its form.
func (a *Archive) takesCopy(column int) string {
	former := a.formerOf(column)
	switch {
	case !a.old.Columns[column].Lasting:
		return "true"
	case former < 0:
		return "false"
	}
	return fmt.Sprintf("(o.%s IS NULL AND o.%s IS NOT NULL OR %s)", stagedColumn(column), stagedColumn(former), a.reprinted(column))
}

// reprinted is the condition that the copy has, in a column that has become text, another spelling of the old value.
func (a *Archive) reprinted(column int) string {
	columns, former := a.copied.Table.Columns, a.formerOf(column)
	if columns[column].Type != "VARCHAR" || !a.old.Columns[column].Lasting {
		return "false"
	}
	return fmt.Sprintf("TRY_CAST(n.%s AS %s) = o.%s", stagedColumn(column), columns[former].Type, stagedColumn(former))
}
