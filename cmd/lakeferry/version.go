package main

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/lakeferry/lakeferry/internal/extension"
)

// version is set by the linker for a package. Otherwise the module's version counts.
var version string

var versionCommand = &command{
	use:   "version",
	short: "Print the versions of lakeferry, DuckDB and the extensions",
	long: `The extensions are the files that a run would load. Nothing is downloaded, so
one that no run has needed yet may show as not installed.`,
	example: "  lakeferry version --json",
	flags:   "extension-dir json",
	run:     printVersion,
}

func printVersion(_ context.Context, c *call) error {
	v := struct {
		Status     string                `json:"status"`
		Version    string                `json:"version"`
		DuckDB     string                `json:"duckdb"`
		Go         string                `json:"go"`
		Platform   string                `json:"platform"`
		Extensions []extension.Installed `json:"extensions"`
	}{"ok", programVersion(), extension.DuckDBVersion, runtime.Version(), extension.Platform(), extension.List(c.settings.Loader.ExtensionDir)}
	text := fmt.Sprintf("lakeferry %s (DuckDB %s, %s, %s)\n", v.Version, v.DuckDB, v.Go, v.Platform)
	for _, e := range v.Extensions {
		if e.Path == "" {
			text += fmt.Sprintf("  %-17s not installed\n", e.Name)
		} else {
			text += printable(fmt.Sprintf("  %-17s %-9s %s", e.Name, e.Version, e.Path)) + "\n"
		}
	}
	return c.out.print(v, text)
}

func programVersion() string {
	var module string
	if build, ok := debug.ReadBuildInfo(); ok {
		module = build.Main.Version
	}
	return cmp.Or(version, module, "(devel)")
}
