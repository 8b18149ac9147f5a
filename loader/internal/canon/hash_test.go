package canon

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
	if alike, err := HashesAlike(t.Context(), conn); err != nil || !alike {
		t.Errorf("the server's hashes are taken for others: %v", err)
	}
	var forms []Form
	var xor uint64
	add := func(c Class, sql string, sent []byte) {
		t.Helper()
		xor ^= HashSent(c, sent, len(forms))
		forms = append(forms, Form{c, sql})
		var got Hash
		laketest.Must(t, conn.QueryRow(t.Context(), "SELECT "+SourceHash(forms)).Scan(&got))
		if got != HashOf(xor) {
			t.Fatalf("%s has another hash in Postgres", sql)
		}
	}
	eight := func(bits uint64) []byte { return binary.BigEndian.AppendUint64(nil, bits) }
	for length := range 26 {
		text := strings.Repeat("é", length/2) + strings.Repeat("z", length%2)
		add(AsText, pg.Literal(text), append([]byte{}, text...))
		add(AsBytes, fmt.Sprintf("decode('%x', 'hex')", text), append([]byte{}, text...))
	}
	for _, n := range []int64{0, 1, -1, 1 << 32, math.MinInt64, math.MaxInt64} {
		add(AsNumber, fmt.Sprintf("'%d'::bigint", n), eight(uint64(n)))
	}
	for _, f := range []float64{0, math.Copysign(0, -1), 0.1, math.Inf(-1), math.NaN()} {
		add(AsFloat, fmt.Sprintf("'%g'::float8", f), eight(math.Float64bits(f)))
	}
	add(AsUUID, "'30313233-3435-3637-3839-616263646566'::uuid", []byte("0123456789abcdef"))
	for c, typ := range map[Class]string{AsText: "text", AsNumber: "bigint", AsFloat: "float8", AsUUID: "uuid", AsBytes: "bytea"} {
		add(c, "NULL::"+typ, nil)
	}
}
