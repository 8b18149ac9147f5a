package lake

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// Archive is the rows that a lake table holds and that the source may have deleted since, for matching them with a
// copy. It must be dropped.
type Archive struct {
	lake   *Lake
	old    Predecessor
	copied Copied
	// gathered and fresh are the old and the copied rows.
	gathered, fresh identified
	// present holds the ids and the fingerprints of the old rows that have not been removed.
	present *Staged
}

// Gather takes a predecessor's rows.
func (l *Lake) Gather(ctx context.Context, old Predecessor, copied Copied) (*Archive, error) {
	a := &Archive{lake: l, old: old, copied: copied, gathered: identified{lake: l}, fresh: identified{lake: l}}
	if err := a.gather(ctx); err != nil {
		return nil, errors.Join(err, a.Drop(ctx))
	}
	return a, nil
}

func (a *Archive) gather(ctx context.Context) error {
	within := "true"
	if len(a.old.Within) > 0 {
		var err error
		if within, err = a.inAny(a.old.Within); err != nil {
			return err
		}
	}
	if err := a.gathered.addPredecessor(ctx, a.old, a.copied.Table); err != nil {
		return err
	}
	rows := "(FROM " + a.gathered.all(a.copied.Table) + " t WHERE " + within + ")"
	query := a.fingerprints(rows, true)
	if a.old.ByKeyAlone {
		query = "SELECT id FROM " + rows
	}
	var err error
	a.present, err = a.gathered.scratch(ctx, query)
	return err
}

// inAny is the condition that a row t, with staged columns, lies in one of the regions.
func (a *Archive) inAny(regions []Region) (string, error) {
	terms := []string{"false"}
	for _, region := range regions {
		inside, err := region.SQL(a.copied.Table.staged().Columns)
		if err != nil {
			return "", err
		}
		terms = append(terms, inside)
	}
	return "(" + strings.Join(terms, " OR ") + ")", nil
}

// Drop frees the archive.
func (a *Archive) Drop(ctx context.Context) error {
	return errors.Join(a.gathered.drop(ctx), a.fresh.drop(ctx))
}

// Add appends whole rows, which must stay staged for as long as the archive is used.
func (a *Archive) Add(ctx context.Context, rows *Staged) error {
	if rows.Rows() == 0 {
		return nil
	}
	for _, part := range rows.parts {
		portion := a.gathered.add("s.rowid", selectStaged(a.copied.Table, func(column int) string { return "s." + StagedColumn(column) }), "FROM "+part+" s")
		if err := a.lake.Exec(ctx, "INSERT INTO "+a.present.SQL()+" "+a.fingerprints(portion, true)); err != nil {
			return err
		}
	}
	return nil
}

// Clear removes all rows.
func (a *Archive) Clear(ctx context.Context) error {
	return a.lake.Exec(ctx, "DELETE FROM "+a.present.SQL())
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
func (a *Archive) Remove(ctx context.Context, criterion Criterion, spare []Region) error {
	values, texts, same := []string{"true AS judged"}, []string{"rowid"}, []string{"true"}
	for _, column := range criterion.Columns {
		name := StagedColumn(column)
		values = append(values, name)
		texts = append(texts, "encode("+criterion.Print(column, name)+")")
		same = append(same, "t."+name+" IS NOT DISTINCT FROM n."+name)
	}
	rows := a.gathered.all(a.copied.Table)
	distinct, err := a.gathered.scratch(ctx, "SELECT DISTINCT "+strings.Join(values, ", ")+" FROM "+rows)
	if err != nil {
		return err
	}
	for first := int64(0); first < distinct.Rows(); first += judgedAtOnce {
		page := fmt.Sprintf("rowid >= %d AND rowid < %d", first, first+judgedAtOnce)
		meeting, err := a.judge(ctx, criterion, fmt.Sprintf("SELECT %s FROM %s WHERE %s", strings.Join(texts, ", "), distinct.SQL(), page))
		if err != nil {
			return err
		}
		err = a.lake.Exec(ctx, fmt.Sprintf("DELETE FROM %s WHERE %s AND rowid NOT IN (SELECT unnest(string_split('-1%s', ','))::BIGINT)",
			distinct.SQL(), page, meeting))
		if err != nil {
			return err
		}
	}
	spared, err := a.inAny(spare)
	if err != nil {
		return err
	}
	going, err := a.gathered.scratch(ctx, fmt.Sprintf("SELECT t.id FROM %s t SEMI JOIN %s n ON %s WHERE %s IS NOT TRUE", rows, distinct.SQL(), strings.Join(same, " AND "), spared))
	if err != nil {
		return err
	}
	a.present, err = a.gathered.scratch(ctx, fmt.Sprintf("FROM %s ANTI JOIN %s USING (id)", a.present.SQL(), going.SQL()))
	return err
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
	err = a.lake.Each(ctx, query, dest, func() {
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

// WriteDeleted writes, marked as deleted, the rows whose keys the copy lacks. Without a key it writes only those that
// are marked already.
func (a *Archive) WriteDeleted(ctx context.Context) (Kept, error) {
	t, mark := a.copied.Table, len(a.copied.Table.Columns)-1
	lacking := "WHERE o." + StagedColumn(mark) + " IS NOT NULL"
	if len(a.old.Key) > 0 {
		lacking = "ANTI JOIN " + a.copied.rows(mark) + " n ON " + sameValues(a.old.Key, "=")
	}
	ids, err := a.gathered.scratch(ctx, fmt.Sprintf("FROM (SELECT o.id FROM %s o %s) SEMI JOIN %s USING (id)", a.gathered.all(t), lacking, a.present.SQL()))
	if err != nil {
		return Kept{}, err
	}
	portions, err := a.gathered.among(ctx, ids)
	if err != nil {
		return Kept{}, err
	}
	marked := selectStaged(t, func(column int) string {
		if column == mark {
			return "coalesce(o." + StagedColumn(mark) + ", " + a.copied.At.timeSQL() + ")"
		}
		return a.old.unpaired(column)
	})
	for i, portion := range portions {
		portions[i] = marked + " FROM " + portion + " o"
	}
	return a.lake.writeKept(ctx, a.copied, a.old, portions)
}

// Marked is the region of the rows that a table with DeletedAt keeps as deleted.
func (t Table) Marked() Region {
	return Region{{Columns: []int{len(t.Columns) - 1}, Operator: "NOT NULL"}}
}

// WriteUnknown writes the copied rows that the archive lacks, unless that is all of them.
func (a *Archive) WriteUnknown(ctx context.Context) (Kept, error) {
	p, err := a.pair(ctx)
	if err != nil || p.equal.Rows() == 0 && p.changed.Rows() == 0 {
		return Kept{}, err
	}
	unknown, err := a.copiedBut(ctx, p, fmt.Sprintf("(FROM %s UNION ALL FROM %s)", p.equal.SQL(), p.changed.SQL()))
	if err != nil {
		return Kept{}, err
	}
	kept, err := a.lake.writeKept(ctx, a.copied, a.old, unknown)
	kept.Instead = true
	return kept, err
}

// copiedBut returns the queries for the copied rows that are in none of some pairs.
func (a *Archive) copiedBut(ctx context.Context, p pairing, pairs string) ([]string, error) {
	ids, err := a.fresh.scratch(ctx, fmt.Sprintf("SELECT id FROM %s ANTI JOIN %s p ON p.fresh = id", p.copied.SQL(), pairs))
	if err != nil {
		return nil, err
	}
	portions, err := a.fresh.among(ctx, ids)
	for i, portion := range portions {
		portions[i] = "SELECT * EXCLUDE (id) FROM " + portion
	}
	return portions, err
}

// WriteAll writes what the copy lacks of the archive. Where it has a row with other values, the archive's takes its place.
func (a *Archive) WriteAll(ctx context.Context) (Kept, error) {
	p, err := a.pair(ctx)
	if err != nil {
		return Kept{}, err
	}
	ids, err := a.gathered.scratch(ctx, fmt.Sprintf("SELECT id FROM %s ANTI JOIN %s p ON p.old = id", a.present.SQL(), p.equal.SQL()))
	if err != nil {
		return Kept{}, err
	}
	queries, err := a.gathered.among(ctx, ids)
	if err != nil {
		return Kept{}, err
	}
	values, partners, err := a.completion(ctx, p)
	if err != nil {
		return Kept{}, err
	}
	for i, portion := range queries {
		queries[i] = values + " FROM " + portion + " o " + partners
	}
	// A Vortex file has its columns by position, and so cannot keep one that turns out to be unused.
	instead := p.changed.Rows() > 0 || a.copied.InVortex
	if instead {
		rest, err := a.copiedBut(ctx, p, p.changed.SQL())
		if err != nil {
			return Kept{}, err
		}
		queries = append(queries, rest...)
	}
	kept, err := a.lake.writeKept(ctx, a.copied, a.old, queries)
	kept.Instead = instead
	return kept, err
}

// completion returns the select list for an old row o, and the join that brings what it takes from the copied row n.
func (a *Archive) completion(ctx context.Context, p pairing) (values, partners string, err error) {
	var taken []string
	for column, heir := range a.old.Columns {
		if heir.Kind == Converted || heir.Kind == Fresh || heir.Kind == Companion {
			taken = append(taken, StagedColumn(column))
		}
	}
	if len(taken) == 0 || p.changed.Rows() == 0 {
		return selectStaged(a.copied.Table, a.old.unpaired), "", nil
	}
	rows, err := a.fresh.scratch(ctx, fmt.Sprintf("SELECT p.old, %s FROM %s n JOIN %s p ON p.fresh = n.id", strings.Join(taken, ", "), a.fresh.all(a.copied.Table), p.changed.SQL()))
	if err != nil {
		return "", "", err
	}
	values = selectStaged(a.copied.Table, func(column int) string {
		return fmt.Sprintf("CASE WHEN n.old IS NULL THEN %s ELSE %s END", a.old.unpaired(column), a.paired(column))
	})
	return values, "LEFT JOIN " + rows.SQL() + " n ON n.old = o.id", nil
}
