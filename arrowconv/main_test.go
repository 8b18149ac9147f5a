package arrowconv

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"os"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakeferry/lakeferry/internal/cmem"
	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

func TestMain(m *testing.M) {
	testenv.Main(m, func(t testenv.T) {
		t.Cleanup(func() {
			if blocks := cmem.Heap.Blocks(); blocks != 0 {
				t.Errorf("%d blocks of C memory were never freed", blocks)
			}
		})
	}, func(t testenv.T) {
		if err := os.Setenv("DATABASE_URL", testenv.Database(t)); err != nil { // for the examples
			t.Fatalf("%v", err)
		}
	})
}

// render shows what an Arrow array stores, without the help of the package's printers.
func render(a arrow.Array, i int) string {
	if a.IsNull(i) {
		return "NULL"
	}
	switch a := a.(type) {
	case *array.List:
		var elements []string
		for from, to := a.ValueOffsets(i); from < to; from++ {
			elements = append(elements, render(a.ListValues(), int(from)))
		}
		return "[" + strings.Join(elements, "|") + "]"
	case *array.Float32:
		return fmt.Sprintf("%08x", math.Float32bits(a.Value(i)))
	case *array.Float64:
		return fmt.Sprintf("%016x", math.Float64bits(a.Value(i)))
	case *array.Date32:
		return strconv.Itoa(int(a.Value(i)))
	case *array.Time64:
		return strconv.Itoa(int(a.Value(i)))
	case *array.Timestamp:
		return strconv.Itoa(int(a.Value(i)))
	case *array.Decimal32:
		return strconv.Itoa(int(a.Value(i)))
	case *array.Decimal64:
		return strconv.Itoa(int(a.Value(i)))
	case *array.Decimal128:
		return a.Value(i).BigInt().String()
	case *array.Binary:
		return hex.EncodeToString(a.Value(i))
	case *array.FixedSizeBinary:
		return hex.EncodeToString(a.Value(i))
	case *array.String:
		return "'" + a.Value(i) + "'"
	}
	return a.ValueStr(i)
}

// drain takes the builder's record, and renders it column by column.
func drain(t testenv.T, b *Builder) [][]string {
	t.Helper()
	record := b.Record()
	defer record.Release()
	columns := make([][]string, record.NumCols())
	for c, a := range record.Columns() {
		if err := array.ValidateFull(a); err != nil && !strings.Contains(err.Error(), "utf8") {
			t.Fatalf("column %d: %v", c, err)
		}
		nulls := 0
		for i := range a.Len() {
			columns[c] = append(columns[c], render(a, i))
			if a.IsNull(i) {
				nulls++
			}
		}
		if hasBitmap := a.Data().Buffers()[0] != nil; a.NullN() != nulls || hasBitmap != (nulls > 0) {
			t.Fatalf("column %d has %d NULLs, but counts %d, and has a bitmap: %v", c, nulls, a.NullN(), hasBitmap)
		}
	}
	return columns
}

// decode renders one value, or says "unfit: REASON" or "error".
func decode(t testenv.T, c Column, value []byte, opts Options) string {
	t.Helper()
	b := NewBuilder([]Column{c}, opts)
	defer b.Release()
	err := b.Append(0, value)
	got := strings.Join(drain(t, b)[0], " and ")
	if misfit, ok := errors.AsType[*UnfitError](err); ok && got == "NULL" {
		return "unfit: " + misfit.Reason
	}
	if err != nil {
		return "error" + got
	}
	return got
}

// copyRow builds a tuple of COPY BINARY. A nil field is NULL.
func copyRow(fields ...[]byte) []byte {
	return appendFields(binary.BigEndian.AppendUint16(nil, uint16(len(fields))), fields...)
}

func appendFields(dst []byte, fields ...[]byte) []byte {
	for _, field := range fields {
		length := uint32(len(field))
		if field == nil {
			length = math.MaxUint32
		}
		dst = append(binary.BigEndian.AppendUint32(dst, length), field...)
	}
	return dst
}

func wire[T int16 | uint16 | int32 | int64](numbers ...T) []byte {
	encoded, err := binary.Append(nil, binary.BigEndian, numbers)
	if err != nil {
		panic(err)
	}
	return encoded
}

func wireList(elements ...[]byte) []byte {
	return appendFields(wire[int32](1, 0, 0, int32(len(elements)), 1), elements...)
}

func decimal(precision, scale uint8) Type {
	return Type{Kind: Decimal, Precision: precision, Scale: scale}
}

func listOf(t Type) Type {
	t.List = true
	return t
}

// checkedUTF8 reads a database that promises no encoding.
var checkedUTF8 = Options{Convert: func(dst, src []byte) ([]byte, int, error) {
	n := 0
	for n < len(src) {
		r, size := utf8.DecodeRune(src[n:])
		if r == utf8.RuneError && size == 1 {
			break
		}
		n += size
	}
	return append(dst, src[:n]...), n, nil
}}
