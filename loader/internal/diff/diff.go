// Package diff finds the difference between the rows that a lake table holds and those of a new copy, as multisets.
//
// Rows are compared by their digests and chosen by their ids, so that their values, which may be wide, pass through memory
// only on the way to a hash or to a file.
package diff

import (
	"context"
	"fmt"

	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/lake"
)

// Comparison says what to compare.
type Comparison struct {
	Columns []lake.Column
	// Ignored lists the columns that are not compared.
	Ignored []int
	// Key lists the columns by which a row that has changed is told from one that came or went. It may be empty.
	Key []int
	// Live, unless it is "", is the condition on staged names that a row counts as one of the source's.
	Live         string
	Held, Copied Side
}

// Difference is what it takes to make the held rows equal to the copied ones. It must be dropped.
type Difference struct {
	// Equal counts the rows that stay, Removed the held ones that go, and Added the copied ones that come.
	Equal, Removed, Added int64
	// Inserted, Updated and Deleted say the same of the live rows, with one update for a key that both goes and comes.
	Inserted, Updated, Deleted int64

	copied Side
	// rows has those of the digests that go or come.
	rows *lake.Staged
}

// surplusRows is the query for the rows of a piece that one side has more often than the other. Only where both have some
// of them, as duplicates, must they be ranked.
const surplusRows = `
	WITH uneven AS MATERIALIZED (
		FROM %[1]s JOIN (SELECT a, b, sum(side)::BIGINT AS surplus, count(*) AS alike FROM %[1]s GROUP BY ALL HAVING surplus <> 0) USING (a, b)
		WHERE side = sign(surplus))
	SELECT ` + lake.RowID + `, side, a, live FROM (
		FROM uneven WHERE alike = abs(surplus)
		UNION ALL
		FROM uneven WHERE alike > abs(surplus) QUALIFY row_number() OVER (PARTITION BY a, b ORDER BY turn DESC) <= abs(surplus))`

// Find reads each side once.
func (c Comparison) Find(ctx context.Context, w lake.Workspace) (_ *Difference, err error) {
	all, err := c.digests(ctx, w)
	defer all.drop(ctx)
	if err != nil {
		return nil, err
	}
	d := &Difference{copied: c.Copied}
	if d.rows, err = all.gather(ctx, w, all.sifting(surplusRows)); err != nil {
		return nil, err
	}
	if err := d.count(ctx, w, len(c.Key) > 0); err != nil {
		d.Drop(ctx)
		return nil, err
	}
	d.Equal = (all.table.Rows() - d.rows.Rows()) / 2
	return d, nil
}

func (d *Difference) count(ctx context.Context, w lake.Workspace, keyed bool) error {
	if d.rows.Rows() == 0 {
		return nil
	}
	var went, came int64
	err := w.Each(ctx, fmt.Sprintf(`
		SELECT count(*) FILTER (side = 1), count(*) FILTER (side = -1), count(*) FILTER (side = 1 AND live), count(*) FILTER (side = -1 AND live),
			(SELECT count(*) FROM (FROM %[1]s WHERE side = 1 AND live AND %[2]t) SEMI JOIN (FROM %[1]s WHERE side = -1 AND live) USING (a))
		FROM %[1]s`, d.rows.SQL(), keyed), []any{&d.Removed, &d.Added, &went, &came, &d.Updated}, func() {})
	d.Updated = min(d.Updated, came) // a table in append mode may hold a key twice
	d.Inserted = came - d.Updated
	d.Deleted = went - d.Updated
	return err
}

func (d *Difference) ids(side int) string {
	return fmt.Sprintf("(SELECT %s FROM %s WHERE side = %d)", lake.RowID, d.rows.SQL(), side)
}

// RemovedIDs is the relation with the lake.RowID of each held row that goes.
func (d *Difference) RemovedIDs() string { return d.ids(1) }

// SelectAdded returns the queries that yield a select list for each copied row that comes. That row is t, with staged names.
func (d *Difference) SelectAdded(ctx context.Context, w lake.Workspace, list string) ([]string, error) {
	if d.Added == 0 {
		return nil, nil
	}
	return d.copied.choose(ctx, w, list, d.ids(-1))
}

// choose returns the queries that yield a select list for the side's rows t that have the id of a row s of some relation.
func (s Side) choose(ctx context.Context, w lake.Workspace, list, ids string) ([]string, error) {
	spans, err := w.Spans(ctx, ids)
	queries := make([]string, len(spans))
	for i, span := range spans {
		queries[i] = list + " FROM " + span.Join(s.within(span), ids)
	}
	return queries, err
}

// Drop frees the ids. A nil *Difference has none.
func (d *Difference) Drop(ctx context.Context) {
	if d != nil {
		_ = d.rows.Drop(ctx) // closing the lake drops what this cannot
	}
}

// Column is the value of a column in the copied row t.
func Column(column int) string { return "t." + lake.StagedColumn(column) }

// pairedTurns is the query that gives each copied row of a piece the turn of one equal held row, or NULL.
const pairedTurns = `
	WITH ranked AS MATERIALIZED (SELECT *, row_number() OVER (PARTITION BY side, a, b) AS rank FROM %[1]s)
	SELECT n.` + lake.RowID + `, o.turn FROM (FROM ranked WHERE side = -1) n LEFT JOIN (FROM ranked WHERE side = 1) o USING (a, b, rank)`

// Restamp writes all copied rows for a table with a stamp. One that equals a held row gets that one's Held.Turn for its stamp.
func (c Comparison) Restamp(ctx context.Context, w lake.Workspace, t lake.Table) ([]lake.File, error) {
	all, err := c.digests(ctx, w)
	defer all.drop(ctx)
	if err != nil {
		return nil, err
	}
	stamps, err := all.gather(ctx, w, pairedTurns)
	if err != nil {
		return nil, err
	}
	defer stamps.Drop(ctx) //nolint:errcheck // closing the lake drops what this cannot
	list := lake.SelectAs(t.Whole(), func(column int) string {
		if column < len(t.Columns) {
			return Column(column)
		}
		return "coalesce(s.turn, " + duck.Time(t.Stamp.At) + ")"
	})
	queries, err := c.Copied.choose(ctx, w, list, stamps.SQL())
	if err != nil {
		return nil, err
	}
	return w.WriteQueries(ctx, t.Whole(), queries)
}
