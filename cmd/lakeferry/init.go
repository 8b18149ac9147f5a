package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/lakeferry/lakeferry/cmd/lakeferry/internal/config"
	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/loader"
)

type initCommand struct {
	*pipeline
	output string
	force  bool
}

func newInitCommand(c *console) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "init SOURCE [LAKE]",
		Short: "Write a commented " + config.DefaultName + " for a database",
		Long: `Looks at the source as check does, and changes nothing there. The file lists the
tables with their modes and sizes, and holds the settings that you give here.
LAKE is the folder lake beside the file, unless you name another.

A password is not written: a variable such as SOURCE_PASSWORD takes its place.`,
		Example: `  lakeferry init postgres://ferry@db/shop
  lakeferry init postgres://ferry@db/shop /srv/lake --tables 'public.*' --output -`,
	}
	i := &initCommand{pipeline: newPipeline(cmd, c)}
	i.addPlanFlags(cmd)
	cmd.Flags().StringVar(&i.output, "output", config.DefaultName, "`file` to write, or - for stdout")
	cmd.Flags().BoolVar(&i.force, "force", false, "replace the file if it exists")
	cmd.RunE = i.execute
	return cmd
}

func (i *initCommand) execute(cmd *cobra.Command, args []string) error {
	args = append(args, []string{variable("source"), variable("lake")}[min(len(args), 2):]...)
	switch _, err := os.Lstat(i.output); {
	case args[0] == "":
		return usageError(cmd, "init needs SOURCE").WithHint("run `lakeferry init postgres://USER@HOST/DATABASE`")
	case i.output == "-" && i.console.json:
		return usageError(cmd, "--json and --output - would both write to stdout")
	case err == nil && !i.force && i.output != "-":
		return i.writeError(fs.ErrExist)
	}
	values := map[string][]string{"source": {strings.TrimSpace(args[0])}, "lake": {"./lake"}}
	if args[1] == "" {
		args[1] = filepath.Join(filepath.Dir(i.output), "lake")
	} else {
		values["lake"][0] = config.Locate(args[1], i.fromOutput)
	}
	var report loader.CheckReport
	err := i.run(cmd, args, func(settings loader.Config) (err error) {
		// The plan is that of the file, which does not go by what the lake remembers.
		for _, list := range []*[]string{&settings.Tables, &settings.Refresh, &settings.Append, &settings.TargetSchemas} {
			*list = append([]string{}, *list...)
		}
		settings.Logger = nil
		report, err = loader.Check(cmd.Context(), settings)
		return err
	})
	// What a person must still set up does not keep the file from being written, but a wrong argument does.
	for _, problem := range report.Problems {
		if problem.ExitCode == int(fault.Usage) {
			return problem
		}
	}
	if err != nil && (report.Source.Version == 0 || cmd.Context().Err() != nil) {
		return err
	}
	starter := i.starter(cmd, values, report)
	text, variables := starter.Write()
	if err := i.write(text); err != nil {
		return err
	}
	return i.conclude(report, len(starter.Tables), variables)
}

// fromOutput makes a path that starts at the working directory right for the file.
func (i *initCommand) fromOutput(path string) string {
	if filepath.Dir(i.output) != "." {
		return config.Absolute(path)
	}
	return path
}

func (i *initCommand) starter(cmd *cobra.Command, values map[string][]string, report loader.CheckReport) config.Starter {
	starter := config.Starter{Database: report.Source.Database, Values: values}
	keys, _ := fileKeys()
	ofSync := newSyncCommand(&console{}).Flags()
	for _, key := range keys {
		if values[key.Name] != nil || ofSync.Lookup(key.Name) != nil {
			starter.Keys = append(starter.Keys, key)
		}
		if flag := cmd.Flags().Lookup(key.Name); flag != nil && flag.Changed && !key.Global {
			values[key.Name] = []string{flag.Value.String()}
			if list, ok := flag.Value.(pflag.SliceValue); ok {
				values[key.Name] = list.GetSlice()
			} else if key.Kind == config.Path || key.Kind == config.Location {
				values[key.Name][0] = config.Locate(flag.Value.String(), i.fromOutput)
			}
		}
	}
	for _, t := range report.Tables {
		if t.Mode != "" {
			starter.Tables = append(starter.Tables, config.StarterTable{
				Schema: t.SourceSchema, Name: t.SourceTable, Mode: t.Mode, Warning: t.Warning, Bytes: t.Bytes, Rows: t.EstimatedRows,
			})
		}
	}
	return starter
}

func (i *initCommand) write(text string) error {
	if i.output == "-" {
		_, err := io.WriteString(i.console.stdout, text)
		return err
	}
	mode := os.O_EXCL
	if i.force {
		mode = os.O_TRUNC
	}
	file, err := os.OpenFile(i.output, os.O_WRONLY|os.O_CREATE|mode, 0o666)
	if err == nil {
		_, err = file.WriteString(text)
		err = cmp.Or(err, file.Close())
	}
	if err != nil {
		return i.writeError(err)
	}
	return nil
}

func (i *initCommand) writeError(err error) error {
	if errors.Is(err, fs.ErrExist) {
		return fault.New(fault.Usage, fault.BadUsage, "%s exists already", i.output).WithHint("add --force to replace it, or name another file with --output")
	}
	// The path is left out: if the flag's value was forgotten, it is SOURCE.
	return fault.New(fault.Usage, fault.BadUsage, "cannot write the file: %w", errors.Unwrap(err)).WithHint("give --output a file in a folder that exists")
}

// conclude says what is left to do.
func (i *initCommand) conclude(report loader.CheckReport, tables int, variables []string) error {
	c, warnings := i.console, []string{}
	if len(variables) > 0 {
		warnings = append(warnings, "the file holds no password: export "+strings.Join(variables, " and ")+" before you run it")
	}
	if report.Lake.Attach != "" {
		warnings = append(warnings, "the lake exists: the file replaces any --tables, --refresh, --append and --target-schema that it remembers, but what it excludes or hides stays so")
	}
	if c.json {
		return c.printJSON(struct {
			Status   string          `json:"status"`
			Path     string          `json:"path"`
			Mirrored int             `json:"mirrored"`
			Problems []*loader.Error `json:"problems"`
			Warnings []string        `json:"warnings"`
		}{"ok", i.output, tables, report.Problems, warnings})
	}
	next := "sync"
	if n := len(report.Problems); n > 0 {
		next, warnings = "check", append(warnings, english.Plural(n, "problem", "")+" would stop a sync, such as: "+report.Problems[0].Message)
	}
	for _, warning := range warnings {
		if c.logFormat == "json" {
			c.logger().Warn(warning)
		} else {
			fmt.Fprintln(c.stderr, "warning:", oneLine(warning))
		}
	}
	if i.output == "-" {
		return nil
	}
	if i.output != config.DefaultName {
		next += " --config " + i.output
	}
	_, err := fmt.Fprintln(c.stdout, printable(fmt.Sprintf("wrote %s for %s; next: lakeferry %s", i.output, english.Plural(tables, "table", ""), next)))
	return err
}
