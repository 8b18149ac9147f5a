package verify

import (
	"encoding/binary"
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/internal/rig/laketest"
	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

// If the hashes drifted apart, verify would still be right, but would read every row over the network.
func TestHashesAreThoseOfPostgres(t *testing.T) {
	conn := testenv.Connect(t, testenv.Postgres(t).URL("postgres"))
	if alike, err := hashesAlike(t.Context(), conn); err != nil || !alike {
		t.Errorf("the server's hashes are taken for others: %v", err)
	}
	var forms []form
	var xor uint64
	add := func(c class, sql string, sent []byte) {
		t.Helper()
		xor ^= hashSent(c, sent, len(forms))
		forms = append(forms, form{c, sql})
		var got hash
		laketest.Must(t, conn.QueryRow(t.Context(), "SELECT "+sourceHash(forms)).Scan(&got))
		if got != hashOf(xor) {
			t.Fatalf("%s has another hash in Postgres", sql)
		}
	}
	eight := func(bits uint64) []byte { return binary.BigEndian.AppendUint64(nil, bits) }
	for length := range 26 {
		text := strings.Repeat("é", length/2) + strings.Repeat("z", length%2)
		add(asText, pg.Literal(text), append([]byte{}, text...))
		add(asBytes, fmt.Sprintf("decode('%x', 'hex')", text), append([]byte{}, text...))
	}
	for _, n := range []int64{0, 1, -1, 1 << 32, math.MinInt64, math.MaxInt64} {
		add(asNumber, fmt.Sprintf("'%d'::bigint", n), eight(uint64(n)))
	}
	for _, f := range []float64{0, math.Copysign(0, -1), 0.1, math.Inf(-1), math.NaN()} {
		add(asFloat, fmt.Sprintf("'%g'::float8", f), eight(math.Float64bits(f)))
	}
	add(asUUID, "'30313233-3435-3637-3839-616263646566'::uuid", []byte("0123456789abcdef"))
	for c, typ := range map[class]string{asText: "text", asNumber: "bigint", asFloat: "float8", asUUID: "uuid", asBytes: "bytea"} {
		add(c, "NULL::"+typ, nil)
	}
}
