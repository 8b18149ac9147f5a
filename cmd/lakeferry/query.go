package main

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/lakeferry/lakeferry/lake/query"

	"github.com/lakeferry/lakeferry/lake"
)

var queryCommand = &command{
	use:   "query LAKE SQL",
	short: "Run SQL on a lake and print the result",
	long: `Run a query in DuckDB's SQL, with the lake as the default catalog. It may run
while a sync does, and changes nothing unless --write is given.
LAKEFERRY_LAKE may stand in for LAKE.

--at shows every table as of a snapshot: its number, a time (local, unless it
has an offset), or a time ago.

--write runs any statements, as one transaction. It is for tables of your own:
a mirrored table that you change no longer equals its source.`,
	example: `  lakeferry query ./lake 'SELECT * FROM public.orders LIMIT 10'
  lakeferry query ./lake 'FROM orders' --at 3 --format csv > orders.csv
  lakeferry query ./lake 'SELECT count(*) FROM orders' --at '2030-01-31 18:00'
  lakeferry query ./lake 'SELECT count(*) FROM orders' --at '2h ago' --json
  lakeferry query ./lake 'CREATE TABLE main.kept AS FROM orders' --write`,
	operands: lakeAndOneMore,
	reach:    onePipeline,
	flags:    "at write format raw memory" + lakeFlags + "json config name",
	run:      runQuery,
}

func runQuery(ctx context.Context, c *call) error {
	s := &c.settings
	args, err := c.withLake()
	switch {
	case err != nil:
		return err
	case len(args) != 2 || args[0] == "" || strings.TrimSpace(args[1]) == "":
		return usageError(c.cmd, "query needs LAKE and SQL").WithHint("run `lakeferry query ./lake 'SELECT …'`, with the whole query in quotes")
	case s.At != "" && s.Write:
		return usageError(c.cmd, "--at cannot go with --write").WithHint("read the past in SQL instead: FROM orders AT (VERSION => 3)")
	}
	// A format on the command line wins over LAKEFERRY_JSON and the file.
	if c.values.has("format") && variable("format") == "" {
		c.out.json = false
	}
	options := c.lakeOptions(args[0], s.Write)
	options.Work = "query"
	options.Logger = c.out.logger()
	if options.Snapshot, err = c.snapshotAt(ctx, options); err != nil {
		return err
	}
	opened, err := lake.Open(ctx, options)
	if err != nil {
		return err
	}
	defer opened.Close()
	start := query.Run
	if s.Write {
		start = query.Execute
	}
	rows, err := start(ctx, opened, args[1])
	if err != nil {
		return err
	}
	defer rows.Close()

	out := bufio.NewWriterSize(c.out.stdout, 64<<10)
	var note string
	switch {
	case c.out.json:
		c.out.printedJSON = true
		err = writeObject(ctx, out, rows)
	case s.Format == "csv":
		note, err = writeCSV(out, rows, csvOptions{raw: s.Raw, terminal: c.out.width() > 0})
	case s.Format == "json":
		err = writeJSON(out, rows)
	default:
		note, err = writeTable(out, rows)
	}
	err = cmp.Or(err, out.Flush())
	if note != "" {
		fmt.Fprintln(c.out.stderr, "note:", note)
	}
	return err
}
