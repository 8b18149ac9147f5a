package main

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/lakeferry/lakeferry/cmd/lakeferry/internal/config"
	"github.com/lakeferry/lakeferry/internal/pattern"
)

type runFunc = func(*cobra.Command, []string) error

func addFileFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.String("config", "", "configuration `file`, or none (default: "+config.DefaultName+", if it is there)")
	if flags.Lookup("name") == nil && cmd.Name() != "worker" {
		flags.String("name", "", "`name` of the pipeline in the configuration file whose lake is meant")
	}
}

func flagText(cmd *cobra.Command, name string) string {
	if flag := cmd.Flags().Lookup(name); flag != nil {
		return flag.Value.String()
	}
	return ""
}

// loadFile returns nil if there is no file.
func loadFile(cmd *cobra.Command) (*config.File, error) {
	path := flagText(cmd, "config")
	for _, name := range []string{config.DefaultName, "lakeferry.yml"} {
		// A working directory that cannot be entered, as after sudo -u, holds no file for this user.
		if _, err := os.Lstat(name); path == "" && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission) {
			path = name
		}
	}
	if path == "" || path == "none" {
		return nil, nil
	}
	keys, refused := fileKeys()
	return config.Load(path, keys, refused)
}

// withFile returns a function that runs body with the settings of the file, for one of its pipelines or for each.
func (c *console) withFile(body runFunc) runFunc {
	return func(cmd *cobra.Command, args []string) (err error) {
		file, err := loadFile(cmd)
		if err != nil {
			return err
		}
		chosen, several := []*config.Pipeline{nil}, false
		if file != nil {
			if err := c.apply(cmd, file.Top, isGlobal); err != nil {
				return err
			}
		}
		if showsFleet(cmd, args) {
			return c.fleetStatus(file)
		}
		if file != nil {
			if chosen, several, err = choosePipelines(cmd, args, file); err != nil {
				return err
			}
		}
		if err := c.startMonitor(cmd); err != nil {
			return err
		}
		defer c.stopMonitor()
		if several {
			return c.runSeveral(cmd, chosen)
		}
		args, err = c.configure(cmd, args, chosen[0])
		return c.monitored(cmd, func() error {
			if err != nil {
				return err
			}
			return body(cmd, args)
		})
	}
}

// configure gives a command the settings of a pipeline, which may be nil, and returns its arguments.
func (c *console) configure(cmd *cobra.Command, args []string, p *config.Pipeline) ([]string, error) {
	if p == nil {
		return args, nil
	}
	cmd.SetContext(withPipeline(cmd.Context(), p))
	foreign := namesOtherLake(cmd, args, p)
	if err := keepExcludes(cmd, p); err != nil {
		return nil, err
	}
	err := c.apply(cmd, p, func(name string) bool { return !isGlobal(name) && (!foreign || !slices.Contains(lakeFlags, name)) })
	if err != nil {
		return nil, err
	}
	if !takes(cmd, "LAKE") {
		return args, nil
	}
	if !takes(cmd, "SOURCE") && lacksLake(cmd, args) {
		lake, err := operand(cmd, "lake")
		if lake != "" {
			args = slices.Insert(args, 0, lake)
		}
		return args, err
	}
	// What the file leaves out of a pipeline that it describes is at its default, not at what the lake remembers.
	describes := p.Name != "" || p.HasTableSettings() || slices.ContainsFunc(planFlags, p.Has) || p.Has("lake") && !foreign
	for _, name := range planFlags {
		if flag := cmd.Flags().Lookup(name); describes && flag != nil && !flag.Changed && fromFile(cmd, flag) {
			if err := flag.Value.(pflag.SliceValue).Replace([]string{}); err != nil {
				return nil, err
			}
		}
	}
	if !describes || !slices.Contains(planCommands, cmd.Name()) {
		return args, nil
	}
	c.shapes, err = p.Shapes()
	return args, err
}

// keepExcludes adds what the file leaves out to a --tables from the command line or a variable, so that those show
// nothing that the file hides. One that only leaves tables out narrows the file's whole list.
func keepExcludes(cmd *cobra.Command, p *config.Pipeline) error {
	flag := cmd.Flags().Lookup("tables")
	if flag == nil || !flag.Changed || !fromFile(cmd, flag) {
		return nil
	}
	values, err := p.Get(flag.Name)
	if err != nil {
		return err
	}
	var listed []string
	for _, value := range values {
		listed = append(listed, value.Text)
	}
	list := flag.Value.(pflag.SliceValue)
	patterns, err := pattern.Narrow(listed, list.GetSlice())
	if err != nil {
		return err
	}
	return list.Replace(patterns)
}

// apply gives the flags that neither the command line nor a variable has set their values from the file.
// It goes on after an error, so that the failure is reported under the pipeline's name.
func (c *console) apply(cmd *cobra.Command, p *config.Pipeline, wanted func(name string) bool) (first error) {
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if flag.Changed || !fromFile(cmd, flag) || !wanted(flag.Name) {
			return
		}
		values, err := p.Get(flag.Name)
		first = cmp.Or(first, err)
		for _, value := range values {
			if cmd.Flags().Set(flag.Name, value.Text) != nil {
				first = cmp.Or(first, valueError(cmd, value.Place+": "+value.Key, flag))
			}
		}
		if c.origins == nil {
			c.origins = map[string][]config.Value{}
		}
		c.origins[flag.Name] = values
	})
	return first
}
