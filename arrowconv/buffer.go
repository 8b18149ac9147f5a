package arrowconv

// #include <stdlib.h>
import "C"

import (
	"encoding/binary"
	"math/bits"
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow/memory"
)

const (
	smallestBuffer = 128
	largestHint    = 16 << 20 // so that one huge value does not size the records after it
)

// buffer is a growing block of C memory. Its zero value is empty and owns nothing.
type buffer struct {
	bytes []byte
	hint  int // the capacity to start with, learned from the previous record
}

// reserve makes room for n more bytes. It is apart from claim because the two together are too big to inline.
func (b *buffer) reserve(n int) {
	if cap(b.bytes)-len(b.bytes) < n {
		b.grow(n)
	}
}

// claim adds n reserved bytes with undefined contents, and returns them.
func (b *buffer) claim(n int) []byte {
	used := len(b.bytes)
	b.bytes = b.bytes[:used+n]
	return b.bytes[used : used+n]
}

// room returns the reserved bytes, which count once they are claimed.
func (b *buffer) room() []byte { return b.bytes[len(b.bytes):cap(b.bytes)] }

func (b *buffer) extend(n int) []byte {
	b.reserve(n)
	return b.claim(n)
}

//go:noinline
func (b *buffer) grow(n int) {
	used := len(b.bytes)
	b.bytes = heap.Reallocate(max(used+n, 2*cap(b.bytes), b.hint, smallestBuffer), b.bytes)[:used]
}

// put32 and put64 write into reserved room.
func (b *buffer) put32(x uint32) { binary.NativeEndian.PutUint32(b.claim(4), x) }
func (b *buffer) put64(x uint64) { binary.NativeEndian.PutUint64(b.claim(8), x) }

// handOver gives the memory to an Arrow buffer, which is nil if there is none, and leaves b empty.
func (b *buffer) handOver() *memory.Buffer {
	bytes := b.bytes
	*b = buffer{hint: min(len(bytes)+len(bytes)/8, largestHint)}
	if bytes == nil {
		return nil
	}
	return memory.NewBufferWithAllocator(bytes, &heap)
}

func (b *buffer) free() {
	heap.Free(b.bytes)
	*b = buffer{}
}

// The sizes of the blocks that are kept for reuse, and their greatest total.
const (
	smallestSpare = 32 << 10
	largestSpare  = 8 << 20
	spareLimit    = 32 << 20
)

// cHeap allocates outside Go's heap, because cgo's rules forbid DuckDB to keep pointers into it.
//
// Unlike arrow-go's mallocator it does not zero memory, and it keeps some freed blocks: malloc would return
// them to the kernel, and the next record would take a page fault for every 4 kB that it writes.
type cHeap struct {
	blocks atomic.Int64 // in use

	mutex      sync.Mutex
	spare      [][]byte // oldest first
	spareBytes int
}

var heap cHeap

func isSpareSize(size int) bool { return size >= smallestSpare && size <= largestSpare }

func (h *cHeap) Allocate(size int) []byte { return h.Reallocate(size, nil) }

// Reallocate may return more capacity than size. Free must get the slice with all of it.
func (h *cHeap) Reallocate(size int, b []byte) []byte {
	if b == nil {
		h.blocks.Add(1)
	}
	capacity := max(size, 1)
	if isSpareSize(capacity) {
		capacity = 1 << bits.Len(uint(capacity-1))
		if block := h.takeSpare(capacity); block != nil {
			copy(block, b)
			h.release(b)
			return block[:size]
		}
	}
	block := C.realloc(unsafe.Pointer(unsafe.SliceData(b)), C.size_t(capacity))
	if block == nil {
		panic("arrowconv: out of memory")
	}
	return unsafe.Slice((*byte)(block), capacity)[:size]
}

func (h *cHeap) Free(b []byte) {
	if b != nil {
		h.blocks.Add(-1)
		h.release(b)
	}
}

func (h *cHeap) takeSpare(capacity int) []byte {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	for i, block := range slices.Backward(h.spare) {
		if len(block) == capacity {
			h.spare = slices.Delete(h.spare, i, i+1)
			h.spareBytes -= capacity
			return block
		}
	}
	return nil
}

func (h *cHeap) release(b []byte) {
	if !isSpareSize(cap(b)) {
		C.free(unsafe.Pointer(unsafe.SliceData(b)))
		return
	}
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.spare = append(h.spare, b[:cap(b)])
	for h.spareBytes += cap(b); h.spareBytes > spareLimit; h.spare = slices.Delete(h.spare, 0, 1) {
		h.spareBytes -= len(h.spare[0])
		C.free(unsafe.Pointer(&h.spare[0][0]))
	}
}
