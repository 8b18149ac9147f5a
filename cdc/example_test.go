package cdc_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/jackc/pgx/v5"

	"github.com/lakeferry/lakeferry/cdc"
)

// This program publishes a table, makes a slot, and reads what has changed since.
func Example() {
	ctx := context.Background()
	conn := must(pgx.Connect(ctx, os.Getenv("DATABASE_URL")))
	defer conn.Close(ctx)
	must(conn.Exec(ctx, "CREATE TABLE orders (id int PRIMARY KEY, state text); INSERT INTO orders VALUES (1, 'new'), (2, 'new')"))

	tables := must(cdc.DescribeTables(ctx, conn, "orders"))
	publication := cdc.Publication{Name: "orders", Members: tables[0].Members}
	must(publication.Create(ctx, conn))
	replication := must(cdc.ConnectReplication(ctx, conn))
	defer replication.Close(ctx)
	slot := cdc.Slot{Conn: conn, Name: "orders"}
	stored := must(slot.Create(ctx, replication)).At
	defer func() { ok(slot.Drop(ctx)) }()

	must(conn.Exec(ctx, "UPDATE orders SET state = 'paid' WHERE id = 1; UPDATE orders SET state = 'sent' WHERE id = 1"))
	must(conn.Exec(ctx, "DELETE FROM orders WHERE id = 2; INSERT INTO orders VALUES (3, 'new')"))

	reader := cdc.Reader{Slot: slot, Publications: []string{publication.Name}, Tables: tables}
	window := must(slot.Pending(ctx))
	// A consumer stores each batch's End with its data, and goes on from there. After a crash the slot may be further back.
	window.From = stored
	feed := reader.Peek(ctx, window)
	for {
		batch, err := feed.Next(ctx)
		if errors.Is(err, io.EOF) {
			break
		}
		ok(err)
		for _, changes := range batch.Tables {
			fmt.Println(tables[changes.Table].Name, "truncated:", changes.Truncated)
			show("delete", changes.Deletes(ctx))
			show("insert", changes.Inserts(ctx, nil))
			show("patch", changes.Patches(ctx, changes.Summary().Unsent, nil))
		}
		ok(feed.Confirm(ctx, batch.End))
		batch.Release()
	}
	ok(feed.Close(ctx))
	// Output:
	// public.orders truncated: false
	// delete id [1 2]
	// insert id [1 3]
	// insert state ["sent" "new"]
}

// A stream with an Interval yields a batch that often, whether or not anything has changed.
func ExampleReader_Stream() {
	ctx := context.Background()
	conn := must(pgx.Connect(ctx, os.Getenv("DATABASE_URL")))
	defer conn.Close(ctx)
	must(conn.Exec(ctx, "CREATE TABLE carts (id int PRIMARY KEY); CREATE PUBLICATION carts FOR TABLE carts"))
	replication := must(cdc.ConnectReplication(ctx, conn))
	defer replication.Close(ctx)
	slot := cdc.Slot{Conn: conn, Name: "carts", Temporary: true}
	start := must(slot.Create(ctx, replication))

	tables := must(cdc.DescribeTables(ctx, conn, "carts"))
	reader := cdc.Reader{Slot: slot, Publications: []string{"carts"}, Tables: tables, Interval: 50 * time.Millisecond}
	feed := must(reader.Stream(ctx, replication, start.At, time.Minute))
	defer feed.Close(ctx)

	must(conn.Exec(ctx, "INSERT INTO carts VALUES (1); TRUNCATE carts; INSERT INTO carts VALUES (2)"))
	for seen := false; !seen; {
		batch := must(feed.Next(ctx))
		for _, changes := range batch.Tables {
			fmt.Println("truncated:", changes.Truncated)
			show("insert", changes.Inserts(ctx, nil))
			seen = true
		}
		ok(feed.Confirm(ctx, batch.End))
		batch.Release()
	}
	// Output:
	// truncated: true
	// insert id [2]
}

// The update leaves a large value alone, so the consumer takes it from the row that it holds under the old key.
func ExampleChanges_Patches() {
	ctx := context.Background()
	conn := must(pgx.Connect(ctx, os.Getenv("DATABASE_URL")))
	defer conn.Close(ctx)
	must(conn.Exec(ctx, `CREATE TABLE pages (id int PRIMARY KEY, body text); CREATE PUBLICATION pages FOR TABLE pages;
		INSERT INTO pages VALUES (1, repeat('words ', 100000))`))
	replication := must(cdc.ConnectReplication(ctx, conn))
	defer replication.Close(ctx)
	slot := cdc.Slot{Conn: conn, Name: "pages"}
	must(slot.Create(ctx, replication))
	defer func() { ok(slot.Drop(ctx)) }()

	must(conn.Exec(ctx, "UPDATE pages SET id = 2"))

	reader := cdc.Reader{Slot: slot, Publications: []string{"pages"}, Tables: must(cdc.DescribeTables(ctx, conn, "pages"))}
	feed := reader.Peek(ctx, must(slot.Pending(ctx)))
	defer feed.Close(ctx)
	batch := must(feed.Next(ctx))
	defer batch.Release()
	changes := batch.Tables[0]
	show("patch", changes.Patches(ctx, changes.Summary().Unsent, nil))
	// Output:
	// patch id [2]
	// patch body [(null)]
	// patch old_id [1]
	// patch body_unsent [true]
}

func show(verb string, records array.RecordReader) {
	defer records.Release()
	for records.Next() {
		record := records.RecordBatch()
		for i, column := range record.Columns() {
			fmt.Println(verb, record.ColumnName(i), column)
		}
	}
	ok(records.Err())
}

func ok(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	ok(err)
	return value
}
