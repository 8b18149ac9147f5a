package cdc

import (
	"bytes"
	"hash/maphash"
	"syscall"
	"unsafe"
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
	paged[entry]
	// slots is an open-addressing table. A slot holds 32 bits of the key's hash, and below them 1 + the entry's number.
	slots []uint64
}

const (
	pageEntries = 4096
	// entryBytes is what an entry and its slots take at most.
	entryBytes = 36 + 4*8
)

var hashSeed = maphash.MakeSeed()

// paged is a list in an arena. It has pages of pageEntries each, so that growing copies nothing.
type paged[T entry | version] struct {
	pages [][]T
	count uint32
}

func (p *paged[T]) at(n uint32) *T { return &p.pages[n/pageEntries][n%pageEntries] }

// add invalidates pointers to the values.
func (p *paged[T]) add(a *arena, value T) {
	if p.count%pageEntries == 0 {
		// The first page starts small, since most tables have few changes.
		p.pages = append(p.pages, makeIn[T](a, int(min(p.count, pageEntries)))[:0])
	}
	page := &p.pages[len(p.pages)-1]
	*page = append(*page, value)
	p.count++
}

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
	x.add(a, entry{key: a.store(key)})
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

// span locates bytes in an arena. It holds no pointer, so the garbage collector need not scan what is made of spans.
type span struct{ chunk, offset, length uint32 }

// arena holds a batch's tuples outside Go's heap. They are freed when the batch is, and do not count towards the
// garbage collector's goal, which would double them. They come straight from the kernel, because malloc would keep
// freed chunks for the thread that took them, while the consumer's threads take more for their own work.
type arena struct {
	chunks [][]byte
	open   int // the chunk that is being filled
	free   int // its bytes that are not used yet
	used   int64
}

const chunkBytes = 1 << 20

// addChunk returns zeroed memory.
func (a *arena) addChunk(n int) []byte {
	chunk, err := syscall.Mmap(-1, 0, n, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_ANON|syscall.MAP_PRIVATE)
	if err != nil {
		panic("cdc: out of memory: " + err.Error())
	}
	a.chunks = append(a.chunks, chunk)
	return chunk
}

// makeIn returns n zero values, which must hold no pointer. Unless they are few, they live as long as the arena.
func makeIn[T entry | version | uint64](a *arena, n int) []T {
	var value T
	if size := n * int(unsafe.Sizeof(value)); size > chunkBytes/16 {
		return unsafe.Slice((*T)(unsafe.Pointer(&a.addChunk(size)[0])), n)
	}
	return make([]T, n)
}

// giveBack frees a result of makeIn ahead of the arena.
func (a *arena) giveBack(values []uint64) {
	for i := len(a.chunks) - 1; i >= 0 && 8*len(values) > chunkBytes/16; i-- {
		if unsafe.Pointer(unsafe.SliceData(a.chunks[i])) == unsafe.Pointer(&values[0]) {
			_ = syscall.Munmap(a.chunks[i]) // it fails only for what is not mapped
			a.chunks[i] = nil
			return
		}
	}
}

// store copies data, which must not be empty, into the arena.
func (a *arena) store(data []byte) span {
	n := len(data)
	a.used += int64(n)
	if n > chunkBytes/16 {
		copy(a.addChunk(n), data)
		return span{uint32(len(a.chunks) - 1), 0, uint32(n)}
	}
	if n > a.free {
		a.open = len(a.chunks)
		a.free = chunkBytes
		a.addChunk(chunkBytes)
	}
	offset := chunkBytes - a.free
	a.free -= n
	copy(a.chunks[a.open][offset:], data)
	return span{uint32(a.open), uint32(offset), uint32(n)}
}

// replace stores data in the place of old if it fits there, so that a row which changes often takes room only once.
func (a *arena) replace(old span, data []byte) span {
	if len(data) > int(old.length) {
		return a.store(data)
	}
	old.length = uint32(copy(a.bytes(old), data))
	return old
}

func (a *arena) bytes(s span) []byte { return a.chunks[s.chunk][s.offset : s.offset+s.length] }

func (a *arena) release() {
	for _, chunk := range a.chunks {
		_ = syscall.Munmap(chunk) // it fails only for one that was given back
	}
	*a = arena{}
}
