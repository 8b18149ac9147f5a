package lake

import (
	"context"
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"

	"github.com/zeebo/xxh3"
)

// Digest returns the expression for a BIGINT hash of some values, which have the types of some columns. Each variant gives
// another hash. It holds until the lake is closed, and a lake that is open only for reading has none.
//
// Two rows that differ have the same hash with a chance of one in 2^64, whatever their values, since its seed is random.
// DuckDB's own hash cannot stand for a row: it gives the same to the wide decimals 0 and -1, and to many short texts.
func (l *Lake) Digest(variant int, columns []Column, value func(column int) string) string {
	arguments := []string{fmt.Sprintf("%d::BIGINT", variant)}
	for i, c := range columns {
		arguments = append(arguments, "("+value(i)+")::"+strings.Replace(c.Type, "FLOAT", "DOUBLE", 1))
	}
	return l.digest + "(" + strings.Join(arguments, ", ") + ")"
}

func (l *Lake) defineDigest(ctx context.Context) (err error) {
	seed := rand.Int64()
	l.digest, err = l.Define(ctx, func(values []Vector, digests []int64) {
		for row := range digests {
			digests[row] = seed
		}
		for i := range values {
			for row, before := range digests {
				digests[row] = int64(digestOn(uint64(before), &values[i], row))
			}
		}
	})
	return err
}

// digestOn takes a hash on by one value.
func digestOn(before uint64, v *Vector, row int) uint64 {
	switch {
	case v.Null(row):
		return xxh3.HashSeed(nil, ^before)
	case v.Fixed != nil:
		return xxh3.HashSeed(v.Fixed[row*v.Width:][:v.Width], before)
	case v.Texts != nil:
		return xxh3.HashSeed(v.Texts[row].Bytes(), before)
	case v.Integers != nil:
		return digestWord(before, uint64(v.Integers[row]))
	case v.Floats != nil:
		return digestWord(before, FloatBits(v.Floats[row]))
	}
	list := v.Lists[row]
	after := digestWord(before, list.Length)
	for element := range list.Length {
		after = digestOn(after, v.Elements, int(list.First+element))
	}
	return after
}

func digestWord(before, word uint64) uint64 {
	var bytes [8]byte
	binary.LittleEndian.PutUint64(bytes[:], word)
	return xxh3.HashSeed(bytes[:], before)
}

// FloatBits gives -0 the bits of 0, and every NaN those of the one that Postgres makes. Parquet files do not always keep them apart.
func FloatBits(value float64) uint64 {
	switch {
	case value == 0:
		return 0
	case math.IsNaN(value):
		return 0x7ff8 << 48
	}
	return math.Float64bits(value)
}
