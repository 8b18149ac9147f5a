package canon

import (
	"encoding/binary"
	"math/bits"

	"github.com/lakeferry/lakeferry/lake"
)

// This file holds the hash of Postgres's hash partitions, as a little-endian server computes it: a variant of Bob Jenkins's
// lookup3 with a seed and 64 bits. Postgres cannot change it, since rows would then lie in the wrong partitions.

// lookup3 is the hash's state. Each step of mix and finish changes one word by the next two, so they lose nothing.
type lookup3 struct{ a, b, c uint32 }

func startLookup3(length int, seed uint64) lookup3 {
	start := 0x9e3779b9 + 3923095 + uint32(length)
	if seed == 0 {
		return lookup3{start, start, start}
	}
	return lookup3{start + uint32(seed>>32), start + uint32(seed), start}.mix()
}

func (s lookup3) mix() lookup3 {
	return s.stir(4).stir(6).stir(8).stir(16).stir(19).stir(4)
}

// stir and settle also turn the three words by one place.
func (s lookup3) stir(rotation int) lookup3 {
	return lookup3{s.b, s.c + s.b, (s.a - s.c) ^ bits.RotateLeft32(s.c, rotation)}
}

func (s lookup3) settle(rotation int) lookup3 {
	return lookup3{s.b, (s.c ^ s.b) - bits.RotateLeft32(s.b, rotation), s.a}
}

func (s lookup3) finish() uint64 {
	s = s.settle(14).settle(11).settle(25).settle(16).settle(4).settle(14).settle(24)
	return uint64(s.a)<<32 | uint64(s.b)
}

// hashBytes is hashtextextended.
func hashBytes(value []byte, seed uint64) uint64 {
	s := startLookup3(len(value), seed)
	for ; len(value) >= 12; value = value[12:] {
		s = lookup3{s.a + word(value), s.b + word(value[4:]), s.c + word(value[8:])}.mix()
	}
	var rest [12]byte
	copy(rest[:], value)
	return lookup3{s.a + word(rest[:]), s.b + word(rest[4:]), s.c + word(rest[8:])<<8}.finish()
}

func word(from []byte) uint32 { return binary.LittleEndian.Uint32(from) }

// hashInt4 is hashint4extended.
func hashInt4(value uint32, seed uint64) uint64 {
	s := startLookup3(4, seed)
	s.a += value
	return s.finish()
}

// hashFloat8 is hashfloat8extended with the seed 0.
func hashFloat8(value float64) uint64 {
	if value == 0 {
		return 0
	}
	var stored [8]byte
	binary.LittleEndian.PutUint64(stored[:], lake.FloatBits(value))
	return hashBytes(stored[:], 0)
}
