package arrowconv

import (
	"bytes"
	"context"
	"errors"
	"io"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/jackc/pgx/v5"

	"github.com/lakeferry/lakeferry/internal/rig/testenv"
)

func columnsOf(t *testing.T, conn *pgx.Conn, query string) (columns []Column) {
	t.Helper()
	described, err := conn.PgConn().Prepare(t.Context(), "", query, nil)
	if err != nil {
		t.Fatal(err)
	}
	for _, f := range described.Fields {
		columns = append(columns, ColumnOf(f.Name, f.DataTypeOID, f.TypeModifier))
	}
	return columns
}

func copyOf(t *testing.T, conn *pgx.Conn, columns []Column, query string) []byte {
	t.Helper()
	var stream bytes.Buffer
	if _, err := conn.PgConn().CopyTo(t.Context(), &stream, CopyStatement(columns, query)); err != nil {
		t.Fatalf("%v in %s", err, CopyStatement(columns, query))
	}
	return stream.Bytes()
}

// renderAll shows each row as (a b c), and releases the reader.
func renderAll(records array.RecordReader) (string, error) {
	defer records.Release()
	var text strings.Builder
	for records.Next() {
		record := records.RecordBatch()
		for i := range int(record.NumRows()) {
			var values []string
			for _, a := range record.Columns() {
				values = append(values, render(a, i))
			}
			text.WriteString("(" + strings.Join(values, " ") + ")")
		}
	}
	return text.String(), records.Err()
}

func TestAnyQueryBecomesRecords(t *testing.T) {
	url := testenv.Database(t)
	testenv.Exec(t, url, `
		CREATE TYPE tone AS ENUM ('low', 'high'); CREATE TYPE pair AS (a int, b int); CREATE DOMAIN price AS numeric(5,2);
		CREATE TABLE result (id int, tone tone); INSERT INTO result VALUES (1, 'low'), (2, NULL)`)
	conn := testenv.Connect(t, url)
	if _, err := conn.Exec(t.Context(), "SET lc_monetary = 'C'; SET DateStyle = 'German'"); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct{ query, want string }{
		{"SELECT 1, 2, 'low'::tone FROM result WHERE false", ""},
		{"SELECT FROM result", "()()"},
		{"SELECT 1, 2, '[1,3)'::int4range", "(1 2 '[1,3)')"},
		{"SELECT * FROM result ORDER BY id DESC;\n", "(2 NULL)(1 'low')"},
		{"TABLE result -- a comment", "(1 'low')(2 NULL)"},
		{"WITH w AS (SELECT tone FROM result) SELECT array_agg(tone) FROM w", "('{low,NULL}')"},
		{"SELECT (NULL, NULL)::pair, NULL::pair, ROW(1, 'a b')", `('(,)' NULL '(1,"a b")')`},
		{"SELECT 1.5::price, ARRAY[1.5]::numeric(5,2)[], '1970-01-03'::date", "(150 [150] 2)"},
		{"SELECT 1.5::money, ARRAY[2::money]", "('$1.50' ['$2.00'])"},
		{"INSERT INTO result VALUES (3, 'high') RETURNING *", "(3 'high')"},
	} {
		columns := columnsOf(t, conn, c.query)
		stream := iotest.OneByteReader(bytes.NewReader(copyOf(t, conn, columns, c.query)))
		if got, err := renderAll(NewReader(t.Context(), columns, SplitRows(stream), Options{})); got != c.want || err != nil {
			t.Errorf("%s: got %s (%v), want %s", c.query, got, err, c.want)
		}
	}

	const query = "SELECT '1 mon'::interval"
	columns := columnsOf(t, conn, query)
	columns[0].Type = Type{Kind: Printed}
	rows := SplitRows(bytes.NewReader(copyOf(t, conn, columns, query)))
	if got, err := renderAll(NewReader(t.Context(), columns, rows, Options{})); got != "('1 mon')" || err != nil {
		t.Errorf("an interval that is to be printed: got %s (%v)", got, err)
	}
}

func TestBuiltinArraysAreTheCatalogs(t *testing.T) {
	conn := testenv.Connect(t, testenv.Postgres(t).URL("postgres"))
	for element := range builtinKinds {
		var oid uint32
		err := conn.QueryRow(t.Context(), "SELECT typarray FROM pg_type WHERE oid = $1", element).Scan(&oid)
		if err != nil || builtinArrays[oid] != element {
			t.Errorf("the array of type %d is %d (%v), which is listed for %d", element, oid, err, builtinArrays[oid])
		}
	}
	if len(builtinArrays) != len(builtinKinds) {
		t.Errorf("%d arrays are listed for %d types", len(builtinArrays), len(builtinKinds))
	}
}

var (
	idAndNote    = []Column{{Name: "id", Type: Type{Kind: Int32}, Binary: true}, {Name: "note", Type: Type{Kind: Text}}}
	streamHeader = append([]byte(copySignature), wire[int32](0, 0)...)
	streamEnd    = wire[int16](-1)
	errBroken    = errors.New("broken")
)

func TestAStreamIsReadWholeOrFails(t *testing.T) {
	row := copyRow(wire[int32](7), []byte("seven"))
	whole := slices.Concat(streamHeader, row, copyRow(nil, []byte{}), streamEnd)
	read := func(r io.Reader) (string, error) {
		return renderAll(NewReader(t.Context(), idAndNote, SplitRows(r), Options{}))
	}

	extended := slices.Concat([]byte(copySignature), wire[int32](1, 3), []byte("abc"), whole[len(streamHeader):])
	for _, stream := range [][]byte{whole, extended} {
		if got, err := read(bytes.NewReader(stream)); got != "(7 'seven')(NULL '')" || err != nil {
			t.Errorf("%q: got %s (%v)", stream, got, err)
		}
	}
	for n := range len(whole) + 1 {
		if _, err := read(io.MultiReader(bytes.NewReader(whole[:n]), iotest.ErrReader(errBroken))); !errors.Is(err, errBroken) {
			t.Errorf("a stream that breaks after %d of %d bytes gave %v", n, len(whole), err)
		}
		_, err := read(bytes.NewReader(whole[:n]))
		if _, typed := errors.AsType[*DecodeError](err); n < len(whole) && (!typed || !errors.Is(err, io.ErrUnexpectedEOF)) {
			t.Errorf("a stream that ends after %d of %d bytes gave %v", n, len(whole), err)
		}
	}
	for _, c := range []struct {
		stream []byte
		want   string
	}{
		{[]byte("7\tseven\n8\teight\n9\tnine\n"), "the stream does not start like a binary COPY"},
		{slices.Concat([]byte(copySignature), wire[int32](1<<16, 0), streamEnd), "the stream does not start like a binary COPY"},
		{slices.Concat(whole, whole), "the stream goes on after the end of its COPY"},
		{slices.Concat(streamHeader, copyRow(wire[int32](7)), streamEnd), "malformed COPY row"},
		{slices.Concat(streamHeader, copyRow(wire[int64](7), nil), streamEnd), `column "id" (INTEGER): malformed value`},
	} {
		_, err := read(bytes.NewReader(c.stream))
		if failure, ok := errors.AsType[*DecodeError](err); !ok || failure.Error() != c.want {
			t.Errorf("%q: got %v, want %s", c.stream, err, c.want)
		}
	}
}

func TestAWrongLengthTakesNoMemory(t *testing.T) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := SplitRows(bytes.NewReader(slices.Concat(streamHeader, wire[int16](1), wire[int32](1<<30)))).Next()
	runtime.ReadMemStats(&after)
	if taken := after.TotalAlloc - before.TotalAlloc; !errors.Is(err, io.ErrUnexpectedEOF) || taken > 16<<20 {
		t.Errorf("got %v, and took %d bytes", err, taken)
	}
}

func TestRecordsAreBoundedAndEndWithTheContext(t *testing.T) {
	for _, c := range []struct {
		rows, noteBytes int
		want            []int64
	}{
		{2*maxRecordRows + 1, 1, []int64{maxRecordRows, maxRecordRows, 1}},
		{maxRecordRows, 1, []int64{maxRecordRows}},
		{5, maxRecordBytes / 2, []int64{2, 2, 1}},
	} {
		stream := slices.Concat(streamHeader, bytes.Repeat(copyRow(nil, make([]byte, c.noteBytes)), c.rows), streamEnd)
		records := NewReader(t.Context(), idAndNote, SplitRows(bytes.NewReader(stream)), Options{})
		var got []int64
		for records.Next() {
			got = append(got, records.RecordBatch().NumRows())
		}
		if !slices.Equal(got, c.want) || records.Err() != nil {
			t.Errorf("%+v: got records of %v rows (%v)", c, got, records.Err())
		}
		records.Release()

		ctx, cancel := context.WithCancel(t.Context())
		records = NewReader(ctx, idAndNote, SplitRows(bytes.NewReader(stream)), Options{})
		first := records.Next()
		cancel()
		if !first || records.Next() || !errors.Is(records.Err(), context.Canceled) {
			t.Errorf("%+v: a cancelled reader ended with %v", c, records.Err())
		}
		records.Release()
	}
}

func TestOnUnfitSeesTheRowAndMayStop(t *testing.T) {
	columns := append(slices.Clone(idAndNote), Column{Name: "price", Type: decimal(4, 2)})
	stream := slices.Concat(streamHeader, copyRow(wire[int32](7), nil, []byte("123.4")), streamEnd)
	for _, answer := range []error{nil, errBroken} {
		var seen []string
		onUnfit := func(unfit *UnfitError, value func(int) (*string, error)) error {
			seen = append(seen, unfit.Name)
			for column := range columns {
				if text, err := value(column); text != nil && err == nil {
					seen = append(seen, *text)
				}
			}
			return answer
		}
		got, err := renderAll(NewReader(t.Context(), columns, SplitRows(bytes.NewReader(stream)), Options{OnUnfit: onUnfit}))
		if !slices.Equal(seen, []string{"price", "7", "123.4"}) || !errors.Is(err, answer) || (got == "(7 NULL NULL)") != (answer == nil) {
			t.Errorf("with the answer %v it saw %q, and the reader gave %q (%v)", answer, seen, got, err)
		}
	}
}
