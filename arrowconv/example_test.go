package arrowconv_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/lakeferry/lakeferry/arrowconv"
)

// This reads the result of a query as Arrow records. The type inet has no decoder, so it arrives as text.
func ExampleNewReader() {
	ctx := context.Background()
	conn, err := pgconn.Connect(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Fatal(err)
	}
	defer conn.Close(ctx)

	const query = "SELECT n, (n * 1.25)::numeric(6,2) AS price, '10.0.0.0'::inet + n AS host FROM generate_series(1, 3) n"
	described, err := conn.Prepare(ctx, "", query, nil)
	if err != nil {
		log.Fatal(err)
	}
	var columns []arrowconv.Column
	for _, f := range described.Fields {
		columns = append(columns, arrowconv.ColumnOf(f.Name, f.DataTypeOID, f.TypeModifier))
	}

	in, out := io.Pipe()
	defer in.Close()
	go func() {
		_, err := conn.CopyTo(ctx, out, arrowconv.CopyStatement(columns, query))
		out.CloseWithError(err)
	}()

	records := arrowconv.NewReader(ctx, columns, arrowconv.SplitRows(in), arrowconv.Options{})
	defer records.Release()
	for records.Next() {
		for i, values := range records.RecordBatch().Columns() {
			fmt.Println(columns[i].Name, values.DataType(), values)
		}
	}
	if err := records.Err(); err != nil {
		log.Fatal(err)
	}
	// Output:
	// n int32 [1 2 3]
	// price decimal32(6, 2) [1.25 2.5 3.75]
	// host utf8 ["10.0.0.1" "10.0.0.2" "10.0.0.3"]
}

// An unfit value stops the reader, unless OnUnfit accepts a NULL in its place.
func ExampleUnfitFunc() {
	columns := []arrowconv.Column{
		{Name: "price", Type: arrowconv.Type{Kind: arrowconv.Decimal, Precision: 6, Scale: 2}, Binary: true},
	}
	const query = "VALUES (9.99), ('NaN')"

	strict := read(columns, query, arrowconv.Options{})
	defer strict.Release()
	if !strict.Next() {
		if unfit, ok := errors.AsType[*arrowconv.UnfitError](strict.Err()); ok {
			fmt.Println(unfit)
		}
	}

	lenient := read(columns, query, arrowconv.Options{
		OnUnfit: func(unfit *arrowconv.UnfitError, value func(column int) (*string, error)) error {
			original, err := value(unfit.Column)
			if err == nil {
				fmt.Println("dropping", *original, "from", unfit.Name)
			}
			return err
		},
	})
	defer lenient.Release()
	for lenient.Next() {
		fmt.Println(lenient.RecordBatch().Column(0))
	}
	// Output:
	// a value of column "price" does not fit its type: NaN
	// dropping NaN from price
	// [9.99 (null)]
}

// read runs a query as in the example of NewReader.
func read(columns []arrowconv.Column, query string, opts arrowconv.Options) array.RecordReader {
	ctx := context.Background()
	conn, err := pgconn.Connect(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Fatal(err)
	}
	defer conn.Close(ctx)
	var stream bytes.Buffer
	if _, err := conn.CopyTo(ctx, &stream, arrowconv.CopyStatement(columns, query)); err != nil {
		log.Fatal(err)
	}
	return arrowconv.NewReader(ctx, columns, arrowconv.SplitRows(&stream), opts)
}

// A Builder takes single values, here in the text form that logical replication sends.
func ExampleBuilder() {
	b := arrowconv.NewBuilder([]arrowconv.Column{
		{Name: "sizes", Type: arrowconv.Type{Kind: arrowconv.Int32, List: true}},
	}, arrowconv.Options{})
	defer b.Release()
	if err := b.Append(0, []byte("{1,NULL,3}")); err != nil {
		log.Fatal(err)
	}
	b.AppendNull(0)

	record := b.Record()
	defer record.Release()
	fmt.Println(record.Column(0))
	// Output: [[1 (null) 3] (null)]
}
