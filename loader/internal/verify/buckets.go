package verify

import (
	"cmp"
	"context"
	"fmt"
	"math/big"
	"strconv"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/lakeferry/lakeferry/internal/source"
)

// buckets is how many groups a table's rows are summed in, by their hashes. A few rows that differ leave about a
// thousandth of the table each to look at.
const buckets = 1024

func bucketOf(rowHash string) string { return fmt.Sprintf("(%s) %% %d", rowHash, buckets) }

// tally holds the count and the sum of the hashes in each bucket. Unlike a XOR, a sum sees a row that is there twice.
type tally struct {
	mu     sync.Mutex
	counts [buckets]int64
	sums   [buckets]big.Int
}

// tallyQuery is the same in both dialects, but for the suffix that keeps Postgres from working out each hash twice.
func tallyQuery(rowHash, rows, suffix string) string {
	return fmt.Sprintf("SELECT (%s)::text, count(*)::text, sum(h)::text FROM (SELECT %s AS h FROM %s %s) hashes GROUP BY %[1]s",
		bucketOf("h"), rowHash, rows, suffix)
}

// add takes a row of tallyQuery, and returns its count.
func (t *tally) add(bucket, count, sum string) (int64, error) {
	b, bucketErr := strconv.ParseUint(bucket, 10, 64)
	n, countErr := strconv.ParseInt(count, 10, 64)
	s, ok := new(big.Int).SetString(sum, 10)
	if bucketErr != nil || countErr != nil || !ok || b >= buckets {
		return 0, fmt.Errorf("(%q, %q, %q) is not a bucket with its count and sum", bucket, count, sum)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.counts[b] += n
	t.sums[b].Add(&t.sums[b], s)
	return n, nil
}

// compareBuckets returns the number of rows at the source, and the buckets in which the two sides differ.
func (c *comparison) compareBuckets(ctx context.Context, count countFunc) (rows int64, suspects []hash, err error) {
	var atSource, inLake tally
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return c.tallySource(ctx, &atSource, count) })
	group.Go(func() error { return c.tallyLake(ctx, &inLake) })
	if err := group.Wait(); err != nil {
		return 0, nil, err
	}
	for b, n := range atSource.counts {
		rows += n
		if n != inLake.counts[b] || atSource.sums[b].Cmp(&inLake.sums[b]) != 0 {
			suspects = append(suspects, hash(b))
		}
	}
	return rows, suspects, nil
}

func (c *comparison) tallySource(ctx context.Context, into *tally, count countFunc) error {
	query := func(r source.Range) string { return tallyQuery(c.table.sourceHash, c.table.sourceRows(r), "OFFSET 0") }
	return c.sides.scan(ctx, c.ranges, query, count, func(_ context.Context, rows *source.Rows) (total int64, err error) {
		err = eachTuple(rows, 3, func(fields [][]byte) error {
			n, err := into.add(string(fields[0]), string(fields[1]), string(fields[2]))
			total += n
			return err
		})
		return total, err
	})
}

func (c *comparison) tallyLake(ctx context.Context, into *tally) error {
	var bucket, count, sum string
	var malformed error
	err := c.sides.each(ctx, c.table, tallyQuery(lakeHash(c.table.lakeForms), c.lakeRows, ""), []any{&bucket, &count, &sum}, func() {
		if malformed == nil {
			_, malformed = into.add(bucket, count, sum)
		}
	})
	return cmp.Or(err, malformed)
}
