package lake

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/lakeferry/lakeferry/internal/duck"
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
	if p.equal, err = a.fresh.scratch(ctx, pairs(0, a.present.SQL(), p.copied.SQL())); err != nil {
		return p, err
	}
	if p.changed, err = a.fresh.scratch(ctx, "FROM "+p.equal.SQL()+" WHERE false"); err != nil {
		return p, err
	}
	passes := a.looserPasses()
	for pass := 1; pass <= len(passes) && p.equal.Rows()+p.changed.Rows() < p.copied.Rows(); pass++ {
		var left [2]*Staged
		for i, side := range [][2]string{{a.present.SQL(), "old"}, {p.copied.SQL(), "fresh"}} {
			query := fmt.Sprintf("SELECT id, h%d FROM %s ANTI JOIN (FROM %s UNION ALL FROM %s) p ON p.%s = id",
				pass, side[0], p.equal.SQL(), p.changed.SQL(), side[1])
			if passes[pass-1].partial {
				query += fmt.Sprintf(" WHERE h%[1]d IN (SELECT h%[1]d FROM %[2]s GROUP BY ALL HAVING min(h0) = max(h0))", pass, side[0])
			}
			left[i], err = a.fresh.scratch(ctx, query)
			if err != nil {
				return p, err
			}
		}
		err := p.changed.Append(ctx, pairs(pass, left[0].SQL(), left[1].SQL()))
		if err != nil {
			return p, err
		}
	}
	return p, nil
}

// pass pairs the rows that agree in some columns.
type pass struct {
	columns []int
	// partial is set if rows that differ may well agree in them. Only those pair that agree with no different row on
	// their own side, since a wrong pair would lose a row.
	partial bool
}

// looserPasses returns those for the rows that are not equal, the strictest first.
func (a *Archive) looserPasses() (passes []pass) {
	var all, sure []int
	guesses := false
	for column, heir := range a.old.Columns {
		guesses = guesses || heir.Kind == Former || heir.Kind == Extra || len(heir.Renamed) > 0
		if heir.Kind == Same || heir.Kind == Converted {
			all = append(all, column)
			if !heir.Unsure {
				sure = append(sure, column)
			}
		}
	}
	if guesses {
		passes = append(passes, pass{columns: all})
	}
	switch {
	case len(a.old.Key) > 0:
		passes = append(passes, pass{columns: a.old.Key})
	case len(sure) < len(all):
		passes = append(passes, pass{columns: sure, partial: true})
	}
	return passes
}

// fingerprints is the query for the ids of a relation's rows, and for their hashes h0, h1 and so on for each pass.
func (a *Archive) fingerprints(relation string, old bool) string {
	t := a.copied.Table
	var whole []Column
	for column, heir := range a.old.Columns {
		if heir.Kind != Fresh && heir.Kind != Companion {
			whole = append(whole, Column{a.old.unpaired(column), t.Columns[column].Type})
		}
	}
	hashes := []string{"id", wideHash(whole) + " AS h0"}
	for _, pass := range a.looserPasses() {
		values := make([]Column, len(pass.columns))
		for i, column := range pass.columns {
			values[i] = Column{"o." + StagedColumn(column), t.Columns[column].Type}
			if old {
				values[i].Name = a.guess(column)
			}
			if a.isReprinted(column) {
				values[i].Name = fmt.Sprintf("coalesce(TRY_CAST(%[1]s AS %[2]s)::VARCHAR, %[1]s)", values[i].Name, t.Columns[a.formerOf(column)].Type)
			}
		}
		hashes = append(hashes, fmt.Sprintf("%s AS h%d", wideHash(values), len(hashes)-1))
	}
	return "SELECT " + strings.Join(hashes, ", ") + " FROM " + relation + " o"
}

// guess is what the source has most likely made of a value in the old row o: its new label, or a plain cast of one
// that its new type cannot hold.
func (a *Archive) guess(column int) string {
	value := "o." + StagedColumn(column)
	if former := a.formerOf(column); former >= 0 {
		return fmt.Sprintf("coalesce(%s, TRY_CAST(o.%s AS %s))", value, StagedColumn(former), a.copied.Table.Columns[column].Type)
	}
	cases := "CASE WHEN false THEN NULL"
	for was, is := range a.old.Columns[column].Renamed {
		cases += fmt.Sprintf(" WHEN %s = %s THEN %s", value, duck.Literal(was), duck.Literal(is))
	}
	return cases + " ELSE " + value + " END"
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
	heir, name := a.old.Columns[column], StagedColumn(column)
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
	return fmt.Sprintf("(o.%s IS NULL AND o.%s IS NOT NULL OR %s)", StagedColumn(column), StagedColumn(former), a.reprinted(column))
}

// isReprinted reports whether the lake has made a column text, in which its own spelling may differ from the source's.
func (a *Archive) isReprinted(column int) bool {
	return a.copied.Table.Columns[column].Type == "VARCHAR" && a.old.Columns[column].Lasting && a.formerOf(column) >= 0
}

// reprinted is the condition that the copy has, in a column that has become text, another spelling of the old value.
func (a *Archive) reprinted(column int) string {
	if !a.isReprinted(column) {
		return "false"
	}
	columns, former := a.copied.Table.Columns, a.formerOf(column)
	return fmt.Sprintf("TRY_CAST(n.%s AS %s) = o.%s", StagedColumn(column), columns[former].Type, StagedColumn(former))
}
