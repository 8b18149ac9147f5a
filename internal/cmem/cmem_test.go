package cmem

import "testing"

func TestFreedBlocksAreReusedUpToALimit(t *testing.T) {
	var h Allocator
	var blocks [][]byte
	for range 2 * spareLimit / largestSpare {
		blocks = append(blocks, h.Allocate(largestSpare))
	}
	for i, block := range blocks {
		h.Free(block)
		if freed := (i + 1) * largestSpare; freed == spareLimit+largestSpare && h.spareBytes != freed {
			t.Errorf("%d bytes are kept beside those in use, want %d", h.spareBytes, freed)
		}
	}
	if h.spareBytes != spareLimit {
		t.Errorf("%d bytes are kept, want %d", h.spareBytes, spareLimit)
	}
	for i := range spareLimit / largestSpare {
		block := h.Allocate(largestSpare - 1)
		if &block[0] != &blocks[len(blocks)-1-i][0] {
			t.Errorf("allocation %d did not get the block that was freed last", i)
		}
		defer h.Free(block)
	}
}
