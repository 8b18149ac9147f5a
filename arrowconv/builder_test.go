package arrowconv

import (
	"bytes"
	"errors"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
)

func TestUnfitValuesOfARowAreChained(t *testing.T) {
	b := NewBuilder([]Column{
		{Type: decimal(4, 2)}, {Type: Type{Kind: Int32}}, {Type: listOf(Type{Kind: Text})}, {Type: listOf(decimal(4, 2))},
	}, checkedUTF8)
	defer b.Release()
	err := b.appendRow(copyRow([]byte("NaN"), []byte("7"), []byte("{NULL,a,\xff}"), []byte("{NULL,1,100}")))
	want := &UnfitError{0, "", "NaN", Type{Kind: Printed},
		&UnfitError{2, "", string(unfitEncoding), Type{Kind: Printed, Escaped: true},
			&UnfitError{3, "", string(unfitMagnitude), Type{Kind: Printed}, nil}}}
	if got, _ := errors.AsType[*UnfitError](err); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
	// Nothing of the lists that were rolled back, their NULLs included, may show in the next ones.
	if err := b.appendRow(copyRow([]byte("1"), nil, []byte("{b}"), []byte("{2}"))); err != nil {
		t.Fatal(err)
	}
	assertRecord(t, b, [][]string{{"NULL", "100"}, {"7", "NULL"}, {"NULL", "['b']"}, {"NULL", "[200]"}})
}

func assertRecord(t *testing.T, b *Builder, want [][]string) {
	t.Helper()
	if got := drain(t, b); !reflect.DeepEqual(got, want) {
		t.Errorf("got %.500q\nwant %.500q", got, want)
	}
}

func TestMalformedRowAddsNothing(t *testing.T) {
	columns, fields := specimenRow()
	b := NewBuilder(columns, checkedUTF8)
	defer b.Release()
	row, nulls := copyRow(fields...), copyRow(make([][]byte, len(fields))...)
	if err := b.appendRow(row); err != nil {
		t.Fatal(err)
	}
	want := drain(t, b)
	for _, whole := range [][]byte{row, nulls} {
		for n := range len(whole) + 1 {
			bad := whole[:n]
			if n == len(whole) {
				bad = append(slices.Clone(whole), 0)
			}
			if err := b.appendRow(bad); !errors.Is(err, errMalformedRow) || b.Rows() != 0 || b.bytes != 0 {
				t.Fatalf("%d of %d bytes: error %v, %d rows of %d bytes", len(bad), len(whole), err, b.Rows(), b.bytes)
			}
		}
	}
	if err := b.appendRow(row); err != nil {
		t.Fatal(err)
	}
	assertRecord(t, b, want)
}

// The sizes take the buffers through growth, reuse of freed blocks, and blocks too big to keep.
func TestRecordsOutliveTheirBuilderAndEachOther(t *testing.T) {
	b := NewBuilder([]Column{{Type: Type{Kind: Text}}, {Type: Type{Kind: Bool}}}, Options{})
	defer b.Release()
	for round, size := range []struct{ rows, padding int }{{0, 0}, {70_000, 0}, {9, 0}, {3, 5 << 20}, {70_000, 0}, {0, 0}} {
		want := make([][]string, 2)
		for i := range size.rows {
			text, flag := strconv.Itoa(i*round)+strings.Repeat("x", size.padding), []byte{"tff"[i%3]}
			shown := strconv.FormatBool(i%3 == 0)
			if i%1000 == 8 {
				flag, shown = nil, "NULL"
			}
			if err := b.appendRow(copyRow([]byte(text), flag)); err != nil {
				t.Fatal(err)
			}
			want[0], want[1] = append(want[0], "'"+text+"'"), append(want[1], shown)
		}
		if b.Rows() != size.rows || b.bytes < size.rows*(size.padding+6) || b.bytes > size.rows*(size.padding+11) {
			t.Errorf("%+v: %d rows of %d bytes", size, b.Rows(), b.bytes)
		}
		record := b.Record()
		t.Cleanup(func() {
			defer record.Release()
			for c, a := range record.Columns() {
				for i, shown := range want[c] {
					if got := render(a, i); got != shown {
						t.Fatalf("%+v, row %d: got %.20s, want %.20s", size, i, got, shown)
					}
				}
			}
		})
	}
}

func TestOffsetsNeverOverflow(t *testing.T) {
	for _, c := range []Column{{Type: Type{Kind: Text}}, {Type: Type{Kind: Bytes}}} {
		b := NewBuilder([]Column{c}, Options{})
		b.vectors[0].data.extend(maxOffset) // never written, so it takes no real memory
		for _, err := range []error{b.Append(0, []byte(`\x00`)), b.appendRow(copyRow([]byte(`\x00`)))} {
			if !errors.Is(err, errTooLarge) {
				t.Errorf("%s: got %v, want %v", c.Type.SQL(), err, errTooLarge)
			}
		}
		b.Release()
	}
}

func TestRowsWithoutColumns(t *testing.T) {
	b := NewBuilder(nil, Options{})
	if err := errors.Join(b.appendRow(copyRow()), b.appendRow(copyRow())); err != nil {
		t.Fatal(err)
	}
	record := b.Record()
	defer record.Release()
	if record.NumRows() != 2 || b.Rows() != 0 {
		t.Errorf("the record has %d rows and the builder %d, want 2 and 0", record.NumRows(), b.Rows())
	}
}

func TestField(t *testing.T) {
	fields := [][]byte{[]byte("a"), nil, {}, []byte("last")}
	row := copyRow(fields...)
	for column, want := range append(fields, nil) {
		if got, null := rowField(row, column); !bytes.Equal(got, want) || null != (want == nil) {
			t.Errorf("field %d is %q (NULL: %v), want %q", column, got, null, want)
		}
	}
}

func TestNoAllocationPerValue(t *testing.T) {
	columns, fields := specimenRow()
	row := copyRow(fields...)
	for _, opts := range []Options{{}, checkedUTF8} {
		b := NewBuilder(columns, opts)
		allocations := testing.AllocsPerRun(1000, func() {
			if err := b.appendRow(row); err != nil {
				t.Fatal(err)
			}
			for c, value := range fields {
				if err := b.Append(c, value); err != nil {
					t.Fatal(err)
				}
				b.AppendNull(c)
			}
		})
		b.Release()
		if allocations != 0 {
			t.Errorf("%v allocations for three rows", allocations)
		}
	}
}
