package main

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/lakeferry/lakeferry/cmd/lakeferry/internal/config"
	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/pattern"
	"github.com/lakeferry/lakeferry/loader"
)

// values holds the texts of the settings that are given, by name. The flags fill it first, then the variables and then
// the file, and each leaves alone what is there.
type values map[string][]config.Value

func (v values) has(name string) bool {
	_, given := v[name]
	return given
}

func variableName(setting string) string {
	return "LAKEFERRY_" + strings.ToUpper(strings.ReplaceAll(setting, "-", "_"))
}

// variable returns the variable of a flag or an argument. An empty one counts as not set.
func variable(setting string) string { return strings.TrimSpace(os.Getenv(variableName(setting))) }

// decode makes the call's settings from its values.
func (c *call) decode() {
	c.settings = config.Settings{}
	for _, s := range c.command.bind(&c.settings) {
		switch {
		case c.values.has(s.Name):
			s.Store(config.Texts(c.values[s.Name]))
		case s.Default != "":
			s.Store([]string{s.Default})
		}
	}
}

// readVariables gives each setting that is not on the command line the value of its variable.
func (c *call) readVariables() error {
	for _, s := range c.command.settings() {
		text := variable(s.Name)
		if text == "" || c.values.has(s.Name) || s.Scope == config.FlagOnly {
			continue
		}
		if _, ok := s.Parse(text); !ok {
			return usageError(c.cmd, "%s must be %s", variableName(s.Name), s.Wants)
		}
		c.values[s.Name] = []config.Value{{Text: text}}
	}
	c.decode()
	return nil
}

// loadFile reads the file that --config names, or else the one in the working directory.
func loadFile(path string) (*config.File, error) {
	for _, name := range []string{config.DefaultName, "lakeferry.yml"} {
		// A working directory that cannot be entered, as after sudo -u, holds no file for this user.
		if _, err := os.Lstat(name); path == "" && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission) {
			path = name
		}
	}
	if path == "none" {
		path = ""
	}
	return config.Load(path)
}

// readKeys gives the wanted settings that have no value yet those of a pipeline in the file.
// It goes on after an error, so that the failure is reported under the pipeline's name.
func (c *call) readKeys(p *config.Pipeline, wanted func(config.Setting) bool) (first error) {
	for _, s := range c.command.settings() {
		if c.values.has(s.Name) || !s.IsKey() || !wanted(s) {
			continue
		}
		found, err := p.Get(s.Name)
		first = cmp.Or(first, err)
		if len(found) > 0 {
			c.values[s.Name] = found
		}
	}
	c.decode()
	return first
}

// readPipeline makes c a call for one pipeline of the file.
func (c *call) readPipeline(p *config.Pipeline) error {
	c.pipeline = p
	foreign := c.namesOtherLake()
	plans := slices.DeleteFunc(c.command.settings(), func(s config.Setting) bool { return s.Scope != config.Plan })
	if len(plans) > 0 && c.values.has("tables") {
		if err := c.keepExcludes(); err != nil {
			return err
		}
	}
	err := c.readKeys(p, func(s config.Setting) bool { return s.Scope != config.Process && (s.Scope != config.Lake || !foreign) })
	hasPlan := slices.ContainsFunc(plans, func(s config.Setting) bool { return p.Has(s.Name) })
	describes := p.Name != "" || p.HasTableSettings() || hasPlan || p.Has("lake") && !foreign
	if err != nil || len(plans) == 0 || !describes {
		return err
	}
	// What the file leaves out of a pipeline that it describes is at its default, not at what the lake remembers.
	for _, s := range plans {
		if !c.values.has(s.Name) {
			c.values[s.Name] = nil
		}
	}
	c.decode()
	c.settings.Loader.History = cmp.Or(c.settings.Loader.History, new(false))
	c.settings.Loader.SyncedAt = cmp.Or(c.settings.Loader.SyncedAt, new(false))
	c.settings.Loader.Iceberg = cmp.Or(c.settings.Loader.Iceberg, new(false))
	c.settings.Loader.TableSettings, err = p.TableSettings()
	return err
}

// keepExcludes adds what the file leaves out to a --tables from the command line or a variable, so that those show
// nothing that the file hides. One that only leaves tables out narrows the file's whole list.
func (c *call) keepExcludes() error {
	if c.file.Path == "" {
		return nil
	}
	listed, err := c.pipeline.Get("tables")
	if err != nil {
		return err
	}
	patterns, err := pattern.Narrow(config.Texts(listed), config.Texts(c.values["tables"]))
	c.values["tables"] = nil
	for _, text := range patterns {
		c.values["tables"] = append(c.values["tables"], config.Value{Text: text})
	}
	return err
}

// readIntent is for a command that keeps the pipeline's selection. It returns the patterns of its --tables, and puts the file's
// own list and its table settings in their place, so that the run lets nothing in that those keep out.
func (c *call) readIntent() (only []string, err error) {
	settings := &c.settings.Loader
	only = settings.Tables
	listed, err := c.pipeline.Get("tables")
	settings.Tables = config.Texts(listed)
	if err == nil && c.pipeline.HasTableSettings() {
		settings.TableSettings, err = c.pipeline.TableSettings()
	}
	return only, err
}

// withLine returns the message of a library's error, with the line of the file that the wrong value came from.
func (c *call) withLine(message string, err error, used loader.Config) string {
	cause, ok := errors.AsType[*fault.Error](err)
	if !ok || cause.Exit != fault.Usage {
		return message
	}
	prefixed := func(name, text string) string {
		if value, _ := c.fileOperand(name); value.Text == text && text != "" {
			return value.Place + ": " + message
		}
		return message
	}
	switch {
	case cause.Code == fault.SourceInvalid:
		return prefixed("source", used.Source)
	case cause.Code == fault.LakeInvalid:
		return prefixed("lake", used.Lake)
	case cause.Setting == nil:
		return message
	}
	flag := cause.Setting.String()
	given := c.values[strings.TrimPrefix(flag, "--")]
	if len(given) == 0 || given[0].Place == "" {
		return message
	}
	// The elements of a list have lines of their own, and the message quotes the wrong one.
	value := given[max(0, slices.IndexFunc(given, func(v config.Value) bool { return strings.Contains(message, strconv.Quote(v.Text)) }))]
	if value.Key == "match" {
		message = strings.Replace(message, `"+`, `"`, 1) // The entry did not have the plus.
	}
	return value.Place + ": " + strings.Replace(message, flag, value.Key, 1)
}
