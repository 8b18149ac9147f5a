package arrowconv

import (
	"encoding/binary"

	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/lakeferry/lakeferry/internal/cmem"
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
	b.bytes = cmem.Heap.Reallocate(max(used+n, 2*cap(b.bytes), b.hint, smallestBuffer), b.bytes)[:used]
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
	return memory.NewBufferWithAllocator(bytes, &cmem.Heap)
}

func (b *buffer) free() {
	cmem.Heap.Free(b.bytes)
	*b = buffer{}
}
