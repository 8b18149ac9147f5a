package parquet

import (
	"bufio"
	"encoding/binary"
	"errors"
	"math"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/klauspost/compress/s2"
)

// encoding is Parquet's number for a way to encode a page.
type encoding int32

const (
	encodingPlain      encoding = 0
	encodingRuns       encoding = 3
	encodingDelta      encoding = 5
	encodingDictionary encoding = 8
)

// pageBytes is the size after which a page of texts ends. Other pages hold a whole chunk, which is about as large.
const pageBytes = 1 << 20

// chunk is what the footer says of one column in one row group.
type chunk struct {
	codec                   Codec
	encoding                encoding
	slots, nulls, distinct  int64
	offset, dataOffset      int64
	plainBytes, storedBytes int64
	bounds                  *bounds
	// bloom is set until it is written, and then its place is.
	bloom                   []byte
	bloomOffset, bloomBytes int64
}

// encoder writes one chunk at a time, so that all columns share its buffers and those stay in the CPU's cache.
// After its first error it writes nothing.
type encoder struct {
	out    *bufio.Writer
	offset int64
	err    error
	compressor

	column     *column
	chunk      chunk
	levels     levels
	dictionary dictionary

	flags   []uint8
	numbers []int64
	texts   []string
	swapped []byte
	page    []byte
	header  thrift
}

func (e *encoder) write(bytes []byte) {
	if e.err == nil {
		_, e.err = e.out.Write(bytes)
		e.offset += int64(len(bytes))
	}
}

func (e *encoder) writeChunk(c *column, arrays []arrow.Array) chunk {
	e.column = c
	e.chunk = chunk{codec: e.codec, offset: e.offset, dataOffset: e.offset}
	pieces, values := e.levels.flatten(c, arrays)
	e.chunk.slots = int64(e.levels.slots)
	e.chunk.nulls = int64(e.levels.slots - values)
	switch c.physical {
	case physicalBool:
		e.writeBools(pieces)
	case physicalBytes, physicalSixteen:
		e.writeTexts(pieces, values)
	default:
		e.writeNumbers(pieces, values)
	}
	return e.chunk
}

func (e *encoder) writeBools(pieces []piece) {
	flags := e.flags[:0]
	trues := 0
	for _, p := range pieces {
		leaf, _ := p.leaf.(*array.Boolean)
		for i := range p.len() {
			flag := bit(leaf.Value(p.at(i)))
			flags = append(flags, flag)
			trues += int(flag)
		}
	}
	e.flags = flags
	if len(flags) > 0 {
		e.chunk.bounds = &bounds{min: string([]byte{bit(trues == len(flags))}), max: string([]byte{bit(trues > 0)})}
	}
	e.writeOnlyPage(encodingPlain, func(page []byte) []byte { return appendPacked(page, flags, 1) })
}

func bit(set bool) uint8 {
	if set {
		return 1
	}
	return 0
}

// writeOnlyPage writes a data page with all of the chunk's slots.
func (e *encoder) writeOnlyPage(how encoding, appendValues func(page []byte) []byte) {
	e.writeDataPage(how, 0, e.levels.slots, appendValues)
}

func (e *encoder) writeDataPage(how encoding, from, to int, appendValues func(page []byte) []byte) {
	e.chunk.encoding = how
	e.page = appendValues(e.levels.append(e.page[:0], from, to))
	const dataPage = 0
	e.writePage(dataPage, func(t *thrift) {
		t.object(5, func() {
			t.int32(1, int32(to-from))
			t.int32(2, int32(how))
			t.int32(3, int32(encodingRuns))
			t.int32(4, int32(encodingRuns))
		})
	})
}

// writeDictionary writes e.page as the chunk's distinct values, and then the page that refers to them.
func (e *encoder) writeDictionary(distinct int) {
	const dictionaryPage = 2
	e.writePage(dictionaryPage, func(t *thrift) {
		t.object(7, func() {
			t.int32(1, int32(distinct))
			t.int32(2, int32(encodingPlain))
		})
	})
	e.chunk.distinct = int64(distinct)
	e.chunk.dataOffset = e.offset
	width := max(widthOf(uint64(distinct-1)), 1)
	e.writeOnlyPage(encodingDictionary, func(page []byte) []byte {
		return appendRuns(append(page, byte(width)), e.dictionary.codes, width)
	})
}

var errPageTooLarge = errors.New("one row is too large for a Parquet page of 2 GiB")

func (e *encoder) writePage(kind int32, details func(*thrift)) {
	if n := s2.MaxEncodedLen(len(e.page)); n < 0 || n > math.MaxInt32 {
		e.err = errPageTooLarge
		return
	}
	compressed := e.compress(e.page)
	t := &e.header
	t.bytes = t.bytes[:0]
	t.bareObject(func() {
		t.int32(1, kind)
		t.int32(2, int32(len(e.page)))
		t.int32(3, int32(len(compressed)))
		details(t)
	})
	e.write(t.bytes)
	e.write(compressed)
	e.chunk.plainBytes += int64(len(t.bytes) + len(e.page))
	e.chunk.storedBytes += int64(len(t.bytes) + len(compressed))
}

// resize returns a slice of length n with undefined contents, in the memory of s if that is enough.
func resize[T any](s []T, n int) []T {
	if cap(s) < n {
		return make([]T, n, n+n/8)
	}
	return s[:n]
}

// appendSized appends the result of body after its length.
func appendSized(dst []byte, body func([]byte) []byte) []byte {
	start := len(dst)
	dst = body(append(dst, 0, 0, 0, 0))
	binary.LittleEndian.PutUint32(dst[start:], uint32(len(dst)-start-4))
	return dst
}
