package kept

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader/internal/history"
)

// Rows is the rows that a lake table holds and that the source may have deleted since, for matching them with a copy.
// Add, Clear and Remove bring them up to the copy's position, and one of the Write methods then writes what is to be kept.
// They must be dropped.
type Rows struct {
	matcher matcher
	copied  history.Copied
	format  Format
	scratch *scratch
	old     identified
	// present holds the ids and the hashes of the old rows that have not been removed.
	present *lake.Staged
}

// Gather takes a predecessor's rows, in the columns of a copy whose files have some format.
func Gather(ctx context.Context, l *lake.Lake, old Predecessor, copied history.Copied, format Format) (*Rows, error) {
	r := &Rows{
		matcher: matcher{types: copied.Table.Columns, columns: old.Columns, key: old.Key},
		copied:  copied, format: format, scratch: &scratch{lake: l}, old: identified{table: copied.Table},
	}
	if err := r.gather(ctx, old); err != nil {
		return nil, errors.Join(err, r.Drop(ctx))
	}
	return r, nil
}

func (r *Rows) gather(ctx context.Context, old Predecessor) (err error) {
	within := "true"
	if len(old.Within) > 0 {
		if within, err = r.inAny(old.Within); err != nil {
			return err
		}
	}
	if err := r.old.addPredecessor(ctx, r.scratch, old); err != nil {
		return err
	}
	rows := "(FROM " + r.old.all() + " t WHERE " + within + ")"
	query := r.matcher.selectHashes(rows, r.matcher.guess)
	if old.ByKeyAlone {
		query = "SELECT id FROM " + rows
	}
	r.present, err = r.scratch.stage(ctx, query)
	return err
}

// inAny is the condition that a row t, with staged names, lies in one of the regions.
func (r *Rows) inAny(regions []lake.Region) (string, error) {
	terms := []string{"false"}
	for _, region := range regions {
		inside, err := region.SQL(withStagedNames(r.copied.Table).Columns)
		if err != nil {
			return "", err
		}
		terms = append(terms, inside)
	}
	return "(" + strings.Join(terms, " OR ") + ")", nil
}

// Drop frees what has been staged for the rows. The files that were written stay.
func (r *Rows) Drop(ctx context.Context) error { return r.scratch.drop(ctx) }

// Add appends whole rows, which must stay staged until Drop.
func (r *Rows) Add(ctx context.Context, rows *lake.Staged) error {
	if rows.Rows() == 0 {
		return nil
	}
	values := selectStaged(r.copied.Table, oldValue)
	for _, table := range rows.Tables() {
		portion := r.old.add("o.rowid", values, "FROM "+table+" o")
		if err := r.present.Append(ctx, r.matcher.selectHashes(portion, r.matcher.guess)); err != nil {
			return err
		}
	}
	return nil
}

// Clear removes all rows.
func (r *Rows) Clear(ctx context.Context) error {
	return r.scratch.lake.Exec(ctx, "DELETE FROM "+r.present.SQL())
}

// Predicate is a condition on rows that the caller evaluates.
type Predicate struct {
	// Columns lists those that it reads, and Print gives the expression for the text of one, from that for its value.
	Columns []int
	Print   func(column int, value string) string
	// Matching takes the texts of some rows, by column and with nil for NULL, and returns the numbers of those that match.
	Matching func(rows int, columns [][][]byte) ([]int32, error)
}

// valuesPerCall limits the distinct values that a Predicate is asked about at once.
const valuesPerCall = 50_000

// Remove takes out the rows that match a predicate, unless they lie in one of the regions to spare.
func (r *Rows) Remove(ctx context.Context, predicate Predicate, spare []lake.Region) error {
	matching, err := r.matchingValues(ctx, predicate)
	if err != nil {
		return err
	}
	spared, err := r.inAny(spare)
	if err != nil {
		return err
	}
	same := "true"
	for _, column := range predicate.Columns {
		same += fmt.Sprintf(" AND t.%[1]s IS NOT DISTINCT FROM m.%[1]s", lake.StagedColumn(column))
	}
	going, err := r.scratch.stage(ctx,
		fmt.Sprintf("SELECT t.id FROM %s t SEMI JOIN %s m ON %s WHERE %s IS NOT TRUE", r.old.all(), matching.SQL(), same, spared))
	if err != nil {
		return err
	}
	r.present, err = r.scratch.stage(ctx, fmt.Sprintf("FROM %s ANTI JOIN %s USING (id)", r.present.SQL(), going.SQL()))
	return err
}

// matchingValues stages the distinct values of the predicate's columns that match it.
func (r *Rows) matchingValues(ctx context.Context, predicate Predicate) (*lake.Staged, error) {
	// The constant makes one row of values even for a predicate that reads no column.
	values := "true AS constant"
	texts := "rowid"
	for _, column := range predicate.Columns {
		values += ", " + lake.StagedColumn(column)
		texts += ", encode(" + predicate.Print(column, lake.StagedColumn(column)) + ")"
	}
	distinct, err := r.scratch.stage(ctx, "SELECT DISTINCT "+values+" FROM "+r.old.all())
	if err != nil {
		return nil, err
	}
	l := r.scratch.lake
	for first := int64(0); first < distinct.Rows(); first += valuesPerCall {
		page := fmt.Sprintf("FROM %s WHERE rowid >= %d AND rowid < %d", distinct.SQL(), first, first+valuesPerCall)
		ids, err := predicate.evaluate(ctx, l, "SELECT "+texts+" "+page)
		if err != nil {
			return nil, err
		}
		err = l.Exec(ctx, fmt.Sprintf("DELETE %s AND rowid NOT IN (SELECT unnest(string_split('-1%s', ','))::BIGINT)", page, ids))
		if err != nil {
			return nil, err
		}
	}
	return distinct, nil
}

// evaluate runs a query for ids and texts, and returns the ids of the rows that match, each after a comma.
func (p Predicate) evaluate(ctx context.Context, l *lake.Lake, query string) (matching []byte, err error) {
	var id int64
	var ids []int64
	row := make([][]byte, len(p.Columns))
	columns := make([][][]byte, len(p.Columns))
	dest := []any{&id}
	for i := range row {
		dest = append(dest, &row[i])
	}
	err = l.Each(ctx, query, dest, func() {
		ids = append(ids, id)
		for i, text := range row {
			columns[i] = append(columns[i], text)
		}
	})
	if err != nil {
		return nil, err
	}
	numbers, err := p.Matching(len(ids), columns)
	for _, n := range numbers {
		matching = strconv.AppendInt(append(matching, ','), ids[n], 10)
	}
	return matching, err
}
