package arrowconv

import (
	"math"
	"testing"
)

func TestEveryHalf(t *testing.T) {
	for bits := range 1 << 16 {
		exponent := bits >> 10 & 31
		fraction := bits & 1023
		var want float64
		switch {
		case exponent == 0:
			want = math.Ldexp(float64(fraction), -24)
		case exponent < 31:
			want = math.Ldexp(float64(1024+fraction), exponent-25)
		case fraction == 0:
			want = math.Inf(1)
		default:
			want = math.NaN()
		}
		want = math.Copysign(want, float64(0x7fff-bits))
		got := float64(readHalf([]byte{byte(bits >> 8), byte(bits)}))
		if math.IsNaN(got) != math.IsNaN(want) || !math.IsNaN(want) && math.Float64bits(got) != math.Float64bits(want) {
			t.Fatalf("%04x is read as %g, want %g", bits, got, want)
		}
	}
}

// Filters and masks print every value of a column.
func TestPrintingAVectorAllocatesNothing(t *testing.T) {
	printer := Printer(Column{Type: Type{Kind: Vector}, Binary: true})
	value := wire[int32](4<<16, 0x3dcccccd, 0x49742400, 0x42c80000, 0x3727c5ac)
	allocations := testing.AllocsPerRun(10, func() {
		if text, err := printer(value); err != nil || string(text) != "[0.1,1e+06,100,1e-05]" {
			t.Fatalf("got %s, %v", text, err)
		}
	})
	if allocations != 0 {
		t.Errorf("a vector takes %v allocations", allocations)
	}
}
