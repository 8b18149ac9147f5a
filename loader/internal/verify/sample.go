package verify

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/lakeferry/lakeferry/internal/source"
)

// detail is what names a row, and a hash of each of its values.
type detail struct {
	label  string
	values []string
}

// sample reads the rows of some pairs again, to say which they are and in which columns they differ.
func (c comparison) sample(ctx context.Context, pairs []pair) ([]Difference, error) {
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

func (c comparison) sourceDetails(ctx context.Context, wanted []hash, found map[hash]detail) error {
	condition := "true"
	if c.sourceHash != "" {
		condition = oneOf(c.sourceHash, wanted)
	}
	var mu sync.Mutex
	query := c.table.formsQuery(c.table.sourceLabel(), condition)
	return c.source.scan(ctx, c.ranges, query, func(ctx context.Context, _ source.Range, rows *source.Rows) error {
		convert := c.source.converter(ctx)
		return c.table.eachRow(rows, convert, func(row *sourceRow) error {
			if !slices.Contains(wanted, row.hash) {
				return nil
			}
			label, n, err := convert.prefix(row.label)
			if err == nil && n < len(row.label) {
				label, err = convert.escape(row.label)
			}
			d := detail{label: string(label)}
			for _, form := range row.forms {
				d.values = append(d.values, hashOf(form).String())
			}
			mu.Lock()
			defer mu.Unlock()
			found[row.hash] = d
			return err
		})
	})
}

func (c comparison) lakeDetails(ctx context.Context, wanted []hash, found map[hash]detail) error {
	forms := c.table.lakeForms
	hashes := make([]string, len(forms))
	for i := range hashes {
		hashes[i] = lakeHash(forms[i : i+1])
	}
	rowHash := lakeHash(forms)
	query := fmt.Sprintf("SELECT DISTINCT %s, %s, %s FROM %s WHERE %s",
		rowHash, c.table.lakeLabel(), concat(hashes), c.lakeRows, oneOf(rowHash, wanted))
	var h hash
	var label, values string
	return c.lake.each(ctx, c.table, query, []any{&h, &label, &values}, func() {
		found[h] = detail{label: label, values: strings.Split(values, ",")}
	})
}
