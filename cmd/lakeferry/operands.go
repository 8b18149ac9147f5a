package main

import (
	"cmp"
	"slices"
	"strings"

	"github.com/lakeferry/lakeferry/cmd/lakeferry/internal/config"
)

// fileOperand returns a single value, such as "source" or "lake", from the file. Its text is empty if there is none.
func (c *call) fileOperand(name string) (config.Value, error) {
	if c.pipeline == nil {
		return config.Value{}, nil
	}
	found, err := c.pipeline.Get(name)
	if len(found) == 0 {
		return config.Value{}, err
	}
	return found[0], nil
}

// operand returns "source" or "lake" for a command line that leaves it out: its variable, else the file's value.
func (c *call) operand(name string) (string, error) {
	if text := variable(name); text != "" {
		return text, nil
	}
	value, err := c.fileOperand(name)
	return value.Text, err
}

func (c *call) bothOperands() (source, lake string, err error) {
	source, err = c.operand("source")
	lake, lakeErr := c.operand("lake")
	return source, lake, cmp.Or(err, lakeErr)
}

// sourceAndLake takes SOURCE and LAKE from the arguments, and those that are left out from their variables or the file.
func (c *call) sourceAndLake() (source, lake string, err error) {
	args := c.args
	switch {
	case len(args) > 2:
		return "", "", usageError(c.cmd, "%s takes SOURCE and LAKE, but got %d arguments", c.cmd.Name(), len(args)).
			WithHint("put quotes around a pattern with * and around an argument with spaces")
	case len(args) == 2:
		source = args[0]
		lake = args[1]
	default:
		if source, lake, err = c.bothOperands(); err != nil {
			return "", "", err
		}
	}
	switch {
	case len(args) != 1:
	case source == "":
		source = args[0]
	case lake == "":
		lake = args[0]
	default:
		// A guess could be harmful, as a Postgres URL is valid in both places.
		return "", "", usageError(c.cmd, "variables or the file give both SOURCE and LAKE, so one argument could mean either").
			WithHint("give both SOURCE and LAKE, or neither")
	}
	if source == "" || lake == "" {
		return "", "", usageError(c.cmd, "%s needs SOURCE and LAKE", c.cmd.Name()).WithHint(
			"run `%s postgres://USER@HOST/DATABASE ./lake`, set LAKEFERRY_SOURCE and LAKEFERRY_LAKE, or give source and lake in %s",
			c.cmd.CommandPath(), config.DefaultName)
	}
	// A script with CRLF line ends must not make a second lake.
	return source, strings.TrimRight(lake, "\r\n"), nil
}

// lakeArgument returns the argument that stands for LAKE, if the command line has enough of them.
func (c *call) lakeArgument() (string, bool) {
	switch {
	case c.command.operands == sourceAndLake && len(c.args) > 1:
		return c.args[1], true
	case c.command.operands == lakeAlone && len(c.args) > 0, c.command.operands == lakeAndOneMore && len(c.args) > 1:
		return c.args[0], true
	}
	return "", false
}

// withLake returns the arguments of a command that starts with LAKE. If that is left out, it comes from its variable or the file.
func (c *call) withLake() ([]string, error) {
	if _, given := c.lakeArgument(); given {
		return c.args, nil
	}
	lake, err := c.operand("lake")
	return append([]string{lake}, c.args...), err
}

// lakeAlone returns the one operand of a command.
func (c *call) lakeAlone() (string, error) {
	args, err := c.withLake()
	if err == nil && (len(args) > 1 || args[0] == "") {
		err = usageError(c.cmd, "%s takes LAKE and no other argument", c.cmd.Name()).
			WithHint("run `%s ./lake`, or set LAKEFERRY_LAKE", c.cmd.CommandPath())
	}
	return args[0], err
}

// namesOtherLake reports whether the file has a lake, and the arguments another.
func (c *call) namesOtherLake() bool {
	argument, given := c.lakeArgument()
	if !given || !c.pipeline.Has("lake") {
		return false
	}
	own, _ := c.fileOperand("lake") // A lake that cannot be read is not known to be the same.
	return config.Locate(argument, config.Absolute) != config.Locate(own.Text, config.Absolute)
}

// choosePipelines says which pipelines a command line means, and whether the result is a list of them.
func (c *call) choosePipelines() (chosen []*config.Pipeline, several bool, err error) {
	cmd := c.cmd
	file := c.file
	takesSource := c.command.operands == sourceAndLake
	_, hasLake := c.lakeArgument()
	names := file.Names()
	list := strings.Join(names, ", ")
	switch name := cmp.Or(c.settings.Loader.Name, c.settings.Pipeline); {
	case len(names) == 0:
		return []*config.Pipeline{file.Top}, false, nil
	case slices.Contains(names, name):
		return file.Pipelines[slices.Index(names, name):][:1], false, nil
	case name != "":
		failure := usageError(cmd, "%s has no pipeline of that --name", file.Path).WithHint("it has %s", list)
		if near := config.Nearest(name, names); near != "" {
			failure = failure.WithHint("did you mean %s?", near)
		}
		return nil, false, failure
	case len(c.args) == 1 && takesSource && slices.Contains(names, c.args[0]):
		return nil, false, usageError(cmd, "%s is a pipeline, not a SOURCE", c.args[0]).
			WithHint("run `%s --name %s`", cmd.CommandPath(), c.args[0])
	case len(c.args) > 0 && takesSource || !takesSource && (hasLake || variable("lake") != ""):
		return []*config.Pipeline{file.Top}, false, nil
	}
	for _, p := range file.Pipelines {
		i := slices.IndexFunc(chosen, func(other *config.Pipeline) bool { return sameLake(p, other) })
		if takesSource || i < 0 || c.command.reach == ownPipeline {
			chosen = append(chosen, p)
			continue
		}
		for _, s := range c.command.settings() {
			if s.Scope == config.Lake && !c.values.has(s.Name) && !p.Shares(chosen[i], s.Name) {
				return nil, false, usageError(cmd, "%s: the pipelines %s and %s share a lake, but differ in %s",
					file.Path, chosen[i].Name, p.Name, s.Name).
					WithHint("it holds for the whole lake: give both the same")
			}
		}
	}
	several = c.command.reach == eachPipeline
	if len(chosen) > 1 && !several {
		return nil, false, usageError(cmd, "%s has several pipelines, and %s works on one", file.Path, cmd.Name()).
			WithHint("pick one with --name: %s", list)
	}
	for _, name := range []string{"source", "lake"} {
		differs := func(p *config.Pipeline) bool { return !p.Shares(chosen[0], name) }
		if (takesSource || name == "lake") && variable(name) != "" && slices.ContainsFunc(chosen, differs) {
			return nil, false, usageError(cmd, "%s would replace the %s of every pipeline in %s", variableName(name), name, file.Path).
				WithHint("unset it, or pick one pipeline with --name")
		}
	}
	return chosen, several, nil
}

func sameLake(a, b *config.Pipeline) bool {
	return a.Shares(b, "lake") && a.Shares(b, "metadata-schema")
}
