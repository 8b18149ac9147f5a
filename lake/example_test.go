package lake_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/lakeferry/lakeferry/lake"
)

var (
	id   = arrow.Field{Name: "id", Type: arrow.PrimitiveTypes.Int64}
	city = arrow.Field{Name: "city", Type: arrow.BinaryTypes.String}
)

func Example() {
	ctx := context.Background()
	folder, err := os.MkdirTemp("", "example")
	check(err)
	defer os.RemoveAll(folder)
	l, err := lake.Open(ctx, lake.Options{Location: folder, Create: true, ExtensionDir: os.Getenv("LAKEFERRY_EXTENSION_DIR")})
	check(err)
	defer l.Close()

	table, err := l.CreateTable(ctx, lake.Name{Schema: "main", Table: "offices"}, arrow.NewSchema([]arrow.Field{id, city}, nil))
	check(err)
	check(l.Append(ctx, table, rows(`[{"id": 1, "city": "Oslo"}, {"id": 2, "city": "Lima"}]`, id, city)))
	check(l.Upsert(ctx, table, rows(`[{"id": 2, "city": "Quito"}, {"id": 3, "city": "Accra"}]`, id, city), "id"))
	check(l.Delete(ctx, table, rows(`[{"id": 1}]`, id)))

	var number int64
	var name string
	check(l.Each(ctx, "FROM "+table.Name.SQL()+" ORDER BY id", []any{&number, &name}, func() { fmt.Println(number, name) }))
	// Output:
	// 2 Quito
	// 3 Accra
}

// A row moves from one table to another, and no reader sees it in both or in neither.
func ExampleLake_Transact() {
	ctx := context.Background()
	folder, err := os.MkdirTemp("", "example")
	check(err)
	defer os.RemoveAll(folder)
	l, err := lake.Open(ctx, lake.Options{Location: folder, Create: true, ExtensionDir: os.Getenv("LAKEFERRY_EXTENSION_DIR")})
	check(err)
	defer l.Close()
	schema := arrow.NewSchema([]arrow.Field{id, city}, nil)
	open, err := l.CreateTable(ctx, lake.Name{Schema: "offices", Table: "open"}, schema)
	check(err)
	closed, err := l.CreateTable(ctx, lake.Name{Schema: "offices", Table: "closed"}, schema)
	check(err)
	check(l.Append(ctx, open, rows(`[{"id": 1, "city": "Oslo"}, {"id": 2, "city": "Lima"}]`, id, city)))

	leave, err := l.PrepareDelete(ctx, open, rows(`[{"id": 1}]`, id))
	check(err)
	defer func() { check(leave.Drop(ctx)) }()
	arrive, err := l.PrepareAppend(ctx, closed, rows(`[{"id": 1, "city": "Oslo"}]`, id, city))
	check(err)
	defer func() { check(arrive.Drop(ctx)) }()
	snapshot, err := l.Transact(ctx, "close Oslo", func(tx *lake.Tx) error { return tx.Apply(ctx, leave, arrive) })
	check(err)

	for _, version := range []int64{snapshot - 1, snapshot} {
		var inOpen, inClosed int64
		query := fmt.Sprintf("SELECT (SELECT count(*) FROM %[1]s AT (VERSION => %[3]d)), (SELECT count(*) FROM %[2]s AT (VERSION => %[3]d))",
			open.Name.SQL(), closed.Name.SQL(), version)
		check(l.Each(ctx, query, []any{&inOpen, &inClosed}, func() { fmt.Println(inOpen, "open,", inClosed, "closed") }))
	}
	// Output:
	// 2 open, 0 closed
	// 1 open, 1 closed
}

func ExampleError() {
	_, err := lake.Open(context.Background(), lake.Options{Location: "/no/such/lake"})
	if failure, ok := errors.AsType[*lake.Error](err); ok {
		fmt.Println(failure.Code, errors.Is(err, lake.ErrMissing))
	}
	// Output: lake_missing true
}

// rows stands for any source of Arrow records.
func rows(json string, fields ...arrow.Field) array.RecordReader {
	schema := arrow.NewSchema(fields, nil)
	record, _, err := array.RecordFromJSON(memory.DefaultAllocator, schema, strings.NewReader(json))
	check(err)
	reader, err := array.NewRecordReader(schema, []arrow.RecordBatch{record})
	check(err)
	return reader
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
