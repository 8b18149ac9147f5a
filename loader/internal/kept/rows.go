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
		matcher: matcher{lake: l, types: copied.Table.Columns, columns: old.Columns, key: old.Key},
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
	spared, err := r.inAny(spare)
	if err != nil {
		return err
	}
	values := "id"
	for _, column := range predicate.Columns {
		values += ", " + lake.StagedColumn(column)
	}
	candidates := fmt.Sprintf("SELECT %s FROM %s t WHERE %s IS NOT TRUE", values, r.old.all(), spared)
	wide, err := r.scratch.lake.IsWide(ctx, candidates)
	if err != nil {
		return err
	}
	matchingIDs := r.matchByValue
	if wide {
		matchingIDs = r.matchByRow
	}
	going, err := matchingIDs(ctx, predicate, candidates)
	if err != nil {
		return err
	}
	r.present, err = r.scratch.stage(ctx, fmt.Sprintf("FROM %s ANTI JOIN %s USING (id)", r.present.SQL(), going.SQL()))
	return err
}

// matchByValue stages the ids of those of a query's rows that match a predicate, which is asked once for each distinct value.
func (r *Rows) matchByValue(ctx context.Context, predicate Predicate, rows string) (*lake.Staged, error) {
	matching, err := r.matchingValues(ctx, predicate)
	if err != nil {
		return nil, err
	}
	same := "true"
	for _, column := range predicate.Columns {
		same += fmt.Sprintf(" AND t.%[1]s IS NOT DISTINCT FROM m.%[1]s", lake.StagedColumn(column))
	}
	return r.scratch.stage(ctx, fmt.Sprintf("SELECT t.id FROM (%s) t SEMI JOIN %s m ON %s", rows, matching.SQL(), same))
}

// matchByRow is matchByValue for values that are too wide to group. The predicate is asked about a few rows at a time.
func (r *Rows) matchByRow(ctx context.Context, predicate Predicate, rows string) (*lake.Staged, error) {
	spool, err := r.scratch.spool(ctx, rows)
	if err != nil {
		return nil, err
	}
	spans, err := spool.Spans(ctx, lake.RowID)
	if err != nil {
		return nil, err
	}
	going, err := r.scratch.stage(ctx, "SELECT 0::BIGINT AS id WHERE false")
	if err != nil {
		return nil, err
	}
	for _, span := range spans {
		page := fmt.Sprintf("FROM %s WHERE %s BETWEEN %d AND %d", spool.SQL(), lake.RowID, span.First, span.Last)
		ids, err := predicate.evaluate(ctx, r.scratch.lake, "id", page)
		if err != nil {
			return nil, err
		}
		if err := going.Append(ctx, ids); err != nil {
			return nil, err
		}
	}
	return going, nil
}

// matchingValues stages the distinct values of the predicate's columns that match it.
func (r *Rows) matchingValues(ctx context.Context, predicate Predicate) (*lake.Staged, error) {
	// The constant makes one row of values even for a predicate that reads no column.
	values := "true AS constant"
	for _, column := range predicate.Columns {
		values += ", " + lake.StagedColumn(column)
	}
	distinct, err := r.scratch.stage(ctx, "SELECT DISTINCT "+values+" FROM "+r.old.all())
	if err != nil {
		return nil, err
	}
	l := r.scratch.lake
	for first := int64(0); first < distinct.Rows(); first += valuesPerCall {
		page := fmt.Sprintf("FROM %s WHERE rowid >= %d AND rowid < %d", distinct.SQL(), first, first+valuesPerCall)
		ids, err := predicate.evaluate(ctx, l, "rowid", page)
		if err != nil {
			return nil, err
		}
		if err := l.Exec(ctx, fmt.Sprintf("DELETE %s AND rowid NOT IN (%s)", page, ids)); err != nil {
			return nil, err
		}
	}
	return distinct, nil
}

// evaluate reads the rows of a FROM clause, and returns a query for the ids of those that match, and for -1.
func (p Predicate) evaluate(ctx context.Context, l *lake.Lake, idColumn, from string) (string, error) {
	query := "SELECT " + idColumn
	for _, column := range p.Columns {
		query += ", encode(" + p.Print(column, lake.StagedColumn(column)) + ")"
	}
	var id int64
	var ids []int64
	row := make([][]byte, len(p.Columns))
	columns := make([][][]byte, len(p.Columns))
	dest := []any{&id}
	for i := range row {
		dest = append(dest, &row[i])
	}
	err := l.Each(ctx, query+" "+from, dest, func() {
		ids = append(ids, id)
		for i, text := range row {
			columns[i] = append(columns[i], text)
		}
	})
	if err != nil {
		return "", err
	}
	numbers, err := p.Matching(len(ids), columns)
	matching := []byte("-1")
	for _, n := range numbers {
		matching = strconv.AppendInt(append(matching, ','), ids[n], 10)
	}
	return "SELECT unnest(string_split('" + string(matching) + "', ','))::BIGINT", err
}
