package main

import (
	"context"

	"github.com/lakeferry/lakeferry/internal/extension"
	"github.com/lakeferry/lakeferry/lake"
)

var installCommand = &command{
	use:   "install",
	short: "Install the DuckDB extensions that lakeferry uses",
	long: `Install DuckDB's extensions ahead of time, or on a network that cannot reach
DuckDB's repository. They go into --extension-dir, else ~/.duckdb/extensions.
Each file is compared with a pinned SHA-256, and DuckDB checks its signature.`,
	example: `  lakeferry extensions install --from pypi
  lakeferry extensions install --from /media/usb --extension-dir /opt/extensions`,
	flags: "azure extension-dir from iceberg json vortex",
	run:   runInstall,
}

func runInstall(ctx context.Context, c *call) error {
	s := &c.settings
	names := extension.Names()
	if s.Azure {
		names = append(names, extension.Azure)
	}
	if s.Vortex {
		names = append(names, extension.Vortex)
	}
	if s.Iceberg {
		names = append(names, extension.Iceberg()...)
	}
	files, err := extension.Install(ctx, extension.Options{From: s.From, Names: names, Dir: s.Loader.ExtensionDir, Check: lake.CheckExtension})
	if err != nil {
		return err
	}
	var text string
	for _, file := range files {
		text += describeExtension(file) + "\n"
	}
	return c.out.print(struct {
		Status     string           `json:"status"`
		Extensions []extension.File `json:"extensions"`
	}{"ok", files}, text)
}

func describeExtension(file extension.File) string {
	line := "kept      "
	if file.Fetched {
		line = "installed "
	}
	line += printable(file.Path)
	if !file.Pinned {
		line += " (not a pinned build: only DuckDB's signature vouches for it)"
	}
	return line
}
