package verify

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/lakeferry/lakeferry/arrowconv"
	"github.com/lakeferry/lakeferry/internal/source"
	"github.com/lakeferry/lakeferry/lake"
)

// sampleSize is how many differences of each kind are named.
const sampleSize = 10

// surplusQuery finds the rows that one side has more often than the other, and pairs them by key. It yields a
// sample of the pairs, each after the numbers of missing, extra and changed rows.
const surplusQuery = `
	WITH surplus AS (
		SELECT h, k, sum(n) AS n FROM (
			SELECT c0::BIGINT AS h, c1::BIGINT AS k, 1 AS n FROM staged_rows
			UNION ALL
			SELECT %[1]s, %[2]s, -1 FROM %[3]s WHERE %[4]s
		) GROUP BY h, k HAVING sum(n) <> 0
	), keys AS MATERIALIZED (
		SELECT k, sum(greatest(n, 0)) AS s, sum(greatest(-n, 0)) AS l,
			max(CASE WHEN n > 0 THEN h ELSE -1 END) AS source_hash, max(CASE WHEN n < 0 THEN h ELSE -1 END) AS lake_hash
		FROM surplus GROUP BY k
	)
	SELECT COLUMNS(*)::VARCHAR
	FROM (SELECT sum(s - least(s, l)) AS missing, sum(l - least(s, l)) AS extra, sum(least(s, l)) AS changed FROM keys), (
		(SELECT source_hash, lake_hash FROM keys WHERE s > 0 AND l > 0 ORDER BY k LIMIT %[5]d)
		UNION ALL (SELECT source_hash, -1 FROM keys WHERE s > l ORDER BY k LIMIT %[5]d)
		UNION ALL (SELECT -1, lake_hash FROM keys WHERE l > s ORDER BY k LIMIT %[5]d)
	)`

// pair is a source row and a lake row that differ and have the same key. One of them can be absent.
type pair struct{ source, lake hash }

const absent hash = -1

// compareRows compares the rows in some buckets one by one, or all rows if there are none. Their hashes meet in
// DuckDB, which spills them to disk if it must.
func (t *table) compareRows(ctx context.Context, suspects []hash) (result Result, err error) {
	atSource, inLake := "true", "true"
	if len(suspects) > 0 && len(suspects) < buckets {
		atSource, inLake = oneOf(bucketOf(t.sourceHash), suspects), oneOf(bucketOf(lakeHash(t.lakeForms)), suspects)
	}
	staged, rows, err := t.stageHashes(ctx, atSource)
	defer func() { err = errors.Join(err, staged.Drop(ctx)) }()
	if err != nil {
		return result, err
	}
	result.Rows = rows
	var pairs []pair
	query := fmt.Sprintf(surplusQuery, lakeHash(t.lakeForms), t.lakeKeyHash(), t.lakeRows(), inLake, sampleSize)
	err = t.scanLake(ctx, staged, query, 5, func(row []string) (err error) {
		var p pair
		for i, number := range []*int64{&result.Missing, &result.Extra, &result.Changed, (*int64)(&p.source), (*int64)(&p.lake)} {
			if *number, err = strconv.ParseInt(row[i], 10, 64); err != nil {
				return err
			}
		}
		pairs = append(pairs, p)
		return nil
	})
	if err == nil && len(pairs) > 0 {
		result.Sample, err = t.name(ctx, pairs)
	}
	return result, err
}

// digest is what DuckDB needs to know of a source row.
type digest struct{ hash, key hash }

const digestsPerSend = 4096

// stageHashes puts the digests of the source's rows that meet a condition into a scratch table, and counts them.
func (t *table) stageHashes(ctx context.Context, condition string) (staged *lake.Staged, count int64, err error) {
	digests := make(chan []digest)
	var total atomic.Int64
	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() error {
		defer close(digests)
		return t.scanSource(groupCtx, t.formsQuery("''::text", condition), func(ctx context.Context, r source.Range, rows *source.Rows) error {
			n, err := t.sendDigests(ctx, rows, digests)
			if total.Add(n); err == nil && t.sourceHash == "" {
				t.progress.Add(r.Bytes, n)
			}
			return err
		})
	})
	group.Go(func() (err error) {
		staged, err = t.stageDigests(groupCtx, digests)
		return err
	})
	err = group.Wait()
	return staged, total.Load(), err
}

func (t *table) sendDigests(ctx context.Context, rows *source.Rows, to chan<- []digest) (count int64, err error) {
	var batch []digest
	send := func() error {
		select {
		case to <- batch:
			count, batch = count+int64(len(batch)), nil
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	err = t.eachRow(ctx, rows, func(row *sourceRow, _ converter) error {
		if batch = append(batch, digest{row.hash, row.key}); len(batch) < digestsPerSend {
			return nil
		}
		return send()
	})
	if err == nil {
		err = send()
	}
	return count, err
}

// stageDigests passes the numbers as text, which is copied and not decoded.
func (t *table) stageDigests(ctx context.Context, from <-chan []digest) (*lake.Staged, error) {
	text := arrowconv.Type{Kind: arrowconv.Text}
	builder := arrowconv.NewBuilder([]arrowconv.Column{{Name: "hash", Type: text}, {Name: "key", Type: text}}, arrowconv.Options{})
	var digits []byte
	reader := builder.Reader(ctx, func() (bool, error) {
		batch, open := <-from
		for _, d := range batch {
			for column, h := range [...]hash{d.hash, d.key} {
				digits = strconv.AppendInt(digits[:0], int64(h), 10)
				if err := builder.Append(column, digits); err != nil {
					return false, err
				}
			}
		}
		return open, nil
	})
	defer reader.Release()
	return t.Lake.Stage(ctx, reader)
}
