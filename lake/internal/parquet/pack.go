package parquet

import (
	"encoding/binary"
	"math/bits"
	"slices"
)

// maxWidth is the most bits per value that appendPacked takes: with 7 bits left over, they must fit in a word.
const maxWidth = 56

func widthOf(greatest uint64) uint { return uint(bits.Len64(greatest)) }

// appendPacked appends values of some bits each, lowest bit first, and pads them to a multiple of eight values.
func appendPacked[T uint8 | uint16 | uint64](dst []byte, values []T, width uint) []byte {
	start := len(dst)
	size := (len(values) + 7) / 8 * int(width)
	dst = slices.Grow(dst, size+8)
	out := dst[start : start+size+8]
	var word uint64
	var at, used uint
	put := func(packed uint64, n uint) {
		word |= packed << (used & 63)
		binary.LittleEndian.PutUint64(out[at:], word)
		used += n
		at += used >> 3
		word >>= used & 56
		used &= 7
	}
	if w := width & 15; width <= maxWidth/4 {
		for ; len(values) >= 4; values = values[4:] {
			put(uint64(values[0])|uint64(values[1])<<w|uint64(values[2])<<(2*w)|uint64(values[3])<<(3*w), 4*w)
		}
	}
	for _, value := range values {
		put(uint64(value), width)
	}
	clear(out[at+uint(bit(used > 0)):])
	return dst[:start+size]
}

// appendRuns appends values in Parquet's mix of repeated values and packed groups of eight.
func appendRuns[T uint8 | uint16](dst []byte, values []T, width uint) []byte {
	// A shorter run would save less than the two headers that it costs.
	shortest := max(8, int(48/width))
	start := 0
	flush := func(end int) {
		if end > start {
			dst = binary.AppendUvarint(dst, uint64(end-start+7)/8<<1|1)
			dst = appendPacked(dst, values[start:end], width)
		}
	}
	for i := 0; i+shortest <= len(values); {
		value := values[i]
		end := i + 1
		if (value^values[i+2])|(value^values[i+5])|(value^values[i+7])|(value^values[i+shortest-1]) == 0 {
			for end < len(values) && values[end] == value {
				end++
			}
		}
		if end-i < shortest {
			i += 8
			continue
		}
		flush(i)
		dst = append(binary.AppendUvarint(dst, uint64(end-i)<<1), byte(value))
		if width > 8 {
			dst = append(dst, byte(uint16(value)>>8))
		}
		start = end
		i = end
	}
	flush(len(values))
	return dst
}

// Deltas share their least value within a block, and their width within a miniblock.
const (
	miniblockValues = 128
	miniblocks      = 8
	blockValues     = miniblocks * miniblockValues
)

// appendDeltas appends at least one value as DELTA_BINARY_PACKED. They must differ by less than 2^(maxWidth-1).
func appendDeltas(dst []byte, values []int64) []byte {
	dst = append(binary.AppendUvarint(dst, blockValues), miniblocks)
	dst = binary.AppendVarint(binary.AppendUvarint(dst, uint64(len(values))), values[0])
	var block [blockValues]uint64
	for ; len(values) > 1; values = values[min(blockValues, len(values)-1):] {
		deltas := block[:min(blockValues, len(values)-1)]
		previous := values[0]
		least := values[1] - values[0]
		for i, value := range values[1:][:len(deltas)] {
			deltas[i] = uint64(value - previous)
			least = min(least, value-previous)
			previous = value
		}
		for i := len(deltas); i < blockValues; i++ {
			block[i] = uint64(least)
		}
		dst = binary.AppendVarint(dst, least)
		widths := len(dst)
		dst = append(dst, make([]byte, miniblocks)...)
		for m := 0; m*miniblockValues < len(deltas); m++ {
			miniblock := block[m*miniblockValues:][:miniblockValues]
			var all uint64
			for i, delta := range miniblock {
				miniblock[i] = delta - uint64(least)
				all |= delta - uint64(least)
			}
			dst[widths+m] = byte(widthOf(all))
			if all != 0 {
				dst = appendPacked(dst, miniblock, widthOf(all))
			}
		}
	}
	return dst
}
