package bounds

import (
	"fmt"

	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/arrow-go/v18/parquet/schema"
)

// span is a lower and an upper bound in Parquet's plain encoding.
type span struct{ min, max string }

// chunk is what a footer says of one column in one row group.
type chunk struct {
	span
	bounded   bool // span is set
	hasValues bool // something other than NULL may be there
	hasBloom  bool // the footer points to a Bloom filter
}

// footer is the parsed end of a Parquet file.
type footer struct {
	meta    *metadata.FileMetaData
	changed bool
}

// column returns a leaf column and a copy of its chunks.
func (f *footer) column(index int) (*schema.Column, []chunk, error) {
	column := f.meta.Schema.Column(index)
	chunks := make([]chunk, len(f.meta.RowGroups))
	for i, group := range f.meta.RowGroups {
		meta := group.Columns[index].MetaData
		stats := meta.Statistics
		if stats == nil {
			return nil, nil, fmt.Errorf("column %q has no statistics", column.Path())
		}
		chunks[i].hasValues = stats.GetNullCount() < meta.NumValues
		chunks[i].hasBloom = meta.IsSetBloomFilterOffset()
		if stats.IsSetMinValue() && stats.IsSetMaxValue() {
			chunks[i].span = span{string(stats.MinValue), string(stats.MaxValue)}
			chunks[i].bounded = true
		}
	}
	return column, chunks, nil
}

// setChunk records bounds that need not be values of the chunk, or removes them. It can remove a Bloom filter too.
func (f *footer) setChunk(group, column int, c chunk) {
	meta := f.meta.RowGroups[group].Columns[column].MetaData
	if !c.hasBloom {
		meta.BloomFilterOffset = nil
		meta.BloomFilterLength = nil
	}
	stats := meta.Statistics
	// DuckLake prefers the deprecated pair, where there is one.
	stats.Min = nil
	stats.Max = nil
	stats.MinValue = nil
	stats.MaxValue = nil
	stats.IsMinValueExact = nil
	stats.IsMaxValueExact = nil
	if c.bounded {
		stats.MinValue = []byte(c.min)
		stats.MaxValue = []byte(c.max)
		stats.IsMinValueExact = new(false)
		stats.IsMaxValueExact = new(false)
	}
	f.changed = true
}

// hull returns the span that covers all bounded chunks, if there is one.
func hull(chunks []chunk, compare func(a, b string) int) (all span, ok bool) {
	for _, c := range chunks {
		if !c.bounded {
			continue
		}
		if !ok || compare(c.min, all.min) < 0 {
			all.min = c.min
		}
		if !ok || compare(c.max, all.max) > 0 {
			all.max = c.max
		}
		ok = true
	}
	return all, ok
}
