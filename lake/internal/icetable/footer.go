package icetable

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/iceberg-go"

	"github.com/lakeferry/lakeferry/lake/internal/meta"
)

// described is what a footer says of a data file.
type described struct {
	entry iceberg.DataFile
	// infinite holds the columns in which it has an infinite date or timestamp.
	infinite []meta.Column
	// plain is false if it has an encoding that Spark can read only row by row.
	plain bool
}

// describe takes, for each of the file's columns, the table's column, or the zero value if there is none.
func describe(file File, footer *metadata.FileMetaData, columns []meta.Column) (described, error) {
	d := described{plain: true}
	sizes := map[int]int64{}
	values := map[int]int64{}
	nulls := map[int]int64{}
	lower := map[int][]byte{}
	upper := map[int][]byte{}
	for i, c := range columns {
		if c.ID == 0 {
			continue
		}
		id := int(c.Leaf())
		chunks := summarize(footer, i)
		sizes[id] = chunks.bytes
		d.plain = d.plain && chunks.plain
		infinite := chunks.mayBeInfinite(c)
		if infinite {
			d.infinite = append(d.infinite, c)
		}
		if c.IsList() {
			continue
		}
		values[id] = footer.NumRows
		if chunks.counted {
			nulls[id] = chunks.nulls
		}
		if chunks.bounded && !infinite && hasExactBounds(c) {
			lower[id], upper[id] = chunks.bounds(c)
		}
	}
	builder, err := newDataFile(iceberg.EntryContentData, file.Path, footer.NumRows, file.Bytes)
	if err != nil {
		return d, fmt.Errorf("describe %q: %w", file.Path, err)
	}
	d.entry = builder.ColumnSizes(sizes).ValueCounts(values).NullValueCounts(nulls).LowerBoundValues(lower).UpperBoundValues(upper).
		SplitOffsets(splitOffsets(footer)).Build()
	return d, nil
}

func newDataFile(content iceberg.ManifestEntryContent, path string, rows, size int64) (*iceberg.DataFileBuilder, error) {
	return iceberg.NewDataFileBuilder(*iceberg.UnpartitionedSpec, content, path, iceberg.ParquetFile, nil, nil, nil, rows, size)
}

// hasExactBounds leaves out the types whose bounds package bounds has loosened, since engines answer min and max from them.
// They do not for text. Iceberg's Java library orders UUIDs otherwise than Parquet.
func hasExactBounds(c meta.Column) bool {
	return !slices.Contains([]string{"FLOAT", "DOUBLE", "BLOB", "UUID", "JSON"}, c.Type)
}

func splitOffsets(footer *metadata.FileMetaData) (offsets []int64) {
	for _, group := range footer.RowGroups {
		first := group.Columns[0].MetaData
		offsets = append(offsets, cmp.Or(first.GetDictionaryPageOffset(), first.DataPageOffset))
	}
	return offsets
}

// chunks sums up one column over all row groups.
type chunks struct {
	physical     parquet.Type
	bytes, nulls int64
	// counted is set if nulls is known, and bounded if least and greatest are. open is set if a group has values without bounds.
	counted, bounded, open bool
	plain                  bool
	// least and greatest are in Parquet's plain encoding.
	least, greatest []byte
}

func summarize(footer *metadata.FileMetaData, column int) chunks {
	c := chunks{physical: footer.Schema.Column(column).PhysicalType(), counted: true, plain: true}
	for _, group := range footer.RowGroups {
		chunk := group.Columns[column].MetaData
		c.bytes += chunk.TotalCompressedSize
		for _, encoding := range chunk.Encodings {
			c.plain = c.plain && !slices.Contains(rowByRow, parquet.Encoding(encoding))
		}
		stats := chunk.Statistics
		if stats == nil {
			c.counted = false
			c.open = true
			continue
		}
		c.counted = c.counted && stats.IsSetNullCount()
		c.nulls += stats.GetNullCount()
		switch {
		case stats.GetNullCount() == chunk.NumValues:
		case stats.IsSetMinValue() && stats.IsSetMaxValue():
			c.widen(stats.MinValue, stats.MaxValue)
		default:
			c.open = true
		}
	}
	c.bounded = c.bounded && !c.open
	return c
}

var rowByRow = []parquet.Encoding{parquet.Encodings.DeltaLengthByteArray, parquet.Encodings.DeltaByteArray, parquet.Encodings.ByteStreamSplit}

func (c *chunks) widen(least, greatest []byte) {
	if !c.bounded || c.compare(least, c.least) < 0 {
		c.least = least
	}
	if !c.bounded || c.compare(greatest, c.greatest) > 0 {
		c.greatest = greatest
	}
	c.bounded = true
}

// compare is right for the types that hasExactBounds accepts.
func (c *chunks) compare(a, b []byte) int {
	if c.physical == parquet.Types.ByteArray || c.physical == parquet.Types.Boolean {
		return bytes.Compare(a, b)
	}
	return c.integer(a).Cmp(c.integer(b))
}

func (c *chunks) integer(encoded []byte) *big.Int {
	switch c.physical {
	case parquet.Types.Int32:
		return big.NewInt(int64(int32(binary.LittleEndian.Uint32(encoded))))
	case parquet.Types.Int64:
		return big.NewInt(int64(binary.LittleEndian.Uint64(encoded)))
	}
	n := new(big.Int).SetBytes(encoded)
	if len(encoded) > 0 && encoded[0] >= 0x80 {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(encoded))))
	}
	return n
}

// mayBeInfinite knows DuckDB's infinities, which are the greatest integer and its negative.
func (c *chunks) mayBeInfinite(column meta.Column) bool {
	if !HasInfinity(column) {
		return false
	}
	infinity := big.NewInt(math.MaxInt64)
	if c.physical == parquet.Types.Int32 {
		infinity = big.NewInt(math.MaxInt32)
	}
	return c.open || c.bounded && (c.integer(c.least).CmpAbs(infinity) >= 0 || c.integer(c.greatest).CmpAbs(infinity) >= 0)
}

// bounds returns them in Iceberg's encoding, which is Parquet's for all but decimals.
func (c *chunks) bounds(column meta.Column) (lower, upper []byte) {
	if !strings.HasPrefix(column.Type, "DECIMAL") {
		return c.least, c.greatest
	}
	encode := func(bound []byte) []byte {
		encoded, _ := iceberg.DecimalLiteral{Val: decimal128.FromBigInt(c.integer(bound))}.MarshalBinary() // it cannot fail
		return encoded
	}
	return encode(c.least), encode(c.greatest)
}
