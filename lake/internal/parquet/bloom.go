package parquet

import (
	"encoding/binary"
	"math/bits"
)

const (
	bloomBlockBytes = 32
	// bloomBitsPerValue gives about 1% of false positives.
	bloomBitsPerValue = 9.7
)

// bloomSalts are fixed by the format.
var bloomSalts = [8]uint32{0x47b6137b, 0x44974d91, 0x8824ad5b, 0xa2b7289d, 0x705495c7, 0x2df1424b, 0x9efc4947, 0x5c6bfb31}

// bloomFilter returns a split-block filter, with its header, from the xxHash of each of some distinct values.
func bloomFilter(values int, hash func(i int) uint64) []byte {
	size := max(1<<bits.Len(uint(float64(values)*bloomBitsPerValue/8)), bloomBlockBytes)
	var t thrift
	t.bareObject(func() {
		t.int32(1, int32(size))
		t.choice(2, 1) // split blocks
		t.choice(3, 1) // xxHash
		t.choice(4, 1) // uncompressed
	})
	filter := append(t.bytes, make([]byte, size)...)
	blocks := filter[len(t.bytes):]
	for i := range values {
		h := hash(i)
		block := blocks[h>>32*uint64(size/bloomBlockBytes)>>32*bloomBlockBytes:][:bloomBlockBytes]
		for w, salt := range bloomSalts {
			word := block[4*w:]
			binary.LittleEndian.PutUint32(word, binary.LittleEndian.Uint32(word)|1<<(uint32(h)*salt>>27))
		}
	}
	return filter
}
