package verify

import (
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

// tallyQuery is the same in both dialects, but for the fence that keeps Postgres from working out each hash twice.
func tallyQuery(rowHash, rows, fence string) string {
	return fmt.Sprintf("SELECT (%s)::text, count(*)::text, sum(h)::text FROM (SELECT %s AS h FROM %s %s) hashes GROUP BY %[1]s",
		bucketOf("h"), rowHash, rows, fence)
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
func (t *table) compareBuckets(ctx context.Context) (rows int64, suspects []hash, err error) {
	var atSource, inLake tally
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return t.tallySource(ctx, &atSource) })
	group.Go(func() error {
		return t.scanLake(ctx, nil, tallyQuery(lakeHash(t.lakeForms), t.lakeRows(), ""), 3, func(row []string) error {
			_, err := inLake.add(row[0], row[1], row[2])
			return err
		})
	})
	if err := group.Wait(); err != nil {
		return 0, nil, err
	}
	for b, count := range atSource.counts {
		rows += count
		if count != inLake.counts[b] || atSource.sums[b].Cmp(&inLake.sums[b]) != 0 {
			suspects = append(suspects, hash(b))
		}
	}
	return rows, suspects, nil
}

func (t *table) tallySource(ctx context.Context, into *tally) error {
	query := func(rows string) string { return tallyQuery(t.sourceHash, rows, "OFFSET 0") }
	return t.scanSource(ctx, query, func(_ context.Context, r source.Range, rows *source.Rows) error {
		var total int64
		err := eachTuple(rows, 3, func(fields [][]byte) error {
			n, err := into.add(string(fields[0]), string(fields[1]), string(fields[2]))
			total += n
			return err
		})
		if err == nil {
			t.progress.Add(r.Bytes, total)
		}
		return err
	})
}
