package canon

import (
	"context"
	"encoding/binary"
	"fmt"
	"math"
	"strconv"

	"github.com/jackc/pgx/v5"

	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/lake"
)

// Hash stands for a row, or for some of its values. Each form is hashed together with its position, NULL to 0. The XOR of
// those is hashed again, so that a sum of rows changes if two of them swap a value. It has 63 bits, and is never negative.
//
// Postgres works it out with the functions of its hash partitions, which take a tenth of the time of its md5(). DuckDB
// lacks them, and calls HashRows.
type Hash int64

func (h Hash) String() string { return strconv.FormatInt(int64(h), 10) }

// HashOf takes the XOR of what HashSent gives for each form.
func HashOf(xor uint64) Hash { return Hash(hashInt4(0, xor) & math.MaxInt64) }

// sourceHashes holds Postgres's expression for the hash of a form and its position.
var sourceHashes = map[Class]string{
	// The number is the seed, because hashint8extended keeps only 32 bits of its value.
	AsNumber: "coalesce(hashint4extended(%[2]d, %[1]s), 0)",
	AsFloat:  "coalesce(hashint4extended(%[2]d, hashfloat8extended(%[1]s, 0)), 0)",
	AsText:   `coalesce(hashtextextended((%[1]s) COLLATE "C", %[2]d), 0)`,
	AsUUID:   "coalesce(uuid_hash_extended(%[1]s, %[2]d), 0)",
	// Before Postgres 18, SQL can reach the hash of a bytea only through that of an array, which adds 31.
	AsBytes: "(hash_array_extended(ARRAY[%[1]s], %[2]d) - 31)",
}

// SourceHash returns Postgres's expression for the hash of some forms.
func SourceHash(forms []Form) string {
	terms := make([]string, len(forms))
	for i, f := range forms {
		terms[i] = fmt.Sprintf(sourceHashes[f.Class], f.SQL, i)
	}
	return fmt.Sprintf("(hashint4extended(0, %s) & %d)", xorOf(terms), math.MaxInt64)
}

// xorOf nests no deeper than it must, since Postgres parses on its stack.
func xorOf(terms []string) string {
	if len(terms) == 1 {
		return terms[0]
	}
	half := len(terms) / 2
	return "(" + xorOf(terms[:half]) + " # " + xorOf(terms[half:]) + ")"
}

// HashSent hashes a form as a binary COPY sends it. NULL is nil.
func HashSent(c Class, sent []byte, position int) uint64 {
	switch {
	case sent == nil:
		return 0
	case c == AsNumber:
		return hashInt4(uint32(position), binary.BigEndian.Uint64(sent))
	case c == AsFloat:
		return hashInt4(uint32(position), hashFloat8(SentFloat(sent)))
	}
	return hashBytes(sent, uint64(position))
}

// SentFloat reads a form of the class AsFloat.
func SentFloat(sent []byte) float64 { return math.Float64frombits(binary.BigEndian.Uint64(sent)) }

// HashRows is the function that DuckDB calls with the forms of some rows.
func HashRows(forms []lake.Vector, hashes []int64) {
	clear(hashes)
	var list []byte
	for position := range forms {
		v := &forms[position]
		for row := range hashes {
			var h uint64
			switch {
			case v.Null(row):
			case v.Integers != nil:
				h = hashInt4(uint32(position), uint64(v.Integers[row]))
			case v.Floats != nil:
				h = hashInt4(uint32(position), hashFloat8(v.Floats[row]))
			case v.Texts != nil:
				h = hashBytes(v.Texts[row].Bytes(), uint64(position))
			default:
				list = appendList(list[:0], v, row)
				h = hashBytes(list, uint64(position))
			}
			hashes[row] ^= int64(h)
		}
	}
	for row, xor := range hashes {
		hashes[row] = int64(HashOf(uint64(xor)))
	}
}

// appendList appends the form of a list whose elements are floats or bytes.
func appendList(to []byte, lists *lake.Vector, row int) []byte {
	span := lists.Lists[row]
	elements := lists.Elements
	for i := int(span.First); i < int(span.First+span.Length); i++ {
		switch {
		case elements.Null(i):
			to = AppendElement(to, nil)
		case elements.Floats != nil:
			to = AppendFloat(to, elements.Floats[i])
		default:
			to = AppendElement(to, elements.Texts[i].Bytes())
		}
	}
	return to
}

// AppendElement takes nil for NULL.
func AppendElement(list, element []byte) []byte {
	if element == nil {
		return binary.BigEndian.AppendUint32(list, math.MaxUint32)
	}
	return append(binary.BigEndian.AppendUint32(list, uint32(len(element))), element...)
}

// AppendFloat is AppendElement for a float.
func AppendFloat(list []byte, element float64) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint32(list, 8), lake.FloatBits(element))
}

// HashesAlike tries the server's hash functions. They give other results on a big-endian machine, and on one with
// another NaN.
func HashesAlike(ctx context.Context, conn *pgx.Conn) (bool, error) {
	const text = "longer than one block"
	nan := AppendFloat(nil, math.NaN())
	forms := []Form{{AsText, pg.Literal(text)}, {AsFloat, "'NaN'::float8"}, {AsBytes, sendList("'{NaN}'::float8[]")}}
	want := HashOf(HashSent(AsText, []byte(text), 0) ^ HashSent(AsFloat, nan[4:], 1) ^ HashSent(AsBytes, nan, 2))
	var got Hash
	err := conn.QueryRow(ctx, "SELECT "+SourceHash(forms)).Scan(&got)
	return got == want, pg.Explain(err, "try the source's hash functions")
}
