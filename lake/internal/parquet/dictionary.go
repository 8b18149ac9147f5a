package parquet

import (
	"encoding/binary"
	"hash/maphash"
	"math/bits"
	"math/rand/v2"
)

const (
	// A chunk gets a dictionary if it has this many values for each distinct one, as it does from DuckDB.
	valuesPerEntry  = 5
	maxEntries      = 1<<15 - 1
	dictionaryBytes = 4 << 20
)

// The seeds keep chosen values from colliding. The file does not depend on them.
var (
	textSeed   = maphash.MakeSeed()
	numberSeed = rand.Uint64()
)

// dictionary numbers a chunk's distinct values in order of appearance.
type dictionary struct {
	// codes holds the number of each value.
	codes []uint16
	// slots is an open-addressing table of 1 + those numbers.
	slots   [1 << 16]uint16
	numbers []int64
	texts   []string
}

// reset returns the most entries that some values may have, and the mask for the part of slots that is in use.
func (d *dictionary) reset(values int) (limit int, mask uint16) {
	limit = min(values/valuesPerEntry, maxEntries)
	size := min(8<<bits.Len(uint(limit)), len(d.slots))
	clear(d.slots[:size])
	d.codes = resize(d.codes, values)
	return limit, uint16(size - 1)
}

// ofNumbers returns the distinct values, or none if they are too many.
func (d *dictionary) ofNumbers(values []int64) []int64 {
	limit, mask := d.reset(len(values))
	d.numbers = resize(d.numbers, limit)
	distinct := d.numbers[:0]
	codes := d.codes[:len(values)]
	seed := numberSeed
	for i, value := range values {
		high, low := bits.Mul64(uint64(value)^seed, 0x9e3779b97f4a7c15)
		slot := uint16((high^low)>>32) & mask
		for d.slots[slot] != 0 && distinct[d.slots[slot]-1] != value {
			slot = (slot + 1) & mask
		}
		if d.slots[slot] == 0 {
			if len(distinct) == limit {
				return nil
			}
			distinct = distinct[:len(distinct)+1]
			distinct[len(distinct)-1] = value
			d.slots[slot] = uint16(len(distinct))
		}
		codes[i] = d.slots[slot] - 1
	}
	return distinct
}

// ofTexts returns the distinct values, or none if they are too many or too large.
func (d *dictionary) ofTexts(values []string) []string {
	limit, mask := d.reset(len(values))
	d.texts = resize(d.texts, limit)
	distinct := d.texts[:0]
	codes := d.codes[:len(values)]
	bytes := 0
	for i, value := range values {
		slot := uint16(maphash.String(textSeed, value)) & mask
		for d.slots[slot] != 0 && distinct[d.slots[slot]-1] != value {
			slot = (slot + 1) & mask
		}
		if d.slots[slot] == 0 {
			bytes += len(value)
			if len(distinct) == limit || bytes > dictionaryBytes {
				return nil
			}
			distinct = append(distinct, value)
			d.slots[slot] = uint16(len(distinct))
		}
		codes[i] = d.slots[slot] - 1
	}
	return distinct
}

const (
	bloomBlockBytes = 32
	// bloomBitsPerValue gives about 1% of false positives.
	bloomBitsPerValue = 9.7
)

// bloomSalts are fixed by the format.
var bloomSalts = [8]uint32{0x47b6137b, 0x44974d91, 0x8824ad5b, 0xa2b7289d, 0x705495c7, 0x2df1424b, 0x9efc4947, 0x5c6bfb31}

// bloomFilter returns a split-block filter, with its header, from the xxHash of each of some distinct values.
func bloomFilter(values int, hash func(i int) uint64) []byte {
	size := max(1<<bits.Len(uint(float64(values)*bloomBitsPerValue/8)), bloomBlockBytes)
	var t thrift
	t.bareObject(func() {
		t.int32(1, int32(size))
		t.choice(2, 1) // split blocks
		t.choice(3, 1) // xxHash
		t.choice(4, 1) // uncompressed
	})
	filter := append(t.bytes, make([]byte, size)...)
	blocks := filter[len(t.bytes):]
	for i := range values {
		h := hash(i)
		block := blocks[h>>32*uint64(size/bloomBlockBytes)>>32*bloomBlockBytes:][:bloomBlockBytes]
		for w, salt := range bloomSalts {
			word := block[4*w:]
			binary.LittleEndian.PutUint32(word, binary.LittleEndian.Uint32(word)|1<<(uint32(h)*salt>>27))
		}
	}
	return filter
}
