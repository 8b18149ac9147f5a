package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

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
			SELECT c0::BIGINT AS h, c1::BIGINT AS k, 1 AS n FROM %[6]s
			UNION ALL
			SELECT %[1]s, %[2]s, -1 FROM %[3]s WHERE %[4]s
		) GROUP BY h, k HAVING sum(n) <> 0
	), keys AS MATERIALIZED (
		SELECT k, sum(greatest(n, 0)) AS s, sum(greatest(-n, 0)) AS l,
			max(CASE WHEN n > 0 THEN h ELSE -1 END) AS source_hash, max(CASE WHEN n < 0 THEN h ELSE -1 END) AS lake_hash
		FROM surplus GROUP BY k
	)
	SELECT COLUMNS(*)::BIGINT
	FROM (SELECT sum(s - least(s, l)) AS missing, sum(l - least(s, l)) AS extra, sum(least(s, l)) AS changed FROM keys), (
		(SELECT source_hash, lake_hash FROM keys WHERE s > 0 AND l > 0 ORDER BY k LIMIT %[5]d)
		UNION ALL (SELECT source_hash, -1 FROM keys WHERE s > l ORDER BY k LIMIT %[5]d)
		UNION ALL (SELECT -1, lake_hash FROM keys WHERE l > s ORDER BY k LIMIT %[5]d)
	)`

// pair is a source row and a lake row that differ and have the same key. One of them can be absent.
type pair struct{ source, lake hash }

const absent hash = -1

// compareRows compares the rows in some buckets one by one. Their hashes meet in DuckDB, which spills them to disk if it must.
func (c *comparison) compareRows(ctx context.Context, suspects []hash) (result Result, err error) {
	rowHash := c.table.lakeHash(c.table.lakeForms)
	staged, err := c.stageSource(ctx, suspects)
	defer func() { err = errors.Join(err, staged.Drop(ctx)) }()
	if err != nil {
		return result, err
	}
	var p pair
	var pairs []pair
	query := fmt.Sprintf(surplusQuery, rowHash, c.table.lakeKeyHash(), c.lakeRows, c.inBuckets(rowHash, suspects), sampleSize, staged.SQL())
	dest := []any{&result.Missing, &result.Extra, &result.Changed, &p.source, &p.lake}
	err = c.eachInLake(ctx, query, dest, func() { pairs = append(pairs, p) })
	if err == nil && len(pairs) > 0 {
		result.Sample, err = c.sample(ctx, pairs)
	}
	return result, err
}

// digest is what DuckDB needs to know of a source row.
type digest struct{ hash, key hash }

const digestsPerSend = 4096

// stageSource stages the digests of the source's rows in some buckets. They must be dropped even after an error.
func (c *comparison) stageSource(ctx context.Context, suspects []hash) (staged *lake.Staged, err error) {
	digests := make(chan []digest)
	query := c.table.formsQuery(noLabel, c.inBuckets(c.table.sourceHash, suspects))
	send := func(ctx context.Context, rows *source.Rows) (int64, error) {
		return 0, c.sendDigests(ctx, rows, suspects, digests)
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		defer close(digests)
		return c.sides.scan(ctx, c.ranges, query, countNothing, send)
	})
	group.Go(func() (err error) {
		staged, err = stageDigests(ctx, c.sides.Lake, digests)
		return err
	})
	err = group.Wait()
	return staged, err
}

func (c *comparison) sendDigests(ctx context.Context, rows *source.Rows, suspects []hash, to chan<- []digest) error {
	buckets := c.buckets()
	var batch []digest
	send := func() error {
		select {
		case to <- batch:
			batch = nil
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	err := c.table.eachRow(rows, c.sides.Encoding.Options(ctx).Convert, func(row *sourceRow) error {
		if _, suspect := slices.BinarySearch(suspects, row.hash%buckets); suspect {
			batch = append(batch, digest{row.hash, row.key})
		}
		if len(batch) < digestsPerSend {
			return nil
		}
		return send()
	})
	if err != nil {
		return err
	}
	return send()
}

// stageDigests passes the numbers as text, which is copied and not decoded.
func stageDigests(ctx context.Context, l *lake.Lake, from <-chan []digest) (*lake.Staged, error) {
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
	return l.Stage(ctx, reader)
}

// detail is what names a row, and a hash of each of its values.
type detail struct {
	label  string
	values []string
}

// sample reads the rows of some pairs again, to say which they are and in which columns they differ.
func (c *comparison) sample(ctx context.Context, pairs []pair) ([]Difference, error) {
	var sourceHashes, lakeHashes []hash
	for _, p := range pairs {
		if p.source != absent {
			sourceHashes = append(sourceHashes, p.source)
		}
		if p.lake != absent {
			lakeHashes = append(lakeHashes, p.lake)
		}
	}
	atSource := map[hash]detail{}
	inLake := map[hash]detail{}
	group, ctx := errgroup.WithContext(ctx)
	if len(sourceHashes) > 0 {
		group.Go(func() error { return c.sourceDetails(ctx, sourceHashes, atSource) })
	}
	if len(lakeHashes) > 0 {
		group.Go(func() error { return c.lakeDetails(ctx, lakeHashes, inLake) })
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	var sample []Difference
	for _, p := range pairs {
		s, isAtSource := atSource[p.source]
		l, isInLake := inLake[p.lake]
		switch {
		case isAtSource && p.lake == absent:
			sample = append(sample, Difference{Kind: Missing, Key: c.table.describe(s.label)})
		case isInLake && p.source == absent:
			sample = append(sample, Difference{Kind: Extra, Key: c.table.describe(l.label)})
		case isAtSource && isInLake:
			sample = append(sample, Difference{Kind: Changed, Key: c.table.describe(s.label), Columns: c.table.differing(s, l)})
		default: // A view can yield other rows in each query.
		}
	}
	// Ordering by length first puts 9 before 10.
	slices.SortFunc(sample, func(a, b Difference) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(len(a.Key), len(b.Key)), cmp.Compare(a.Key, b.Key))
	})
	return sample, nil
}

// differing names the columns in which two rows differ.
func (t *table) differing(a, b detail) (columns []string) {
	for i, c := range t.record.Columns {
		switch {
		case a.values[i] == b.values[i]:
		case c.Companion:
			columns = append(columns, c.LakeName)
		default:
			columns = append(columns, t.record.SourceName(i))
		}
	}
	return columns
}

func (c *comparison) sourceDetails(ctx context.Context, wanted []hash, found map[hash]detail) error {
	condition := "true"
	if c.table.sourceHash != "" {
		condition = oneOf(c.table.sourceHash, wanted)
	}
	var mu sync.Mutex
	query := c.table.formsQuery(c.table.sourceLabel(), condition)
	return c.sides.scan(ctx, c.ranges, query, countNothing, func(ctx context.Context, rows *source.Rows) (int64, error) {
		convert := converter(c.sides.Encoding.Options(ctx).Convert)
		return 0, c.table.eachRow(rows, convert, func(row *sourceRow) error {
			if !slices.Contains(wanted, row.hash) {
				return nil
			}
			label, n, err := convert.prefix(row.label)
			if err == nil && n < len(row.label) {
				label, err = convert.escape(row.label)
			}
			d := detail{label: string(label)}
			for column := range row.forms {
				d.values = append(d.values, c.table.hashColumns(row, column).String())
			}
			mu.Lock()
			defer mu.Unlock()
			found[row.hash] = d
			return err
		})
	})
}

func (c *comparison) lakeDetails(ctx context.Context, wanted []hash, found map[hash]detail) error {
	forms := c.table.lakeForms
	hashes := make([]string, len(forms))
	for i := range hashes {
		hashes[i] = c.table.lakeHash(forms[i : i+1])
	}
	rowHash := c.table.lakeHash(forms)
	query := fmt.Sprintf("SELECT DISTINCT %s, %s, concat_ws(',', %s) FROM %s WHERE %s",
		rowHash, c.table.lakeLabel(), strings.Join(hashes, ", "), c.lakeRows, oneOf(rowHash, wanted))
	var h hash
	var label, values string
	return c.eachInLake(ctx, query, []any{&h, &label, &values}, func() {
		found[h] = detail{label: label, values: strings.Split(values, ",")}
	})
}

// oneOf is the condition, in both dialects, that x is among some numbers.
func oneOf(x string, numbers []hash) string {
	texts := make([]string, len(numbers))
	for i, n := range numbers {
		texts[i] = n.String()
	}
	return x + " IN (" + strings.Join(texts, ", ") + ")"
}
