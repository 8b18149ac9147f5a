package cmem

import "testing"

func TestANewBlockTakesThePlaceOfSpareOnes(t *testing.T) {
	var h Allocator
	var blocks [][]byte
	for range 12 {
		blocks = append(blocks, h.Allocate(largestSpare))
	}
	for _, block := range blocks[:8] {
		h.Free(block)
	}
	blocks = append(blocks, h.Allocate(largestSpare/2))
	if want := 7 * largestSpare; h.spareBytes != want {
		t.Errorf("%d bytes are kept, want %d", h.spareBytes, want)
	}
	for _, block := range blocks[8:] {
		h.Free(block)
	}
}

func TestFreedBlocksAreReusedUpToALimit(t *testing.T) {
	var h Allocator
	var blocks [][]byte
	for range 2 * spareLimit / largestSpare {
		blocks = append(blocks, h.Allocate(largestSpare))
	}
	for _, block := range blocks {
		h.Free(block)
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
