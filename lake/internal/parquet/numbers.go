package parquet

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/cespare/xxhash/v2"
)

// writeNumbers writes a chunk of values of up to eight bytes. It widens all to int64; floats travel as their bits.
func (e *encoder) writeNumbers(pieces []piece, count int) {
	e.numbers = resize(e.numbers, count)
	values := e.numbers
	rest := e.numbers
	all := noSpan
	for _, p := range pieces {
		switch {
		case e.column.converted == convertedInt16:
			all = widen[int16](rest, p, all)
		case e.column.converted == convertedUint32:
			all = widen[uint32](rest, p, all)
		case e.column.size() == 4:
			all = widen[int32](rest, p, all)
		default:
			all = widen[int64](rest, p, all)
		}
		rest = rest[p.len():]
	}
	c := e.column
	if distinct := e.dictionary.ofNumbers(values, all.least, all.greatest); len(distinct) > 0 {
		e.chunk.bounds, _ = c.boundNumbers(distinct, all)
		e.page = c.appendNumbers(e.page[:0], distinct)
		if size := c.size(); !c.isFloat() {
			e.chunk.bloom = bloomFilter(len(distinct), func(i int) uint64 { return xxhash.Sum64(e.page[i*size:][:size]) })
		}
		e.writeDictionary(len(distinct))
		return
	}
	var near bool
	e.chunk.bounds, near = c.boundNumbers(values, all)
	if near && e.deltasAreSmaller(values) {
		e.writeOnlyPage(encodingDelta, func(page []byte) []byte { return appendDeltas(page, values) })
	} else {
		e.writeOnlyPage(encodingPlain, func(page []byte) []byte { return c.appendNumbers(page, values) })
	}
}

// span is the least and the greatest of some integers.
type span struct{ least, greatest int64 }

var noSpan = span{math.MaxInt64, math.MinInt64}

// widen returns a span that also covers the piece.
func widen[T int16 | int32 | uint32 | int64](dst []int64, p piece, s span) span {
	if p.len() == 0 {
		return s
	}
	src := arrow.GetValues[T](p.leaf.Data(), 1)
	if p.whole {
		dst = dst[:len(src)]
		for i, value := range src {
			dst[i] = int64(value)
			s = span{min(s.least, int64(value)), max(s.greatest, int64(value))}
		}
		return s
	}
	for i, pick := range p.picks {
		value := int64(src[pick])
		dst[i] = value
		s = span{min(s.least, value), max(s.greatest, value)}
	}
	return s
}

// deltasAreSmaller tries both ways on a sample. Deltas lose where one value is common and the others are far from it.
func (e *encoder) deltasAreSmaller(values []int64) bool {
	n := min(len(values), blockValues+1)
	sample := values[(len(values)-n)/2:][:n]
	e.page = appendDeltas(e.page[:0], sample)
	deltas := len(e.compress(e.page))
	e.page = e.column.appendNumbers(e.page[:0], sample)
	return deltas < len(e.compress(e.page))
}

// size is the bytes that one number takes in the file.
func (c *column) size() int {
	if c.physical == physicalInt32 || c.physical == physicalFloat {
		return 4
	}
	return 8
}

func (c *column) appendNumbers(dst []byte, values []int64) []byte {
	start := len(dst)
	size := c.size() * len(values)
	dst = slices.Grow(dst, size)[:start+size]
	if out := dst[start:]; c.size() == 4 {
		for i, value := range values {
			binary.LittleEndian.PutUint32(out[4*i:], uint32(value))
		}
	} else {
		for i, value := range values {
			binary.LittleEndian.PutUint64(out[8*i:], uint64(value))
		}
	}
	return dst
}

// boundNumbers also reports whether the values are integers so near to each other that no delta overflows their type.
func (c *column) boundNumbers(values []int64, all span) (_ *bounds, near bool) {
	if len(values) == 0 {
		return nil, false
	}
	if c.isFloat() {
		return c.boundFloats(values), false
	}
	near = uint64(all.greatest-all.least) < 1<<(maxWidth-1)
	if c.size() == 4 {
		near = all.greatest <= math.MaxInt32 && all.greatest-all.least <= math.MaxInt32
	}
	return c.numberBounds(all.least, all.greatest), near
}

// boundFloats gives no bounds if there is a NaN or an infinity.
func (c *column) boundFloats(values []int64) *bounds {
	magnitude := int64(math.MaxInt64)
	infinity := int64(0x7ff << 52)
	if c.size() == 4 {
		magnitude = math.MaxInt32
		infinity = 0xff << 23
	}
	// This turns a float's bits into an integer of the same order, and back.
	ordered := func(value int64) int64 { return value ^ value>>63&magnitude }
	least := int64(math.MaxInt64)
	greatest := int64(math.MinInt64)
	for _, value := range values {
		least = min(least, ordered(value))
		greatest = max(greatest, ordered(value))
	}
	least = ordered(least)
	greatest = ordered(greatest)
	if least&magnitude >= infinity || greatest&magnitude >= infinity {
		return nil
	}
	// The format wants a bound of zero to cover both of its signs.
	if least&magnitude == 0 {
		least = ^magnitude
	}
	if greatest&magnitude == 0 {
		greatest = 0
	}
	return c.numberBounds(least, greatest)
}

func (c *column) numberBounds(least, greatest int64) *bounds {
	both := string(c.appendNumbers(nil, []int64{least, greatest}))
	return &bounds{min: both[:c.size()], max: both[c.size():]}
}
