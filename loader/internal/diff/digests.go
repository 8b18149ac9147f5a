package diff

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/bits"
	"slices"

	"github.com/lakeferry/lakeferry/lake"
)

// digests is a scratch table with a row for each row of both sides:
//
//   - lake.RowID and turn are its own.
//   - side is 1 for the held rows, and -1 for the copied ones.
//   - a and b are equal for equal rows. If there is a key, a is the hash of that alone.
//   - live says whether it counts as a row of the source.
type digests struct {
	table *lake.Staged
	// pieces holds relations that each have all rows with some values of a, and few enough to group in memory.
	pieces []string
}

// digestBytes is the size of such a row.
const digestBytes = 34

// mostScans is the number of pieces up to which reading all rows for each costs less than sorting them.
const mostScans = 8

// RoomFor returns about the bytes that comparing so many rows, of both sides together, takes among the temporary files.
func RoomFor(rows int64) int64 { return 3 * digestBytes * rows }

func (c Comparison) digests(ctx context.Context, w lake.Workspace) (d digests, err error) {
	d.table, err = w.StageQuery(ctx, c.selectDigests(w.Lake(), c.Held.parts[0], c.Held.turn, 1))
	if err != nil {
		return d, err
	}
	more := []string{c.selectDigests(w.Lake(), c.Copied.parts[0], "NULL", -1)}
	for _, part := range c.Held.parts[1:] {
		more = append(more, c.selectDigests(w.Lake(), part, c.Held.turn, 1))
	}
	for _, query := range more {
		if err := d.table.Append(ctx, query); err != nil {
			return d, err
		}
	}
	return d, d.cut(ctx, w)
}

func (c Comparison) selectDigests(l *lake.Lake, relation, turn string, side int) string {
	digest := func(variant int, positions []int) string {
		columns := make([]lake.Column, len(positions))
		for i, column := range positions {
			columns[i] = c.Columns[column]
		}
		return l.Digest(variant, columns, func(i int) string { return lake.StagedColumn(positions[i]) })
	}
	var compared []int
	for column := range c.Columns {
		if !slices.Contains(c.Ignored, column) {
			compared = append(compared, column)
		}
	}
	// A change is missed by a chance of one in 2^64. With b alone, that would hold for each pair of rows.
	first := c.Key
	if len(first) == 0 {
		first = compared
	}
	return fmt.Sprintf("SELECT %s, %s AS turn, %d::TINYINT AS side, %s AS a, %s AS b, %s AS live FROM %s",
		lake.RowID, turn, side, digest(0, first), digest(1, compared), cmp.Or(c.Live, "true"), relation)
}

// cut divides the rows into pieces. DuckDB's grouping needs more memory for more rows even when it spills.
func (d *digests) cut(ctx context.Context, w lake.Workspace) error {
	n := uint64(max(w.PieceCount(d.table.Rows(), 0, 2), 1))
	if n > mostScans {
		// The window keeps the rows in order, so that each piece reads only its own.
		sorted, err := w.StageQuery(ctx, "FROM (FROM "+d.table.SQL()+" ORDER BY a) QUALIFY row_number() OVER () > 0")
		if err != nil {
			return err
		}
		d.drop(ctx)
		d.table = sorted
	}
	step := math.MaxUint64 / n
	for i := range n {
		first := int64(i*step) + math.MinInt64
		last := first + int64(step-1)
		if i == n-1 {
			last = math.MaxInt64
		}
		d.pieces = append(d.pieces, fmt.Sprintf("(FROM %s WHERE a BETWEEN '%d' AND '%d')", d.table.SQL(), first, last))
	}
	return nil
}

// leastSifted is the number of rows from which sifting gains more than it takes to plan.
const leastSifted = 10_000

// sifting has a query for gather see only the rows of the buckets in which the sides differ. A bucket has 16 to 32 rows, and
// adding them up costs far less than a group for each. The complement of b is -b-1, and cannot overflow.
func (d digests) sifting(query string) string {
	if d.table.Rows() < leastSifted {
		return query
	}
	bucket := fmt.Sprintf("a >> %d", 64+5-bits.Len64(uint64(d.table.Rows())))
	return `WITH sifted AS MATERIALIZED (FROM %[1]s WHERE (` + bucket + ` IN (
		SELECT ` + bucket + ` FROM %[1]s GROUP BY 1 HAVING sum(if(side = 1, b, ~b)) + count(*) FILTER (side = -1) <> 0)) IS TRUE)
		FROM (` + fmt.Sprintf(query, "sifted") + ")"
}

// gather stages what a query, which has %[1]s for a piece, yields for all pieces.
func (d digests) gather(ctx context.Context, w lake.Workspace, query string) (*lake.Staged, error) {
	gathered, err := w.StageQuery(ctx, fmt.Sprintf(query, d.pieces[0]))
	for _, piece := range d.pieces[1:] {
		if err == nil {
			err = gathered.Append(ctx, fmt.Sprintf(query, piece))
		}
	}
	if err != nil {
		_ = gathered.Drop(ctx) // closing the lake drops what this cannot
		return nil, err
	}
	return gathered, nil
}

func (d digests) drop(ctx context.Context) {
	_ = d.table.Drop(ctx) // closing the lake drops what this cannot
}
