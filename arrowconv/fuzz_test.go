package arrowconv

import (
	"errors"
	"math/big"
	"slices"
	"strings"
	"testing"
)

func FuzzCopyRow(f *testing.F) {
	columns, fields := specimenRow()
	const width = 4
	for first := range len(columns) - width + 1 {
		f.Add(uint8(first), copyRow(fields[first:first+width]...))
	}
	f.Fuzz(func(t *testing.T, first uint8, row []byte) {
		columns := columns[int(first)%(len(columns)-width+1):][:width]
		checkTogether(t, columns, Options{}, row, row)
		b := NewBuilder(columns, checkedUTF8)
		defer b.Release()
		err := b.appendRow(row)
		_, isUnfit := errors.AsType[*UnfitError](err)
		for c, got := range drain(t, b) {
			want := []string{"NULL"}
			if value, null := rowField(row, c); err != nil && !isUnfit {
				want = nil
			} else if alone := decode(t, columns[c], value, checkedUTF8); !null && !strings.HasPrefix(alone, "unfit") {
				want[0] = alone
			}
			if !slices.Equal(got, want) {
				t.Errorf("column %d holds %q after the error %v, want %q", c, got, err, want)
			}
		}
	})
}

func FuzzArray(f *testing.F) {
	fuzzTypes(f, func(t Type) bool { return t.List })
}

func FuzzDateTime(f *testing.F) {
	fuzzTypes(f, func(t Type) bool {
		return !t.List && slices.Contains([]Kind{Date, Time, Timestamp, TimestampTZ}, t.Kind)
	})
}

func FuzzVector(f *testing.F) { fuzzTypes(f, Type.IsVector) }

func FuzzChosen(f *testing.F) {
	fuzzTypes(f, func(t Type) bool { return !t.List && slices.Contains([]Kind{JSON, Rounded, LongOID}, t.Kind) })
}

func fuzzTypes(f *testing.F, wanted func(Type) bool) {
	f.Helper()
	var types []Type
	for _, s := range specimens() {
		if wanted(s.typ) {
			f.Add(uint8(len(types)), s.binary)
			f.Add(uint8(len(types)), []byte(s.text))
			types = append(types, s.typ)
		}
	}
	f.Fuzz(func(t *testing.T, which uint8, value []byte) {
		checkBothForms(t, types[int(which)%len(types)], value)
	})
}

// checkBothForms reads the bytes in both wire forms, and returns what the text decoder made of them.
// Whatever is valid in binary form must decode as its printed text does.
func checkBothForms(t *testing.T, typ Type, value []byte) string {
	t.Helper()
	binaryColumn, textColumn := Column{Type: typ, Binary: true}, Column{Type: typ}
	fromBinary := decode(t, binaryColumn, value, Options{})
	printed, err := newColumnPrinter(binaryColumn).print(value)
	// The text form of a NaN loses its payload.
	if err == nil && !strings.Contains(string(printed), "NaN") {
		if fromText := decode(t, textColumn, printed, Options{}); fromText != fromBinary {
			t.Errorf("%s %x is %.200s, but its text %.200q is %.200s", typ.SQL(), value, fromBinary, printed, fromText)
		}
	}
	return decode(t, textColumn, value, Options{})
}

func FuzzNumeric(f *testing.F) {
	for _, s := range specimens() {
		if s.typ.Kind == Decimal && !s.typ.List {
			f.Add(s.typ.Precision-1, s.typ.Scale, s.binary)
			f.Add(s.typ.Precision-1, s.typ.Scale, []byte(s.text))
		}
	}
	f.Fuzz(func(t *testing.T, precision, scale uint8, value []byte) {
		precision = precision%MaxPrecision + 1
		scale %= precision + 1
		got := checkBothForms(t, decimal(precision, scale), value)
		if got == "error" || strings.HasPrefix(got, "unfit") {
			return
		}
		want, ok := new(big.Rat).SetString(string(value) + "e" + show(scale))
		if !ok || want.RatString() != got || len(strings.TrimPrefix(got, "-")) > int(precision) {
			t.Errorf("%q in DECIMAL(%d,%d) is stored as %s", value, precision, scale, got)
		}
	})
}
