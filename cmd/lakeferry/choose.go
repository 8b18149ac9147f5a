package main

import (
	"cmp"
	"slices"
	"strings"

	"github.com/lakeferry/lakeferry/cmd/lakeferry/internal/config"
)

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
		if takesSource || i < 0 {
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
