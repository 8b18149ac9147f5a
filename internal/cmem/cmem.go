// Package cmem allocates the buffers of Arrow records outside Go's heap, where they are free as soon as they are released,
// and where DuckDB may keep pointers to them.
package cmem

// #include <stdlib.h>
import "C"

import (
	"math/bits"
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"
)

// The sizes of the blocks that are kept for reuse, and their greatest total while no others are in use.
const (
	smallestSpare = 32 << 10
	largestSpare  = 8 << 20
	spareLimit    = 32 << 20
)

// Allocator is an Arrow allocator. Unlike arrow-go's mallocator it does not zero memory, and it keeps some freed blocks:
// malloc would return them to the kernel, and the next record would take a page fault for every 4 kB that it writes.
//
// Each lane of a copy frees a whole row group at once. So it keeps the more, the more is in use.
type Allocator struct {
	// These count the blocks that are in use, and the bytes of those that could become spare.
	blocks, usedBytes atomic.Int64

	mutex      sync.Mutex
	spare      [][]byte // oldest first
	spareBytes int
}

// Heap is the one that all records share.
var Heap Allocator

// Blocks returns the number of blocks that are in use.
func (h *Allocator) Blocks() int64 { return h.blocks.Load() }

func isSpareSize(size int) bool { return size >= smallestSpare && size <= largestSpare }

func (h *Allocator) Allocate(size int) []byte { return h.Reallocate(size, nil) }

// Reallocate may return more capacity than size. Free must get the slice with all of it.
func (h *Allocator) Reallocate(size int, b []byte) []byte {
	if b == nil {
		h.blocks.Add(1)
	}
	if isSpareSize(cap(b)) {
		h.usedBytes.Add(-int64(cap(b)))
	}
	capacity := max(size, 1)
	if isSpareSize(capacity) {
		capacity = 1 << bits.Len(uint(capacity-1))
		h.usedBytes.Add(int64(capacity))
		if block := h.takeSpare(capacity); block != nil {
			copy(block, b)
			h.release(b)
			return block[:size]
		}
	}
	block := C.realloc(unsafe.Pointer(unsafe.SliceData(b)), C.size_t(capacity))
	if block == nil {
		panic("cmem: out of memory")
	}
	return unsafe.Slice((*byte)(block), capacity)[:size]
}

func (h *Allocator) Free(b []byte) {
	if b == nil {
		return
	}
	h.blocks.Add(-1)
	if isSpareSize(cap(b)) {
		h.usedBytes.Add(-int64(cap(b)))
	}
	h.release(b)
}

func (h *Allocator) takeSpare(capacity int) []byte {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	for i, block := range slices.Backward(h.spare) {
		if len(block) == capacity {
			h.spare = slices.Delete(h.spare, i, i+1)
			h.spareBytes -= capacity
			return block
		}
	}
	// The new block takes the place of spare ones, so that both together stay near the most that was ever in use.
	h.trim(max(h.spareBytes-capacity, spareLimit))
	return nil
}

func (h *Allocator) release(b []byte) {
	if !isSpareSize(cap(b)) {
		C.free(unsafe.Pointer(unsafe.SliceData(b)))
		return
	}
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.spare = append(h.spare, b[:cap(b)])
	h.spareBytes += cap(b)
	h.trim(spareLimit + 4*int(h.usedBytes.Load()))
}

func (h *Allocator) dropSpare() {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.trim(0)
}

func (h *Allocator) trim(limit int) {
	for h.spareBytes > limit {
		h.spareBytes -= len(h.spare[0])
		C.free(unsafe.Pointer(&h.spare[0][0]))
		h.spare = slices.Delete(h.spare, 0, 1)
	}
}
