package verify

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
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

// name reads the rows of some pairs again, to say which they are and in which columns they differ.
func (t *table) name(ctx context.Context, pairs []pair) ([]Difference, error) {
	var sourceHashes, lakeHashes []hash
	for _, p := range pairs {
		if p.source != absent {
			sourceHashes = append(sourceHashes, p.source)
		}
		if p.lake != absent {
			lakeHashes = append(lakeHashes, p.lake)
		}
	}
	atSource, inLake := map[hash]detail{}, map[hash]detail{}
	group, ctx := errgroup.WithContext(ctx)
	if len(sourceHashes) > 0 {
		group.Go(func() error { return t.sourceDetails(ctx, sourceHashes, atSource) })
	}
	if len(lakeHashes) > 0 {
		group.Go(func() error { return t.lakeDetails(ctx, lakeHashes, inLake) })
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
			sample = append(sample, Difference{Kind: Missing, Key: t.describe(s.label)})
		case isInLake && p.source == absent:
			sample = append(sample, Difference{Kind: Extra, Key: t.describe(l.label)})
		case isAtSource && isInLake:
			sample = append(sample, Difference{Kind: Changed, Key: t.describe(s.label), Columns: t.differing(s, l)})
		default: // a view can yield other rows in each query
		}
	}
	// Ordering by length first puts 9 before 10.
	slices.SortFunc(sample, func(a, b Difference) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(len(a.Key), len(b.Key)), cmp.Compare(a.Key, b.Key))
	})
	return sample, nil
}

func (t *table) differing(a, b detail) (columns []string) {
	for i, c := range t.Columns {
		switch {
		case a.values[i] == b.values[i]:
		case c.Companion:
			columns = append(columns, c.LakeName)
		default:
			columns = append(columns, t.SourceName(i))
		}
	}
	return columns
}

func (t *table) sourceDetails(ctx context.Context, wanted []hash, found map[hash]detail) error {
	condition := "true"
	if t.sourceHash != "" {
		condition = oneOf(t.sourceHash, wanted)
	}
	var mu sync.Mutex
	return t.scanSource(ctx, t.formsQuery(t.sourceLabel(), condition), func(ctx context.Context, _ source.Range, rows *source.Rows) error {
		return t.eachRow(ctx, rows, func(row *sourceRow, convert converter) error {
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

func (t *table) lakeDetails(ctx context.Context, wanted []hash, found map[hash]detail) error {
	values := make([]string, len(t.lakeForms))
	for i := range values {
		values[i] = lakeHash(t.lakeForms[i : i+1])
	}
	rowHash := lakeHash(t.lakeForms)
	query := fmt.Sprintf("SELECT DISTINCT (%s)::VARCHAR, %s, %s FROM %s WHERE %s",
		rowHash, t.lakeLabel(), concat(values), t.lakeRows(), oneOf(rowHash, wanted))
	return t.scanLake(ctx, nil, query, 3, func(row []string) error {
		h, err := strconv.ParseInt(row[0], 10, 64)
		found[hash(h)] = detail{label: row[1], values: strings.Split(row[2], ",")}
		return err
	})
}
