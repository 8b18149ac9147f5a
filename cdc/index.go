package cdc

import (
	"bytes"
	"hash/maphash"
)

// entry is the net effect of a batch on one key, or in a multiset on one distinct row.
type entry struct {
	key span
	// row is the key's latest row. It is empty if the key ends up deleted. A multiset does not use it.
	row span
	// origin is, if row has unsent values, 1 + the number of the entry under whose key the consumer holds them.
	origin uint32
	// removed counts the consumer's rows that go: for a key, 1 if the consumer holds it. added counts a multiset's new rows.
	removed, added uint32
}

// index finds entries by key. Unlike a map it allocates nothing per key, and keeps them in order of arrival.
type index struct {
	pages [][]entry // of pageEntries each, so that growing copies nothing
	count uint32
	// slots is an open-addressing table. A slot holds 32 bits of the key's hash, and below them 1 + the entry's number.
	slots []uint64
}

const (
	pageEntries = 4096
	// entryBytes is what an entry and its slots take at most.
	entryBytes = 36 + 4*8
)

var hashSeed = maphash.MakeSeed()

func (x *index) at(n uint32) *entry { return &x.pages[n/pageEntries][n%pageEntries] }

// find returns the number of key's entry, and adds one if there is none. Adding invalidates pointers to entries.
func (x *index) find(a *arena, key []byte) (n uint32, added bool) {
	if int(x.count)*2 >= len(x.slots) {
		x.grow(a)
	}
	hash := maphash.Bytes(hashSeed, key) >> 32
	mask := uint64(len(x.slots) - 1)
	i := hash & mask
	for ; x.slots[i] != 0; i = (i + 1) & mask {
		if n := uint32(x.slots[i]) - 1; x.slots[i]>>32 == hash && bytes.Equal(a.bytes(x.at(n).key), key) {
			return n, false
		}
	}
	if x.count%pageEntries == 0 {
		// The first page starts small, since most tables have few changes.
		x.pages = append(x.pages, makeIn[entry](a, int(min(x.count, pageEntries)))[:0])
	}
	page := &x.pages[len(x.pages)-1]
	*page = append(*page, entry{key: a.store(key)})
	x.count++
	x.slots[i] = hash<<32 | uint64(x.count)
	a.used += entryBytes
	return x.count - 1, true
}

func (x *index) grow(a *arena) {
	slots := makeIn[uint64](a, max(16, 2*len(x.slots)))
	mask := uint64(len(slots) - 1)
	for _, slot := range x.slots {
		if slot == 0 {
			continue
		}
		i := slot >> 32 & mask
		for slots[i] != 0 {
			i = (i + 1) & mask
		}
		slots[i] = slot
	}
	a.giveBack(x.slots)
	x.slots = slots
}
