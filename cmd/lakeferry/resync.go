package main

import (
	"context"

	"github.com/lakeferry/lakeferry/loader"
)

var resyncCommand = &command{
	use:   "resync SOURCE LAKE",
	short: "Copy tables again, or recover from a lost slot",
	long: `Copies tables again and catches the others up. Readers see the old rows until
one commit replaces them all.

--tables limits what is copied. It does not change what is mirrored. Without
it, resync also replaces a slot that is missing, invalidated or ahead of the
lake, and accepts a restored or upgraded source with the same database name.`,
	example: `  lakeferry resync postgres://ferry@db/shop ./lake
  lakeferry resync postgres://ferry@db/shop ./lake --tables orders,customers`,
	operands: sourceAndLake,
	reach:    onePipeline,
	flags:    pipelineFlags + policyFlags + "config",
	run:      runResync,
}

func runResync(ctx context.Context, c *call) error {
	var report loader.Report
	err := c.withLoader(func(config loader.Config) (err error) {
		report, err = loader.Resync(ctx, loader.ResyncConfig{Config: config, Only: config.Tables})
		return err
	})
	return c.out.printReport(report, err)
}
