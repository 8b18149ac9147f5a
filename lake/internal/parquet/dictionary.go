package parquet

import (
	"encoding/binary"
	"hash/maphash"
	"math"
	"math/bits"
	"math/rand/v2"
	"unsafe"
)

const (
	// A chunk gets a dictionary if it has this many values for each distinct one, as it does from DuckDB.
	valuesPerEntry  = 5
	maxEntries      = 1<<15 - 1
	dictionaryBytes = 4 << 20
)

// The seeds keep chosen values from colliding.
var (
	textSeed    = maphash.MakeSeed()
	numberSeeds = [2]uint64{rand.Uint64(), rand.Uint64()}
)

// dictionary numbers a chunk's distinct values in order of appearance.
type dictionary struct {
	// codes holds the number of each value.
	codes []uint16
	// slots is an open-addressing table of 1 + those numbers.
	slots   [1 << 16]uint16
	numbers []int64
	texts   []string
	// marks holds that of each of texts.
	marks  []mark
	sample []int64
}

func entriesFor(values int) int { return min(values/valuesPerEntry, maxEntries) }

// reset returns the mask for the part of slots that some entries get.
func (d *dictionary) reset(values, entries int) (mask uint16) {
	size := min(8<<bits.Len(uint(entries)), len(d.slots))
	clear(d.slots[:size])
	d.codes = resize(d.codes, values)
	return uint16(size - 1)
}

// mayRepeat reports false if a sample shows that the values, of which it is given hashes, are far too many for a
// dictionary. To find that out by making one takes ten times as long.
//
// A sample of this size repeats about 32 values if all differ, and 140 or more if a dictionary holds them.
func (d *dictionary) mayRepeat(values int, hash func(i int) int64) bool {
	const fewValues, fewestRepeats = 8192, 90
	if values < fewValues {
		return true
	}
	d.sample = resize(d.sample, min(8*int(math.Sqrt(float64(values))), maxEntries))
	var picks rand.PCG // always the same, so that equal rows give equal files
	for i := range d.sample {
		pick, _ := bits.Mul64(picks.Uint64(), uint64(values))
		d.sample[i] = hash(int(pick))
	}
	return d.ofFarNumbers(d.sample, len(d.sample)-fewestRepeats) != nil
}

// ofNumbers returns the distinct values, or none if they are too many.
func (d *dictionary) ofNumbers(values []int64, least, greatest int64) []int64 {
	switch span := uint64(greatest - least); {
	case span < uint64(min(len(d.slots), 8*len(values))):
		clear(d.slots[:span+1])
		return d.ofNearNumbers(values, least)
	case d.mayRepeat(len(values), func(i int) int64 { return values[i] }):
		return d.ofFarNumbers(values, entriesFor(len(values)))
	}
	return nil
}

// ofNearNumbers gives each value the slot at its distance from the least.
func (d *dictionary) ofNearNumbers(values []int64, least int64) []int64 {
	limit := entriesFor(len(values))
	d.codes = resize(d.codes, len(values))
	d.numbers = resize(d.numbers, limit)
	distinct := d.numbers[:0]
	codes := d.codes[:len(values)]
	for i, value := range values {
		slot := &d.slots[uint16(value-least)]
		if *slot == 0 {
			if len(distinct) == limit {
				return nil
			}
			distinct = distinct[:len(distinct)+1]
			distinct[len(distinct)-1] = value
			*slot = uint16(len(distinct))
		}
		codes[i] = *slot - 1
	}
	return distinct
}

func (d *dictionary) ofFarNumbers(values []int64, limit int) []int64 {
	mask := d.reset(len(values), limit)
	d.numbers = resize(d.numbers, limit)
	distinct := d.numbers[:0]
	codes := d.codes[:len(values)]
	seed := numberSeeds[0]
	for i, value := range values {
		slot := uint16(mix(uint64(value)^seed, 0x9e3779b97f4a7c15)>>32) & mask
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

func mix(a, b uint64) uint64 {
	high, low := bits.Mul64(a, b)
	return high ^ low
}

// mark stands for a text. Up to markedBytes it holds all its bytes, so that equal marks mean equal texts.
type mark struct {
	head, tail uint64
	length     int
}

const markedBytes = 16

func markOf(text string) mark {
	bytes := unsafe.Slice(unsafe.StringData(text), len(text))
	switch n := len(bytes); {
	case n > markedBytes:
		return mark{maphash.String(textSeed, text), 0, n}
	case n >= 8:
		return mark{binary.LittleEndian.Uint64(bytes), binary.LittleEndian.Uint64(bytes[n-8:]), n}
	case n >= 4:
		return mark{uint64(binary.LittleEndian.Uint32(bytes)), uint64(binary.LittleEndian.Uint32(bytes[n-4:])), n}
	case n > 0:
		return mark{uint64(bytes[0]) | uint64(bytes[n/2])<<8, uint64(bytes[n-1]), n}
	}
	return mark{}
}

func (m mark) hash() uint64 {
	return mix(m.head^numberSeeds[0], m.tail^numberSeeds[1]) + uint64(m.length)<<32
}

// ofTexts returns the distinct values, or none if they are too many or too large.
func (d *dictionary) ofTexts(values []string) []string {
	if !d.mayRepeat(len(values), func(i int) int64 { return int64(markOf(values[i]).hash()) }) {
		return nil
	}
	limit := entriesFor(len(values))
	mask := d.reset(len(values), limit)
	d.texts = resize(d.texts, limit)
	d.marks = resize(d.marks, limit)
	codes := d.codes[:len(values)]
	distinct := 0
	bytes := 0
	for i, value := range values {
		m := markOf(value)
		slot := uint16(m.hash()>>32) & mask
		code := d.slots[slot]
		for code != 0 && (d.marks[code-1] != m || len(value) > markedBytes && d.texts[code-1] != value) {
			slot = (slot + 1) & mask
			code = d.slots[slot]
		}
		if code == 0 {
			bytes += len(value)
			if distinct == limit || bytes > dictionaryBytes {
				return nil
			}
			d.texts[distinct] = value
			d.marks[distinct] = m
			distinct++
			code = uint16(distinct)
			d.slots[slot] = code
		}
		codes[i] = code - 1
	}
	return d.texts[:distinct]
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
