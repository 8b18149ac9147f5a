package verify

import (
	"context"
	"fmt"
	"math"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/lakeferry/lakeferry/internal/source"
)

// buckets is how many groups the table's rows are summed in, by their hashes. In a large table, a few rows that differ
// leave about a thousandth of it each to look at. For a small one, a result per group would cost more than its rows.
func (c *comparison) buckets() hash {
	if c.small {
		return 1
	}
	return 1024
}

// inBuckets is the condition, in both dialects, that a row is in one of some buckets. Without a rowHash, all rows meet it.
func (c *comparison) inBuckets(rowHash string, some []hash) string {
	if rowHash == "" || hash(len(some)) == c.buckets() {
		return "true"
	}
	return oneOf(fmt.Sprintf("%s %% %d", rowHash, c.buckets()), some)
}

// bucket holds the number of some rows, and the sum of their hashes modulo 2^63. Unlike a XOR, a sum sees a row that is there twice.
type bucket struct {
	count int64
	sum   hash
}

// tally holds a table's buckets. It is safe for concurrent use.
type tally struct {
	mu      sync.Mutex
	buckets []bucket
}

func (t *tally) add(number hash, more bucket) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.buckets[number].add(more)
}

func (b *bucket) add(more bucket) {
	b.count += more.count
	b.sum = (b.sum + more.sum) & math.MaxInt64
}

// tallyQuery is the same in both dialects, but for the suffix that keeps Postgres from working out each hash twice.
func (c *comparison) tallyQuery(rowHash, rows, suffix string) string {
	return fmt.Sprintf(`SELECT h %% %d, count(*), (sum(h) %% 9223372036854775808)::bigint
		FROM (SELECT %s AS h FROM %s %s) hashes GROUP BY 1`, c.buckets(), rowHash, rows, suffix)
}

// compareBuckets returns the number of rows at the source, and the buckets in which the two sides differ, in order.
func (c *comparison) compareBuckets(ctx context.Context, count countFunc) (rows int64, suspects []hash, err error) {
	atSource := &tally{buckets: make([]bucket, c.buckets())}
	inLake := &tally{buckets: make([]bucket, c.buckets())}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		if c.table.sourceHash == "" {
			return c.tallyHere(ctx, atSource, count)
		}
		return c.tallySource(ctx, atSource, count)
	})
	group.Go(func() error { return c.tallyLake(ctx, inLake) })
	if err := group.Wait(); err != nil {
		return 0, nil, err
	}
	for number, b := range atSource.buckets {
		rows += b.count
		if b != inLake.buckets[number] {
			suspects = append(suspects, hash(number))
		}
	}
	return rows, suspects, nil
}

func (c *comparison) tallySource(ctx context.Context, into *tally, count countFunc) error {
	query := func(r source.Range) string {
		return c.tallyQuery(c.table.sourceHash, c.table.sourceRows(r), "OFFSET 0")
	}
	return c.sides.scan(ctx, c.ranges, query, count, func(_ context.Context, rows *source.Rows) (total int64, err error) {
		err = rows.EachNumbers(3, func(numbers []int64) error {
			if uint64(numbers[0]) >= uint64(len(into.buckets)) {
				return source.ErrTuple
			}
			into.add(hash(numbers[0]), bucket{count: numbers[1], sum: hash(numbers[2])})
			total += numbers[1]
			return nil
		})
		return total, err
	})
}

// tallyHere is tallySource for rows that Postgres cannot hash.
func (c *comparison) tallyHere(ctx context.Context, into *tally, count countFunc) error {
	query := c.table.formsQuery(noLabel, "true")
	return c.sides.scan(ctx, c.ranges, query, count, func(ctx context.Context, rows *source.Rows) (int64, error) {
		own := make([]bucket, len(into.buckets))
		err := c.table.eachRow(rows, c.sides.Encoding.Options(ctx).Convert, func(row *sourceRow) error {
			own[row.hash%hash(len(own))].add(bucket{count: 1, sum: row.hash})
			return nil
		})
		for number, b := range own {
			into.add(hash(number), b)
		}
		return rows.Count, err
	})
}

func (c *comparison) tallyLake(ctx context.Context, into *tally) error {
	var number hash
	var b bucket
	query := c.tallyQuery(c.table.lakeHash(c.table.lakeForms), c.lakeRows, "")
	return c.eachInLake(ctx, query, []any{&number, &b.count, &b.sum}, func() { into.add(number, b) })
}
