package parquet

import (
	"cmp"
	"encoding/binary"
	"slices"
	"strings"
	"unicode/utf8"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/cespare/xxhash/v2"
)

// bounds holds a chunk's least and greatest value, plainly encoded. A loose one is only near the true one.
type bounds struct {
	min, max           string
	looseMin, looseMax bool
}

// boundBytes is the longest bound that is kept whole.
const boundBytes = 256

// writeTexts writes a chunk of byte strings, which UUIDs and wide decimals are too.
func (e *encoder) writeTexts(pieces []piece, count int) {
	c := e.column
	values := e.gatherTexts(pieces, count)
	defer func() {
		// The strings point into records, which are about to be freed.
		clear(values)
		clear(e.dictionary.texts)
	}()
	if distinct := e.dictionary.ofTexts(values); len(distinct) > 0 {
		e.chunk.bounds = c.boundTexts(distinct)
		if c.isText() || c.isUUID() {
			e.chunk.bloom = bloomFilter(len(distinct), func(i int) uint64 { return xxhash.Sum64String(distinct[i]) })
		}
		e.page = c.appendTexts(e.page[:0], distinct)
		e.writeDictionary(len(distinct))
		return
	}
	e.chunk.bounds = c.boundTexts(values)
	rest := values
	for from := 0; from < e.levels.slots; {
		n := 0
		for size := 0; n < len(rest) && size < pageBytes; n++ {
			size += 4 + len(rest[n])
		}
		to, n := e.levels.skip(from, n)
		if n == len(rest) {
			to = e.levels.slots
		}
		e.writeDataPage(encodingPlain, from, to, func(page []byte) []byte { return c.appendTexts(page, rest[:n]) })
		from = to
		rest = rest[n:]
	}
}

// gatherTexts returns the values without copying them, except for decimals, which Parquet stores the other way round.
func (e *encoder) gatherTexts(pieces []piece, count int) []string {
	e.texts = resize(e.texts, count)
	var swapped []byte
	if e.column.converted == convertedDecimal {
		e.swapped = resize(e.swapped, 16*count)
		swapped = e.swapped
	}
	rest := e.texts
	for _, p := range pieces {
		dst := rest[:p.len()]
		data := p.leaf.Data()
		rest = rest[len(dst):]
		switch {
		case len(dst) == 0:
		case e.column.physical == physicalBytes:
			var bytes string
			if buffer := data.Buffers()[2]; buffer != nil {
				bytes = borrow(buffer.Bytes())
			}
			offsets := arrow.GetOffsets[int32](data, 1)
			for i := range dst {
				at := p.at(i)
				dst[i] = bytes[offsets[at]:offsets[at+1]]
			}
		default:
			bytes := data.Buffers()[1].Bytes()[16*data.Offset():]
			for i := range dst {
				value := bytes[16*p.at(i):][:16]
				if e.column.converted == convertedDecimal {
					binary.BigEndian.PutUint64(swapped, binary.LittleEndian.Uint64(value[8:]))
					binary.BigEndian.PutUint64(swapped[8:], binary.LittleEndian.Uint64(value))
					value = swapped[:16]
					swapped = swapped[16:]
				}
				dst[i] = borrow(value)
			}
		}
	}
	return e.texts
}

func borrow(bytes []byte) string { return unsafe.String(unsafe.SliceData(bytes), len(bytes)) }

func (c *column) appendTexts(dst []byte, values []string) []byte {
	sized := c.physical == physicalBytes
	dst = slices.Grow(dst, min(len(values)*256, pageBytes+pageBytes/8))
	for _, value := range values {
		if sized {
			dst = binary.LittleEndian.AppendUint32(dst, uint32(len(value)))
		}
		dst = append(dst, value...)
	}
	return dst
}

func (c *column) boundTexts(values []string) *bounds {
	if len(values) == 0 {
		return nil
	}
	least := values[0]
	greatest := values[0]
	// The first eight bytes settle most comparisons. A decimal's sign is flipped, so that negative ones come first.
	sign := uint64(bit(c.converted == convertedDecimal)) << 63
	low := prefix(least) ^ sign
	high := prefix(least) ^ sign
	for _, value := range values {
		p := prefix(value) ^ sign
		if p <= low && cmp.Or(cmp.Compare(p, low), strings.Compare(value, least)) < 0 {
			low = p
			least = value
		}
		if p >= high && cmp.Or(cmp.Compare(p, high), strings.Compare(value, greatest)) > 0 {
			high = p
			greatest = value
		}
	}
	return shorten(least, greatest, c.isText())
}

func prefix(s string) uint64 {
	if len(s) >= 8 {
		return binary.BigEndian.Uint64(unsafe.Slice(unsafe.StringData(s), 8))
	}
	var padded [8]byte
	copy(padded[:], s)
	return binary.BigEndian.Uint64(padded[:])
}

// shorten copies bounds, and cuts long ones. It returns nil if the greatest has no byte that can be raised.
func shorten(least, greatest string, text bool) *bounds {
	b := &bounds{looseMin: len(least) > boundBytes, looseMax: len(greatest) > boundBytes}
	end := min(len(least), boundBytes)
	for b.looseMin && text && end > 0 && !utf8.RuneStart(least[end]) {
		end--
	}
	b.min = strings.Clone(least[:end])
	if !b.looseMax {
		b.max = strings.Clone(greatest)
		return b
	}
	top := byte(0xff)
	if text {
		top = utf8.RuneSelf - 1
	}
	for i := boundBytes - 1; i >= 0; i-- {
		if greatest[i] < top {
			b.max = string(append([]byte(greatest[:i]), greatest[i]+1))
			return b
		}
	}
	return nil
}
