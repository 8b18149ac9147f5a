package kept

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/lake"
)

// matcher writes the expressions by which old rows are compared with copied ones, and those for the values that they keep.
type matcher struct {
	lake *lake.Lake
	// types and columns both describe the new table's columns.
	types   []lake.Column
	columns []Mapping
	key     []int
}

// exactHash names the hash of all that an old row can have in common with a copied one.
const exactHash = "exact_hash"

// pass pairs the rows that agree in some columns.
type pass struct {
	// hash names the hash of those columns.
	hash    string
	columns []int
	// partial is set if rows that differ may well agree in them. Only those pair that agree with no different row on
	// their own side, since a wrong pair would lose a row.
	partial bool
}

// looserPasses returns the passes for the rows that are not equal, the strictest first.
func (m matcher) looserPasses() (passes []pass) {
	var compared, sure []int
	guesses := false
	for column, mapping := range m.columns {
		guesses = guesses || mapping.Kind == Former || mapping.Kind == Extra || len(mapping.Renamed) > 0
		if mapping.Kind == Same || mapping.Kind == Converted {
			compared = append(compared, column)
			if !mapping.Unsure {
				sure = append(sure, column)
			}
		}
	}
	if guesses {
		passes = append(passes, pass{hash: "guessed_hash", columns: compared})
	}
	switch {
	case len(m.key) > 0:
		passes = append(passes, pass{hash: "key_hash", columns: m.key})
	case len(sure) < len(compared):
		passes = append(passes, pass{hash: "sure_hash", columns: sure, partial: true})
	}
	return passes
}

// selectHashes is the query for the id, the exact hash and each looser pass's hash of a relation's rows. The rows go by
// the name o, even if they are copied ones, and loose gives the expression for a column in the looser passes.
func (m matcher) selectHashes(relation string, loose func(column int) string) string {
	var exact []typed
	for column, mapping := range m.columns {
		if mapping.Kind != Fresh && mapping.Kind != Companion {
			exact = append(exact, typed{m.unpaired(column), m.types[column].Type})
		}
	}
	hashes := []string{"id", m.wideHash(exact) + " AS " + exactHash}
	for _, pass := range m.looserPasses() {
		values := make([]typed, len(pass.columns))
		for i, column := range pass.columns {
			value := loose(column)
			if m.isReprinted(column) {
				value = fmt.Sprintf("coalesce(TRY_CAST(%[1]s AS %[2]s)::VARCHAR, %[1]s)", value, m.types[m.formerOf(column)].Type)
			}
			values[i] = typed{value, m.types[column].Type}
		}
		hashes = append(hashes, m.wideHash(values)+" AS "+pass.hash)
	}
	return "SELECT " + strings.Join(hashes, ", ") + " FROM " + relation + " o"
}

// guess is what the source has most likely made of a value in the old row o: its new label, or a plain cast of one
// that its new type cannot hold.
func (m matcher) guess(column int) string {
	value := oldValue(column)
	if former := m.formerOf(column); former >= 0 {
		return fmt.Sprintf("coalesce(%s, TRY_CAST(%s AS %s))", value, oldValue(former), m.types[column].Type)
	}
	cases := "CASE WHEN false THEN NULL"
	for was, is := range m.columns[column].Renamed {
		cases += fmt.Sprintf(" WHEN %s = %s THEN %s", value, duck.Literal(was), duck.Literal(is))
	}
	return cases + " ELSE " + value + " END"
}

// typed is an expression and its DuckDB type.
type typed struct{ value, sqlType string }

// wideHash hashes expressions to 127 bits, since 64 would collide among a billion rows.
func (m matcher) wideHash(values []typed) string {
	columns := make([]lake.Column, len(values))
	for i, v := range values {
		columns[i].Type = v.sqlType
	}
	value := func(column int) string { return values[column].value }
	return fmt.Sprintf("(%s::HUGEINT * 9223372036854775808 + %s)", m.lake.Digest(0, columns, value), m.lake.Digest(1, columns, value))
}

// formerOf returns the position of the first Former column that stands in for one, or -1.
func (m matcher) formerOf(column int) int {
	return slices.IndexFunc(m.columns, func(mapping Mapping) bool { return mapping.Kind == Former && mapping.Of == column })
}

// unpaired is the value of a column for an old row o that the copy lacks.
func (m matcher) unpaired(column int) string {
	if mapping := m.columns[column]; mapping.Kind == Former {
		return fmt.Sprintf("CASE WHEN %s IS NULL THEN %s END", oldValue(mapping.Of), oldValue(column))
	}
	return oldValue(column)
}

// paired is the value of a column for an old row o that has paired with the copied row n.
func (m matcher) paired(column int) string {
	mapping := m.columns[column]
	own := oldValue(column)
	copiedIf := func(condition string) string {
		return "CASE WHEN " + condition + " THEN " + newValue(column) + " ELSE " + own + " END"
	}
	switch mapping.Kind {
	case Converted:
		return copiedIf(m.takesCopy(column))
	case Companion:
		// The copy knows how Postgres prints an equal number.
		return copiedIf(m.takesCopy(mapping.Of) + " OR " + sameValues(mapping.Of))
	case Fresh:
		return copiedIf(fmt.Sprintf("%t OR %s IS NULL", mapping.Value != "", own))
	case Former:
		if m.columns[mapping.Of].Kind != Converted {
			return "NULL"
		}
		held := fmt.Sprintf("(%s) IS NOT TRUE OR %s OR %s", m.takesCopy(mapping.Of), sameValues(mapping.Of), m.reprinted(mapping.Of))
		return "CASE WHEN " + held + " THEN NULL ELSE " + own + " END"
	case Extra, Same:
	}
	return own
}

// takesCopy is the condition that a paired row gets the copy's value in a column that has changed its form.
func (m matcher) takesCopy(column int) string {
	former := m.formerOf(column)
	switch {
	case !m.columns[column].Lasting:
		return "true"
	case former < 0:
		return "false"
	}
	return fmt.Sprintf("(%s IS NULL AND %s IS NOT NULL OR %s)", oldValue(column), oldValue(former), m.reprinted(column))
}

// isReprinted reports whether the lake has made a column text, in which its own spelling may differ from the source's.
func (m matcher) isReprinted(column int) bool {
	return m.types[column].Type == "VARCHAR" && m.columns[column].Lasting && m.formerOf(column) >= 0
}

// reprinted is the condition that the copy has, in a column that has become text, another spelling of the old value.
func (m matcher) reprinted(column int) string {
	if !m.isReprinted(column) {
		return "false"
	}
	former := m.formerOf(column)
	return fmt.Sprintf("TRY_CAST(%s AS %s) = %s", newValue(column), m.types[former].Type, oldValue(former))
}

// pairing says which of the old rows a copy has. Each row is in at most one pair, so equal rows are counted.
type pairing struct {
	copied identified
	// hashes holds the ids and the hashes of the copied rows.
	hashes *lake.Staged
	// equal and changed hold the ids old and copied. In an equal pair the copied row has all that the old one has.
	equal, changed *lake.Staged
}

func (p pairing) count() int64 { return p.equal.Rows() + p.changed.Rows() }

// all is the relation of all pairs.
func (p pairing) all() string {
	return fmt.Sprintf("(FROM %s UNION ALL FROM %s)", p.equal.SQL(), p.changed.SQL())
}

// pair finds the old rows in the copy, in passes that each take the rows that are left.
func (r *Rows) pair(ctx context.Context) (p pairing, err error) {
	p.copied.table = r.copied.Table
	if err := p.copied.addCopy(ctx, r.scratch, r.copied.Files, r.format); err != nil {
		return p, err
	}
	if p.hashes, err = r.scratch.stage(ctx, r.matcher.selectHashes(p.copied.all(), oldValue)); err != nil {
		return p, err
	}
	if p.equal, err = r.scratch.stage(ctx, selectPairs(exactHash, r.present, p.hashes)); err != nil {
		return p, err
	}
	if p.changed, err = r.scratch.stage(ctx, "FROM "+p.equal.SQL()+" WHERE false"); err != nil {
		return p, err
	}
	for _, pass := range r.matcher.looserPasses() {
		if p.count() >= p.hashes.Rows() {
			break
		}
		old, err := r.scratch.stage(ctx, p.selectLeft(pass, r.present, "old"))
		if err != nil {
			return p, err
		}
		copied, err := r.scratch.stage(ctx, p.selectLeft(pass, p.hashes, "copied"))
		if err != nil {
			return p, err
		}
		if err := p.changed.Append(ctx, selectPairs(pass.hash, old, copied)); err != nil {
			return p, err
		}
	}
	return p, nil
}

// selectLeft is the query for the rows of one side, old or copied, that are in no pair yet and that a pass may take.
func (p pairing) selectLeft(pass pass, hashes *lake.Staged, side string) string {
	query := fmt.Sprintf("SELECT id, %s FROM %s ANTI JOIN %s p ON p.%s = id", pass.hash, hashes.SQL(), p.all(), side)
	if pass.partial {
		query += fmt.Sprintf(" WHERE %[1]s IN (SELECT %[1]s FROM %[2]s GROUP BY ALL HAVING min(%[3]s) = max(%[3]s))",
			pass.hash, hashes.SQL(), exactHash)
	}
	return query
}

// selectPairs is the query for the pairs of rows that agree in a hash. Of old rows that are alike, the latest pair first.
func selectPairs(hash string, old, copied *lake.Staged) string {
	ranked := fmt.Sprintf("SELECT id, %[1]s AS alike, row_number() OVER (PARTITION BY %[1]s ORDER BY id DESC) AS rank FROM ", hash)
	return fmt.Sprintf("SELECT o.id AS old, n.id AS copied FROM (%[1]s%[2]s) o JOIN (%[1]s%[3]s) n USING (alike, rank)",
		ranked, old.SQL(), copied.SQL())
}
