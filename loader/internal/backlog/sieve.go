package backlog

import (
	"cmp"
	"context"
	"math/bits"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/cespare/xxhash/v2"

	"github.com/lakeferry/lakeferry/internal/cmem"
)

// findContested returns, by phase, the events of each key that a batch deletes or reads and that an earlier one has an event
// for. It may return a few others, and leave out the rows that come after a key's last delete. Most keys change only
// once, and this spares them DuckDB's sort.
func (b *Backlog) findContested(ctx context.Context) (contested [phases]rowSet, err error) {
	h := b.newHasher()
	takings := b.deletes.rows + b.patches.rows
	later, freeLater := newSieve(takings)
	defer freeLater()
	earlier, freeEarlier := newSieve(takings)
	defer freeEarlier()
	var own []uint64
	for batch := b.lastTaking; batch >= 0; batch-- {
		own = own[:0]
		for p := range phases {
			if p >= inserting && batch == b.lastTaking {
				break
			}
			err := h.each(ctx, b.keysOf(p).ofBatch(batch), func(row int64, hash uint64) {
				if later.mayHave(hash) {
					contested[p].add(row)
					earlier.add(hash)
				}
				if p <= deleting {
					own = append(own, hash)
				}
			})
			if err != nil {
				return contested, err
			}
		}
		for _, hash := range own {
			later.add(hash)
		}
	}
	for p := reading; p <= deleting; p++ {
		err := h.each(ctx, b.keysOf(p), func(row int64, hash uint64) {
			if earlier.mayHave(hash) {
				contested[p].add(row)
			}
		})
		if err != nil {
			return contested, err
		}
	}
	return contested, nil
}

func (s selection) ofBatch(batch int64) selection {
	start := func(batch int64) int {
		i, _ := slices.BinarySearchFunc(s.extents, batch, func(e extent, batch int64) int { return cmp.Compare(e.batch, batch) })
		return i
	}
	s.extents = s.extents[start(batch):start(batch+1)]
	return s
}

// sieve is a Bloom filter that keeps a hash's bits in one word, so that a look costs one trip to memory.
type sieve []uint64

// newSieve takes four bytes for each of n hashes, and then lets about one in a thousand others through. On Go's heap
// it would let as much garbage gather again.
func newSieve(n int64) (s sieve, free func()) {
	block := cmem.Heap.Allocate(8 * int(n/2+1))
	clear(block)
	return arrow.GetData[uint64](block), func() { cmem.Heap.Free(block) }
}

func (s sieve) place(hash uint64) (word *uint64, mask uint64) {
	i, _ := bits.Mul64(hash, uint64(len(s)))
	return &s[i], 1<<(hash&63) | 1<<(hash>>6&63) | 1<<(hash>>12&63) | 1<<(hash>>18&63) | 1<<(hash>>24&63)
}

func (s sieve) add(hash uint64) {
	word, mask := s.place(hash)
	*word |= mask
}

func (s sieve) mayHave(hash uint64) bool {
	word, mask := s.place(hash)
	return *word&mask == mask
}

// hasher gives equal keys the same hash. It passes over the columns in which equal values may differ in their bytes.
type hasher struct {
	// parts lists the places within a key of the columns that it reads.
	parts  []int
	hashes []uint64
}

func (b *Backlog) newHasher() *hasher {
	h := &hasher{}
	for part := range b.shape.identity() {
		var types []arrow.DataType
		for p := range phases {
			if keys := b.keysOf(p); keys.track.file != nil {
				types = append(types, keys.track.file.Schema().Field(keys.columns[part]).Type)
			}
		}
		if !slices.ContainsFunc(types, func(t arrow.DataType) bool { return !equalByBytes(t) || !arrow.TypeEqual(t, types[0]) }) {
			h.parts = append(h.parts, part)
		}
	}
	return h
}

func equalByBytes(t arrow.DataType) bool {
	others := []arrow.Type{arrow.STRING, arrow.BINARY, arrow.FIXED_SIZE_BINARY, arrow.DATE32, arrow.TIME64, arrow.TIMESTAMP}
	return arrow.IsInteger(t.ID()) || arrow.IsDecimal(t.ID()) || slices.Contains(others, t.ID())
}

// each calls visit with the number and the hash of each of some keys.
func (h *hasher) each(ctx context.Context, keys selection, visit func(row int64, hash uint64)) error {
	return keys.each(ctx, func(record arrow.RecordBatch, rows []int64) error {
		h.hashes = append(h.hashes[:0], make([]uint64, len(rows))...)
		for _, part := range h.parts {
			column := record.Column(part)
			value := bytesOf(column.Data())
			for i, hash := range h.hashes {
				if column.IsValid(i) {
					h.hashes[i] = hash*31 + xxhash.Sum64(value(i))
				}
			}
		}
		for i, row := range rows {
			visit(row, h.hashes[i])
		}
		return nil
	})
}

// bytesOf gives access to the values of an array whose type is equalByBytes.
func bytesOf(data arrow.ArrayData) func(i int) []byte {
	if fixed, ok := data.DataType().(arrow.FixedWidthDataType); ok {
		width := fixed.Bytes()
		values := data.Buffers()[1].Bytes()[data.Offset()*width:]
		return func(i int) []byte { return values[i*width : (i+1)*width] }
	}
	offsets := arrow.GetOffsets[int32](data, 1)
	var values []byte
	if buffer := data.Buffers()[2]; buffer != nil {
		values = buffer.Bytes()
	}
	return func(i int) []byte { return values[offsets[i]:offsets[i+1]] }
}
