package arrange

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
)

// lot is the records that are sorted in memory together. Equal rows keep their order.
type lot struct {
	// batches keeps those of earlier lots beyond its length, for their memory.
	batches          []*batch
	entries, scratch []entry
	picks            picks
	bytes            int64
}

// entry is a row, with eight bytes of its key.
type entry struct {
	word uint64
	place
}

// sortingBytes is what a row takes in entries, scratch, picks and its batch, apart from its key.
const sortingBytes = 2*16 + 12 + 3*8

func (l *lot) add(record arrow.RecordBatch, order Order) {
	in := len(l.batches)
	l.batches = slices.Grow(l.batches, 1)[:in+1]
	if l.batches[in] == nil {
		l.batches[in] = new(batch)
	}
	b := l.batches[in]
	record.Retain()
	b.take(record, order)
	for row, size := range b.sizes {
		l.entries = append(l.entries, entry{place: place{uint32(in), uint32(row)}})
		l.bytes += int64(size) + sortingBytes
	}
	l.bytes += int64(len(b.keys.bytes))
}

func (l *lot) clear() {
	for _, b := range l.batches {
		b.release()
	}
	*l = lot{batches: l.batches[:0], entries: l.entries[:0], scratch: l.scratch, picks: l.picks}
}

func (l *lot) key(p place) []byte { return l.batches[p.in].keys.of(p.row) }

func (l *lot) partition(p place) []byte { return l.batches[p.in].keys.partition(p.row) }

func (l *lot) sort() {
	l.scratch = resize(l.scratch, len(l.entries))
	l.sortFrom(l.entries, 0)
}

// gather returns all rows in the order of the entries. A column stays in the CPU's cache only if it is gathered all at once.
func (l *lot) gather(schema *arrow.Schema) arrow.RecordBatch {
	l.picks.clear()
	for _, e := range l.entries {
		l.picks.addRow(e.place)
	}
	return gather(schema, columnsOf(l.batches), l.picks)
}

// sortFrom sorts entries whose keys agree before a depth. It goes by eight bytes at a time, which takes no comparisons.
func (l *lot) sortFrom(entries []entry, depth int) {
	const fewEntries, deepest = 24, 64
	if len(entries) <= fewEntries || depth >= deepest {
		slices.SortStableFunc(entries, func(a, b entry) int { return bytes.Compare(l.key(a.place), l.key(b.place)) })
		return
	}
	longest := 0
	for i := range entries {
		key := l.key(entries[i].place)
		longest = max(longest, len(key))
		entries[i].word = wordOf(key[min(depth, len(key)):])
	}
	sortWords(entries, l.scratch[:len(entries)])
	for longest > depth+8 && len(entries) > 1 {
		n := 1
		for n < len(entries) && entries[n].word == entries[0].word {
			n++
		}
		if n > 1 {
			l.sortFrom(entries[:n], depth+8)
		}
		entries = entries[n:]
	}
}

func wordOf(key []byte) uint64 {
	if cap(key) < 8 {
		key = append(make([]byte, 0, 8), key...)
	}
	return binary.BigEndian.Uint64(key[:8]) &^ (1<<(8*max(8-len(key), 0)) - 1)
}

// sortWords is a radix sort, which passes over the bytes in which all words agree.
func sortWords(entries, scratch []entry) {
	var differing uint64
	for _, e := range entries {
		differing |= e.word ^ entries[0].word
	}
	from := entries
	to := scratch
	for shift := 0; shift < 64; shift += 8 {
		if byte(differing>>shift) == 0 {
			continue
		}
		var next [256]int
		for _, e := range from {
			next[byte(e.word>>shift)]++
		}
		start := 0
		for digit, count := range next {
			next[digit] = start
			start += count
		}
		for _, e := range from {
			to[next[byte(e.word>>shift)]] = e
			next[byte(e.word>>shift)]++
		}
		from, to = to, from
	}
	if &from[0] != &entries[0] {
		copy(entries, from)
	}
}
