package main

import (
	"context"

	"github.com/lakeferry/lakeferry/cmd/lakeferry/internal/config"
)

var schemaCommand = &command{
	use:   "schema",
	short: "Print the JSON Schema of " + config.DefaultName,
	long: `With the schema, an editor completes and checks the keys. Editors that use the
YAML language server find it through a comment at the top of the file:

  # yaml-language-server: $schema=lakeferry.schema.json`,
	example: "  lakeferry config schema > lakeferry.schema.json",
	run: func(_ context.Context, c *call) error {
		schema, err := config.Schema()
		if err == nil {
			_, err = c.out.stdout.Write(schema)
		}
		return err
	},
}
