package lake_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/extensions"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/rig/laketest"
	"github.com/lakeferry/lakeferry/lake"
)

func create(t *testing.T, l *lake.Lake, name string, fields ...arrow.Field) lake.Table {
	t.Helper()
	table, err := l.CreateTable(t.Context(), lake.Name{Schema: "main", Table: name}, arrow.NewSchema(fields, nil))
	laketest.Must(t, err)
	return table
}

func wantRows(t *testing.T, l *lake.Lake, table lake.Table, want string) {
	t.Helper()
	laketest.WantAnswer(t, l, "SELECT string_agg(concat_ws(':', *COLUMNS(*)), ' ' ORDER BY id) FROM "+table.Name.SQL(), want)
}

func wantRefusal(t *testing.T, err, cause error, words string) {
	t.Helper()
	laketest.WantFault(t, err, fault.Usage, fault.BadUsage)
	if err == nil || cause != nil && !errors.Is(err, cause) || !strings.Contains(err.Error(), words) {
		t.Errorf("got %v, want %v and %q", err, cause, words)
	}
}

// The cases share a lake, because opening one takes longer than any of them.
func TestChanges(t *testing.T) {
	t.Parallel()
	options := laketest.NewLake(t)
	l := laketest.Open(t, options)
	t.Run("columns go by name", func(t *testing.T) { columnsGoByName(t, l) })
	t.Run("every type", func(t *testing.T) { everyType(t, l) })
	t.Run("what does not fit", func(t *testing.T) { whatDoesNotFit(t, l) })
	t.Run("values that could not be read", func(t *testing.T) { unreadableValues(t, l) })
	t.Run("a table that is out of date", func(t *testing.T) { outdatedTable(t, l) })
	t.Run("a lazy reader in Go's memory", func(t *testing.T) { lazyReader(t, l) })
	t.Run("replay and rollback", func(t *testing.T) { replayAndRollback(t, l, laketest.Open(t, options)) })
	laketest.WantCount(t, l, "SELECT count(*) FROM duckdb_tables() WHERE database_name IN ('memory', 'temp')", 0)
}

func columnsGoByName(t *testing.T, l *lake.Lake) {
	ctx := t.Context()
	table := create(t, l, "it's named", id, city)
	upper := arrow.Field{Name: "CITY", Type: city.Type}
	laketest.Must(t, l.Append(ctx, table, rows(`[{"id": 1, "CITY": "a"}, {"id": 1, "CITY": "b"}, {"id": 2, "CITY": "c"}, {"CITY": "d"}]`, upper, id)))
	laketest.Must(t, l.Upsert(ctx, table, rows(`[{"id": 1, "CITY": "{DATA_PATH}"}, {"id": 3, "CITY": "e"}]`, upper, id), "ID"))
	wantRows(t, l, table, "1:{DATA_PATH} 2:c 3:e d")
	laketest.Must(t, l.Upsert(ctx, table, rows(`[{"id": 2, "city": "c"}, {"id": 4, "city": "c"}]`, id, city), "city", "id"))
	laketest.Must(t, l.Delete(ctx, table, rows(`[{"id": 1}, {"id": 1}, {"id": 9}, {"id": null}]`, id)))
	laketest.Must(t, l.Delete(ctx, table, rows(`[{"id": 3, "city": "e"}, {"id": 2, "city": "e"}]`, city, id)))
	laketest.Must(t, errors.Join(l.Append(ctx, table, rows(`[]`, id, city)), l.Upsert(ctx, table, rows(`[]`, id, city), "id")))
	wantRows(t, l, table, "2:c 4:c d")
}

func everyType(t *testing.T, l *lake.Lake) {
	json, err := extensions.NewJSONType(arrow.BinaryTypes.String)
	laketest.Must(t, err)
	const uuid = "123e4567-e89b-12d3-a456-426614174000"
	var fields []arrow.Field
	var given, want []string
	for i, c := range []struct {
		arrow       arrow.DataType
		given, want string
	}{
		{arrow.FixedWidthTypes.Boolean, `true`, "true"},
		{arrow.PrimitiveTypes.Int8, `-128`, "-128"},
		{arrow.PrimitiveTypes.Uint16, `65535`, "65535"},
		{arrow.PrimitiveTypes.Uint64, `"18446744073709551615"`, "18446744073709551615"},
		{arrow.PrimitiveTypes.Float64, `0.99`, "0.99"},
		{&arrow.Decimal128Type{Precision: 10, Scale: 2}, `"-1.25"`, "-1.25"},
		{arrow.BinaryTypes.LargeString, `"é"`, "é"},
		{arrow.BinaryTypes.StringView, `"more than twelve bytes"`, "more than twelve bytes"},
		{&arrow.FixedSizeBinaryType{ByteWidth: 2}, `"YWI="`, "ab"},
		{&arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int8, ValueType: arrow.BinaryTypes.String}, `"word"`, "word"},
		{arrow.FixedWidthTypes.Date64, `"2020-02-29"`, "2020-02-29"},
		{arrow.FixedWidthTypes.Time32ms, `"01:02:03.004"`, "01:02:03.004"},
		{&arrow.TimestampType{Unit: arrow.Millisecond}, `"2020-02-29 01:02:03.004"`, "2020-02-29 01:02:03.004"},
		{arrow.FixedWidthTypes.Timestamp_us, `"2020-02-29T01:02:03.000004Z"`, "2020-02-29 01:02:03.000004+00"},
		{extensions.NewUUIDType(), `"` + uuid + `"`, uuid},
		{json, `"[1]"`, "[1]"},
		{arrow.ListOf(arrow.BinaryTypes.String), `["a", null]`, "[a, NULL]"},
		{arrow.FixedSizeListOf(2, arrow.PrimitiveTypes.Float32), `[0.5, 1]`, "[0.5, 1.0]"},
	} {
		fields = append(fields, arrow.Field{Name: fmt.Sprint("f", i), Type: c.arrow, Nullable: true})
		given = append(given, fmt.Sprintf(`"f%d": %s`, i, c.given))
		want = append(want, c.want)
	}
	fields = append([]arrow.Field{id}, fields...)
	record := func(id int) array.RecordReader {
		return rows(fmt.Sprintf(`[{"id": %d, %s}, {"id": %d}]`, id, strings.Join(given, ", "), id+1), fields...)
	}
	table := create(t, l, "typed", fields...)
	laketest.Exec(t, l, "SET GLOBAL TimeZone = 'UTC'")
	laketest.Must(t, l.Append(t.Context(), table, record(1)))
	laketest.Must(t, l.Upsert(t.Context(), table, record(2), "id"))
	row := strings.Join(want, ":")
	wantRows(t, l, table, "1:"+row+" 2:"+row+" 3")
	laketest.Must(t, l.Delete(t.Context(), table, record(1)))
	wantRows(t, l, table, "2:"+row+" 3")

	// These are the types that are written without DuckDB.
	plain := laketest.ReaderOf(t, laketest.RandomRecords(t, rand.New(rand.NewPCG(1, 2)), laketest.EveryArrowType(), 100, false))
	table = create(t, l, "plain", plain.Schema().Fields()...)
	laketest.Must(t, l.Append(t.Context(), table, plain))
	laketest.WantCount(t, l, "SELECT count(*) FROM lake.plain", 100)
}

func whatDoesNotFit(t *testing.T, l *lake.Lake) {
	ctx := t.Context()
	table := create(t, l, "strict", id, city)
	narrow := arrow.Field{Name: "id", Type: arrow.PrimitiveTypes.Int32}
	extra := arrow.Field{Name: "extra", Type: id.Type}
	wantRefusal(t, l.Append(ctx, table, rows(`[]`, id)), lake.ErrColumns, `column "city"`)
	wantRefusal(t, l.Append(ctx, table, rows(`[]`, id, city, extra)), lake.ErrColumns, `no column "extra"`)
	wantRefusal(t, l.Append(ctx, table, rows(`[]`, id, city, id)), lake.ErrColumns, `named "id"`)
	wantRefusal(t, l.Delete(ctx, table, rows(`[]`, narrow)), lake.ErrColumns, "is BIGINT, and its field is INTEGER")
	wantRefusal(t, l.Delete(ctx, table, rows(`[]`)), lake.ErrColumns, "no field")
	wantRefusal(t, l.Upsert(ctx, table, rows(`[]`, id, city)), lake.ErrColumns, "needs a key")
	wantRefusal(t, l.Upsert(ctx, table, rows(`[]`, id, city), "nope"), lake.ErrColumns, `no column "nope"`)
	wantRefusal(t, l.Upsert(ctx, table, rows(`[{"id": 1}, {"id": 1}]`, id, city), "id"), lake.ErrKey, "2 rows")
	wantRefusal(t, l.Upsert(ctx, table, rows(`[{"id": 1}]`, id, city), "id", "city"), lake.ErrKey, "0 keys")
	wantRows(t, l, table, "NULL")

	name := lake.Name{Schema: "main", Table: "never"}
	for _, unsupported := range []arrow.DataType{
		arrow.FixedWidthTypes.Timestamp_ns, arrow.StructOf(id), arrow.MapOf(id.Type, id.Type), arrow.ListOf(arrow.ListOf(id.Type)),
	} {
		_, err := l.CreateTable(ctx, name, arrow.NewSchema([]arrow.Field{{Name: "v", Type: unsupported}}, nil))
		wantRefusal(t, err, lake.ErrColumns, "unsupported type")
	}
	_, err := l.Table(ctx, name)
	wantRefusal(t, err, lake.ErrNoTable, "never")
	if _, err := l.CreateTable(ctx, table.Name, arrow.NewSchema([]arrow.Field{id}, nil)); !errors.Is(err, lake.ErrExists) {
		t.Errorf("making a table twice gives %v", err)
	}
}

// texts is a reader of one batch, whose only field v has a list of the texts if it is a list.
func texts(t *testing.T, of arrow.DataType, values ...string) array.RecordReader {
	b := array.NewRecordBuilder(memory.DefaultAllocator, arrow.NewSchema([]arrow.Field{{Name: "v", Type: of}}, nil))
	field := b.Field(0)
	if list, ok := field.(*array.ListBuilder); ok {
		list.Append(true)
		field = list.ValueBuilder()
	}
	for _, value := range values {
		laketest.Must(t, field.AppendValueFromString(value))
	}
	return laketest.ReaderOf(t, []arrow.RecordBatch{b.NewRecordBatch()})
}

func unreadableValues(t *testing.T, l *lake.Lake) {
	asJSON, err := extensions.NewJSONType(arrow.BinaryTypes.String)
	laketest.Must(t, err)
	for i, c := range []struct {
		of        arrow.DataType
		good, bad string
	}{
		{arrow.BinaryTypes.String, "é", "b\xff"},
		{arrow.BinaryTypes.LargeString, "é", "b\xff"},
		{arrow.BinaryTypes.StringView, "é", "b\xff"},
		{arrow.ListOf(arrow.BinaryTypes.String), "é", "b\xff"},
		{&arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int8, ValueType: arrow.BinaryTypes.String}, "é", "b\xff"},
		{asJSON, `{"a": 1}`, `{"a":`},
		{asJSON, `"\ud83d\ude00 \\ud800"`, `"\ud800"`},
	} {
		table := create(t, l, fmt.Sprint("texts", i), arrow.Field{Name: "v", Type: c.of})
		wantRefusal(t, l.Append(t.Context(), table, texts(t, c.of, c.good, c.bad)), nil, "is not valid")
		wantRefusal(t, l.Upsert(t.Context(), table, texts(t, c.of, c.bad), "v"), nil, "is not valid")
		laketest.Must(t, l.Append(t.Context(), table, texts(t, c.of, c.good)))
		laketest.WantCount(t, l, "SELECT count(*) FROM "+table.Name.SQL()+" WHERE length(v::VARCHAR) > 0", 1)
	}
}

// otherSchema is a reader that breaks its promise.
type otherSchema struct {
	array.RecordReader
	schema *arrow.Schema
}

func (r otherSchema) Schema() *arrow.Schema { return r.schema }

func outdatedTable(t *testing.T, l *lake.Lake) {
	ctx := t.Context()
	table := create(t, l, "outdated", id)
	laketest.Must(t, l.Append(ctx, table, rows(`[{"id": 1}]`, id)))
	liar := otherSchema{rows(`[{"city": "Oslo"}]`, city), arrow.NewSchema([]arrow.Field{id}, nil)}
	wantRefusal(t, l.Delete(ctx, table, liar), lake.ErrColumns, "its reader's schema")
	homeless := lake.Table{Name: table.Name, Columns: table.Columns}
	wantRefusal(t, l.Append(ctx, homeless, rows(`[{"id": 2}]`, id)), nil, "no folder")

	laketest.Exec(t, l, "ALTER TABLE "+table.Name.SQL()+" ADD city VARCHAR DEFAULT 'Oslo'")
	wantRefusal(t, l.Upsert(ctx, table, rows(`[{"id": 1}]`, id), "id"), lake.ErrColumns, "has been altered")
	wantRefusal(t, l.Append(ctx, table, rows(`[{"id": 2}]`, id)), lake.ErrColumns, "has been altered")
	wantRows(t, l, table, "1:Oslo")
}

// DuckDB pulls the records from its own threads, and holds pointers to their buffers while the collector runs.
func lazyReader(t *testing.T, l *lake.Lake) {
	table := create(t, l, "lazy", id)
	allocator := memory.NewCheckedAllocator(memory.NewGoAllocator())
	defer allocator.AssertSize(t, 0)
	schema := arrow.NewSchema([]arrow.Field{id}, nil)
	run := func(failure error, change func(array.RecordReader) error) error {
		reader := array.ReaderFromIter(schema, func(yield func(arrow.RecordBatch, error) bool) {
			builder := array.NewRecordBuilder(allocator, schema)
			defer builder.Release()
			for n := range int64(30_000) {
				builder.Field(0).(*array.Int64Builder).Append(n)
				if n%10_000 == 9999 && !yield(builder.NewRecordBatch(), nil) {
					return
				}
			}
			runtime.GC()
			if failure != nil {
				yield(nil, failure)
			}
		})
		defer reader.Release()
		return change(reader)
	}
	broken := errors.New("the source broke")
	for _, c := range []struct {
		change func(array.RecordReader) error
		rows   int64
	}{
		{func(r array.RecordReader) error { return l.Append(t.Context(), table, r) }, 30_000},
		{func(r array.RecordReader) error { return l.Upsert(t.Context(), table, r, "id") }, 30_000},
		{func(r array.RecordReader) error { return l.Delete(t.Context(), table, r) }, 0},
	} {
		if err := run(broken, c.change); !errors.Is(err, broken) {
			t.Errorf("got %v, want the reader's own error", err)
		}
		laketest.Must(t, run(nil, c.change))
		laketest.WantCount(t, l, "SELECT count(*) FROM lake.lazy", c.rows)
	}
}

func replayAndRollback(t *testing.T, l, other *lake.Lake) {
	ctx := t.Context()
	table := create(t, l, "replayed", id, city)
	prepared := func(change *lake.Change, err error) *lake.Change {
		laketest.Must(t, err)
		return change
	}
	first := prepared(l.PrepareUpsert(ctx, table, rows(`[{"id": 1, "city": "a"}]`, id, city), "id"))
	second := prepared(l.PrepareUpsert(ctx, table, rows(`[{"id": 1, "city": "b"}]`, id, city), "id"))
	waiting := prepared(l.PrepareAppend(ctx, table, rows(`[{"id": 2, "city": "c"}]`, id, city)))
	refused := prepared(l.PrepareAppend(ctx, table, rows(`[{"id": 3, "city": "d"}]`, id, city)))

	_, err := l.Transact(ctx, "", func(tx *lake.Tx) error { return tx.Apply(ctx, refused, first) })
	wantRefusal(t, err, nil, "after an append")
	laketest.Must(t, refused.Drop(ctx))
	laketest.WantCount(t, l, "SELECT count(*) FROM glob('"+table.Folder+"*')", 1)

	if _, err := l.Transact(ctx, "", func(tx *lake.Tx) error {
		_ = tx.Exec(ctx, "SELECT error('dropped')")
		return nil
	}); err == nil {
		t.Error("a transaction whose statement failed reports success")
	}

	attempts := 0
	laketest.Transact(t, l, func(tx *lake.Tx) error {
		err := tx.Apply(ctx, first, second, waiting)
		attempts++
		if attempts == 1 {
			laketest.Exec(t, other, "CREATE TABLE lake.theirs AS SELECT 1 AS n")
		}
		return err
	})
	laketest.Must(t, errors.Join(first.Drop(ctx), second.Drop(ctx), waiting.Drop(ctx)))
	if attempts != 2 {
		t.Errorf("the commit took %d attempts", attempts)
	}
	wantRows(t, l, table, "1:b 2:c")
}
