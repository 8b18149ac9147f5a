package parquet

import (
	"encoding/binary"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
)

// Codec is Parquet's number for a way to compress pages.
type Codec int32

const (
	Uncompressed Codec = 0
	Snappy       Codec = 1
	Zstd         Codec = 6
)

// Codecs holds each under DuckDB's name for it.
var Codecs = map[string]Codec{"uncompressed": Uncompressed, "snappy": Snappy, "zstd": Zstd}

type compressor struct {
	codec      Codec
	compressed []byte
	// zstd is made when it is first needed, since it takes some megabytes.
	zstd *zstd.Encoder
}

// compress returns bytes that are valid until the next call.
func (c *compressor) compress(plain []byte) []byte {
	if c.codec == Uncompressed {
		return plain
	}
	c.compressed = resize(c.compressed, s2.MaxEncodedLen(len(plain)))
	if c.codec == Snappy {
		return c.snappy(plain)
	}
	if c.zstd == nil {
		// Only an invalid option is an error.
		c.zstd, _ = zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(pageBytes), zstd.WithEncoderCRC(false))
	}
	return c.zstd.EncodeAll(plain, c.compressed[:0])
}

// snappy stores a large page as it is if a sample gains next to nothing. Hashes and other texts of random letters are full
// of matches that are too short to pay, and take longer than any others.
func (c *compressor) snappy(plain []byte) []byte {
	const sampleBytes = 64 << 10
	// In a page that huge values have made much larger than usual, a sample says nothing of the others.
	if len(plain) < pageBytes/2 || len(plain) > 2*pageBytes {
		return s2.EncodeSnappy(c.compressed, plain)
	}
	sample := plain[(len(plain)-sampleBytes)/2:][:sampleBytes]
	if len(s2.EncodeSnappy(c.compressed, sample)) < sampleBytes-sampleBytes/32 {
		return s2.EncodeSnappy(c.compressed, plain)
	}
	const longLiteral = 63 << 2
	block := append(binary.AppendUvarint(c.compressed[:0], uint64(len(plain))), longLiteral)
	return append(binary.LittleEndian.AppendUint32(block, uint32(len(plain)-1)), plain...)
}
