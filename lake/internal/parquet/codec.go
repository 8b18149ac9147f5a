package parquet

import (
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
		return s2.EncodeSnappy(c.compressed, plain)
	}
	if c.zstd == nil {
		// Only an invalid option is an error.
		c.zstd, _ = zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(pageBytes), zstd.WithEncoderCRC(false))
	}
	return c.zstd.EncodeAll(plain, c.compressed[:0])
}
