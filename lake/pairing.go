package lake

import (
	"context"
	"fmt"
	"slices"
	"strings"
)

// pairing says which of an archive's rows a copy has. Each row is in at most one pair, so equal rows are counted.
type pairing struct {
	// copied holds the ids and the fingerprints of the copied rows.
	copied *Staged
	// equal and changed hold the ids old and fresh. In an equal pair the copied row has all that the old one has.
	equal, changed *Staged
}

// pair finds the old rows in the copy, in passes that each take the rows that are left. Of old rows that are alike,
// the latest pair first.
func (a *Archive) pair(ctx context.Context) (p pairing, err error) {
	if err := a.fresh.addCopy(ctx, a.copied); err != nil {
		return p, err
	}
	if p.copied, err = a.fresh.scratch(ctx, a.fingerprints(a.fresh.all(a.copied.Table), false)); err != nil {
		return p, err
	}
	pairs := func(pass int, old, fresh string) string {
		ranked := fmt.Sprintf("SELECT id, h%[1]d AS alike, row_number() OVER (PARTITION BY h%[1]d ORDER BY id DESC) AS rank FROM ", pass)
		return fmt.Sprintf("SELECT o.id AS old, n.id AS fresh FROM (%[1]s%[2]s) o JOIN (%[1]s%[3]s) n USING (alike, rank)", ranked, old, fresh)
	}
	if p.equal, err = a.fresh.scratch(ctx, pairs(0, a.present.table, p.copied.table)); err != nil {
		return p, err
	}
	if p.changed, err = a.fresh.scratch(ctx, "FROM "+p.equal.table+" WHERE false"); err != nil {
		return p, err
	}
	for pass := 1; pass <= len(a.looserPasses()) && p.equal.rows+p.changed.rows < p.copied.rows; pass++ {
		var left [2]*Staged
		for i, side := range [][2]string{{a.present.table, "old"}, {p.copied.table, "fresh"}} {
			left[i], err = a.fresh.scratch(ctx, fmt.Sprintf("SELECT id, h%d FROM %s ANTI JOIN (FROM %s UNION ALL FROM %s) p ON p.%s = id",
				pass, side[0], p.equal.table, p.changed.table, side[1]))
			if err != nil {
				return p, err
			}
		}
		found, err := count(ctx, a.lake.db, "INSERT INTO "+p.changed.table+" "+pairs(pass, left[0].table, left[1].table))
		if err != nil {
			return p, err
		}
		p.changed.rows += found
	}
	return p, nil
}

// looserPasses lists the columns by which rows pair that are not equal, the most first.
func (a *Archive) looserPasses() (passes [][]int) {
	var all, sure []int
	hasFormer := false
	for column, heir := range a.old.Columns {
		hasFormer = hasFormer || heir.Kind == Former || heir.Kind == Extra
		if heir.Kind == Same || heir.Kind == Converted {
			all = append(all, column)
			if !heir.Unsure {
				sure = append(sure, column)
			}
		}
	}
	if hasFormer {
		passes = append(passes, all)
	}
	if len(a.old.Key) > 0 {
		passes = append(passes, a.old.Key)
	}
	keyIsSure := len(a.old.Key) > 0 && !slices.ContainsFunc(a.old.Key, func(column int) bool { return a.old.Columns[column].Unsure })
	if len(sure) < len(all) && !keyIsSure {
		passes = append(passes, sure)
	}
	return passes
}

// fingerprints is the query for the ids of a relation's rows, and for their hashes h0, h1 and so on for each pass.
//
// In the looser passes, an old value that its new type cannot hold counts as what a plain cast makes of it, which is
// mostly what the source has made of it.
func (a *Archive) fingerprints(relation string, old bool) string {
	t := a.copied.Table
	var whole []Column
	for column, heir := range a.old.Columns {
		if heir.Kind != Fresh && heir.Kind != Companion {
			whole = append(whole, Column{a.old.unpaired(column), t.Columns[column].Type})
		}
	}
	hashes := []string{"id", wideHash(whole) + " AS h0"}
	for pass, columns := range a.looserPasses() {
		values := make([]Column, len(columns))
		for i, column := range columns {
			values[i] = Column{"o." + stagedColumn(column), t.Columns[column].Type}
			if former := a.formerOf(column); old && former >= 0 {
				values[i].Name = fmt.Sprintf("coalesce(%s, TRY_CAST(o.%s AS %s))", values[i].Name, stagedColumn(former), values[i].Type)
			}
		}
		hashes = append(hashes, fmt.Sprintf("%s AS h%d", wideHash(values), pass+1))
	}
	return "SELECT " + strings.Join(hashes, ", ") + " FROM " + relation + " o"
}

// wideHash hashes expressions, which stand as the columns' names, to 128 bits. DuckDB's own 64 would collide among a
// billion rows, so a second hash takes the values backwards, and those of any length through MD5.
func wideHash(values []Column) string {
	forwards, backwards := []string{"0"}, []string{"1"}
	for _, value := range values {
		forwards = append(forwards, value.Name)
	}
	for _, value := range slices.Backward(values) {
		switch value.Type {
		case "VARCHAR", "JSON":
			value.Name = "md5_number((" + value.Name + ")::VARCHAR)"
		case "BLOB":
			value.Name = "md5_number(" + value.Name + ")"
		}
		backwards = append(backwards, value.Name)
	}
	return fmt.Sprintf("((hash(%s)::UHUGEINT << 64) + hash(%s))", strings.Join(forwards, ", "), strings.Join(backwards, ", "))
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
