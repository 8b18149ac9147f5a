package verify

import (
	"crypto/md5"
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// hash is the first 60 bits of the MD5 of some forms, joined with commas, in UTF-8. MD5 is the cheapest hash that
// Postgres and DuckDB share, and 60 bits are a positive BIGINT in both.
type hash int64

func (h hash) String() string { return strconv.FormatInt(int64(h), 10) }

// hashOf takes forms that are joined already.
func hashOf(joined []byte) hash {
	sum := md5.Sum(joined)
	return hash(binary.BigEndian.Uint64(sum[:]) >> 4)
}

// sourceHash fails in the server if convert is set and a form has bytes that UTF-8 lacks.
func sourceHash(forms []string, convert bool) string {
	const perCall = 50 // A function takes at most 100 arguments.
	var groups []string
	for group := range slices.Chunk(forms, perCall) {
		groups = append(groups, concat(group))
	}
	joined := groups[0]
	if len(groups) > 1 {
		joined = concat(groups)
	}
	if convert {
		joined = "convert_to(" + joined + ", 'UTF8')"
	}
	return fmt.Sprintf("('x' || md5(%s))::bit(60)::bigint", joined)
}

func lakeHash(forms []string) string {
	return fmt.Sprintf("('0x' || md5(%s)[:15])::BIGINT", concat(forms))
}

// concat takes NULL for empty in both dialects, where concat_ws would leave out its comma too.
func concat(forms []string) string { return "concat(" + strings.Join(forms, ", ',', ") + ")" }

// oneOf is the condition, in both dialects, that x is among some numbers.
func oneOf(x string, numbers []hash) string {
	texts := make([]string, len(numbers))
	for i, n := range numbers {
		texts[i] = n.String()
	}
	return x + " IN (" + strings.Join(texts, ", ") + ")"
}
