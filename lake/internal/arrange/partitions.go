package arrange

import (
	"bytes"
	"maps"
	"slices"
	"sort"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakeferry/lakeferry/lake/internal/meta"
)

// census counts the rows of the partitions that may get files of their own. Of very many it notes only those that are large
// in some lot, so it may miss a quarter of the rows that a partition needs for that.
type census struct {
	// schema has the fields of the partition's terms.
	schema *arrow.Schema
	fields []int
	counts map[string]*count
	rows   int64
}

type count struct {
	rows int64
	// sample is one of the rows, in the census's schema.
	sample arrow.RecordBatch
}

func newCensus(schema *arrow.Schema, terms []Term) *census {
	c := &census{counts: map[string]*count{}}
	var fields []arrow.Field
	for _, t := range terms {
		c.fields = append(c.fields, t.Field)
		fields = append(fields, schema.Field(t.Field))
	}
	c.schema = arrow.NewSchema(fields, nil)
	return c
}

func (c *census) many() bool { return len(c.counts) > meta.FewPartitions }

// add takes a sorted lot.
func (c *census) add(l *lot) {
	c.rows += int64(len(l.entries))
	for rest := l.entries; len(c.fields) > 0 && len(rest) > 0; {
		first := rest[0].place
		key := l.partition(first)
		n := leading(len(rest), func(i int) bool { return bytes.Equal(l.partition(rest[i].place), key) })
		rest = rest[n:]
		if known := c.counts[string(key)]; known != nil {
			known.rows += int64(n)
		} else if !c.many() || 4*meta.FewPartitions*n >= len(l.entries) {
			c.counts[string(key)] = &count{int64(n), c.sample(l.batches[first.in], first.row)}
		}
	}
}

func (c *census) sample(from *batch, row uint32) arrow.RecordBatch {
	var wanted picks
	wanted.addRow(place{row: row})
	return gather(c.schema, func(term int) []arrow.ArrayData { return []arrow.ArrayData{from.record.Column(c.fields[term]).Data()} }, wanted)
}

// leading returns for how many of n items something holds, which does for the first and then for none after it has ceased.
func leading(n int, holds func(i int) bool) int {
	step := 1
	for step < n && holds(step) {
		step *= 2
	}
	return sort.Search(min(step, n), func(i int) bool { return i > step/2 && !holds(i) })
}

// own returns, in order, the keys of the partitions that get files of their own.
func (c *census) own() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c.counts)), func(key string) bool {
		return c.many() && c.counts[key].rows < max(meta.TinyRows, c.rows/meta.FewPartitions)
	})
}

func (c *census) release() {
	for _, count := range c.counts {
		count.sample.Release()
	}
	clear(c.counts)
}
