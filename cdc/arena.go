package cdc

import (
	"syscall"
	"unsafe"
)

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
func makeIn[T entry | uint64](a *arena, n int) []T {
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
