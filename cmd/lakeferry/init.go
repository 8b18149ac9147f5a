package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/lakeferry/lakeferry/cmd/lakeferry/internal/config"
	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/pg"
	"github.com/lakeferry/lakeferry/loader"
)

var initCommand = &command{
	use:   "init SOURCE [LAKE]",
	short: "Write a commented " + config.DefaultName + " for a database",
	long: `Looks at the source as check does, and changes nothing there. The file lists the
tables with their modes and sizes, and holds the settings that you give here. It
points out the columns that look like passwords or tokens.
LAKE is the folder lake beside the file, unless you name another.

A password is not written: a variable such as SOURCE_PASSWORD takes its place.`,
	example: `  lakeferry init postgres://ferry@db/shop
  lakeferry init postgres://ferry@db/shop /srv/lake --tables 'public.*' --output -`,
	operands: sourceAndLake,
	flags:    pipelineFlags + planFlags + "output force",
	run:      runInit,
}

func runInit(ctx context.Context, c *call) error {
	output := c.settings.Output
	c.args = append(c.args, []string{variable("source"), variable("lake")}[min(len(c.args), 2):]...)
	switch _, err := os.Lstat(output); {
	case c.args[0] == "":
		return usageError(c.cmd, "init needs SOURCE").WithHint("run `lakeferry init postgres://USER@HOST/DATABASE`")
	case output == "-" && c.out.json:
		return usageError(c.cmd, "--json and --output - would both write to stdout")
	case err == nil && !c.settings.Force && output != "-":
		return writeError(output, fs.ErrExist)
	}
	values := map[string][]string{"source": {strings.TrimSpace(c.args[0])}, "lake": {"./lake"}}
	if c.args[1] == "" {
		c.args[1] = filepath.Join(filepath.Dir(output), "lake")
	} else {
		values["lake"][0] = fromOutput(output, c.args[1])
	}
	report, err := withLoader(c, func(settings loader.Config) (loader.CheckReport, error) {
		// The plan is that of the file, which does not go by what the lake remembers.
		for _, list := range []*[]string{&settings.Tables, &settings.Refresh, &settings.Append, &settings.TargetSchemas} {
			*list = append([]string{}, *list...)
		}
		settings.Logger = nil
		return loader.Check(ctx, settings)
	})
	// What a person must still set up does not keep the file from being written, but a wrong argument does.
	for _, problem := range report.Problems {
		if problem.ExitCode == int(fault.Usage) {
			return problem
		}
	}
	if err != nil && (report.Source.Version == 0 || ctx.Err() != nil) {
		return err
	}
	starter := newStarter(c, values, report)
	text, variables := starter.Write()
	if err := writeStarter(c, text); err != nil {
		return err
	}
	return concludeInit(c.out, output, report, starter, variables)
}

// fromOutput makes a location that starts at the working directory right for the file.
func fromOutput(output, location string) string {
	if filepath.Dir(output) != "." {
		return config.Locate(location, config.Absolute)
	}
	return location
}

func newStarter(c *call, values map[string][]string, report loader.CheckReport) config.Starter {
	starter := config.Starter{Database: report.Source.Database, Values: values}
	for _, key := range config.Keys() {
		if values[key.Name] != nil || slices.Contains(strings.Fields(syncCommand.flags), key.Name) {
			starter.Keys = append(starter.Keys, key)
		}
		if key.Scope == config.Process {
			continue
		}
		for _, given := range c.values[key.Name] {
			text, _ := key.Parse(given.Text) // It has been accepted once.
			if key.IsLocal() {
				text = fromOutput(c.settings.Output, text)
			}
			if !key.IsList() {
				values[key.Name] = nil
			}
			values[key.Name] = append(values[key.Name], text)
		}
	}
	starter.Tables = slices.DeleteFunc(slices.Clone(report.Tables), func(t loader.TablePlan) bool { return t.Mode == "" })
	return starter
}

func writeStarter(c *call, text string) error {
	output := c.settings.Output
	if output == "-" {
		_, err := io.WriteString(c.out.stdout, text)
		return err
	}
	mode := os.O_EXCL
	if c.settings.Force {
		mode = os.O_TRUNC
	}
	file, err := os.OpenFile(output, os.O_WRONLY|os.O_CREATE|mode, 0o666)
	if err == nil {
		_, err = file.WriteString(text)
		err = cmp.Or(err, file.Close())
	}
	if err != nil {
		return writeError(output, err)
	}
	return nil
}

func writeError(output string, err error) error {
	if errors.Is(err, fs.ErrExist) {
		return fault.New(fault.Usage, fault.BadUsage, "%s exists already", output).
			WithHint("add --force to replace it, or name another file with --output")
	}
	return cannotWrite("the file", "--output", err)
}

// concludeInit says what is left to do.
func concludeInit(c *console, output string, report loader.CheckReport, starter config.Starter, variables []string) error {
	tables := len(starter.Tables)
	warnings := []string{}
	if len(variables) > 0 {
		warnings = append(warnings, "the file holds no password: export "+strings.Join(variables, " and ")+" before you run it")
	}
	if secret := starter.WithSecrets(); len(secret) > 0 {
		t := secret[0]
		warnings = append(warnings, fmt.Sprintf("%s may hold passwords or tokens, such as %s; the file has entries that would hide them, as comments",
			english.Plural(len(secret), "table", ""), pg.Show(t.SourceSchema, t.SourceTable, t.SecretColumns[0])))
	}
	if report.Lake.Attach != "" {
		warnings = append(warnings, "the lake exists: the file replaces any --tables, --refresh, --append and --target-schema that it remembers, "+
			"but what it excludes or hides stays so")
	}
	if c.json {
		return c.printJSON(struct {
			Status   string          `json:"status"`
			Path     string          `json:"path"`
			Mirrored int             `json:"mirrored"`
			Problems []*loader.Error `json:"problems"`
			Warnings []string        `json:"warnings"`
		}{"ok", output, tables, report.Problems, warnings})
	}
	next := "sync"
	if n := len(report.Problems); n > 0 {
		next = "check"
		warnings = append(warnings, english.Plural(n, "problem", "")+" would stop a sync, such as: "+report.Problems[0].Message)
	}
	for _, warning := range warnings {
		if c.logFormat == "json" {
			c.logger().Warn(warning)
		} else {
			fmt.Fprintln(c.stderr, "warning:", oneLine(warning))
		}
	}
	if output == "-" {
		return nil
	}
	if output != config.DefaultName {
		next += " --config " + output
	}
	_, err := fmt.Fprintln(c.stdout, printable(fmt.Sprintf("wrote %s for %s; next: lakeferry %s", output, english.Plural(tables, "table", ""), next)))
	return err
}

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
