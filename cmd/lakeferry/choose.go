package main

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lakeferry/lakeferry/cmd/lakeferry/internal/config"
)

// everyPipeline holds the commands that work on all pipelines of a file unless --name picks one.
var everyPipeline = []string{"sync", "check", "status", "verify", "maintain"}

// choosePipelines says which pipelines a command line means, and whether the result is a list of them.
func choosePipelines(cmd *cobra.Command, args []string, file *config.File) (chosen []*config.Pipeline, several bool, err error) {
	var names []string
	for _, p := range file.Pipelines {
		names = append(names, p.Name)
	}
	list := strings.Join(names, ", ")
	switch name := flagText(cmd, "name"); {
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
	case len(args) == 1 && takes(cmd, "SOURCE") && slices.Contains(names, args[0]):
		return nil, false, usageError(cmd, "%s is a pipeline, not a SOURCE", args[0]).WithHint("run `%s --name %s`", cmd.CommandPath(), args[0])
	case len(args) > 0 && takes(cmd, "SOURCE") || !takes(cmd, "SOURCE") && !lacksLake(cmd, args):
		return []*config.Pipeline{file.Top}, false, nil
	}
	for _, p := range file.Pipelines {
		i := slices.IndexFunc(chosen, func(other *config.Pipeline) bool { return sameLake(p, other) })
		if takes(cmd, "SOURCE") || i < 0 {
			chosen = append(chosen, p)
			continue
		}
		for _, name := range lakeFlags {
			if flag := cmd.Flags().Lookup(name); flag != nil && !flag.Changed && !p.Shares(chosen[i], name) {
				return nil, false, usageError(cmd, "%s: the pipelines %s and %s share a lake, but differ in %s", file.Path, chosen[i].Name, p.Name, name).
					WithHint("it holds for the whole lake: give both the same")
			}
		}
	}
	several = slices.Contains(everyPipeline, cmd.Name())
	if len(chosen) > 1 && !several {
		return nil, false, usageError(cmd, "%s has several pipelines, and %s works on one", file.Path, cmd.Name()).
			WithHint("pick one with --name: %s", list)
	}
	for _, name := range []string{"source", "lake"} {
		differs := func(p *config.Pipeline) bool { return !p.Shares(chosen[0], name) }
		if takes(cmd, strings.ToUpper(name)) && variable(name) != "" && slices.ContainsFunc(chosen, differs) {
			return nil, false, usageError(cmd, "%s would replace the %s of every pipeline in %s", variableName(name), name, file.Path).
				WithHint("unset it, or pick one pipeline with --name")
		}
	}
	return chosen, several, nil
}

func sameLake(a, b *config.Pipeline) bool {
	return a.Shares(b, "lake") && a.Shares(b, "metadata-schema")
}

// lacksLake reports whether the arguments of a command that starts with LAKE, and its variable, leave the lake open.
func lacksLake(cmd *cobra.Command, args []string) bool {
	return len(args) <= requiredAfterLake(cmd) && variable("lake") == ""
}

func requiredAfterLake(cmd *cobra.Command) int {
	_, rest, _ := strings.Cut(cmd.Use, "LAKE ")
	rest, _, _ = strings.Cut(rest, "[")
	return len(strings.Fields(rest))
}

// namesOtherLake reports whether the file has a lake, and the arguments another.
func namesOtherLake(cmd *cobra.Command, args []string, p *config.Pipeline) bool {
	at := slices.IndexFunc(strings.Fields(cmd.Use)[1:], func(word string) bool { return strings.Contains(word, "LAKE") })
	if !p.Has("lake") || len(args) <= max(at, requiredAfterLake(cmd)) {
		return false
	}
	own, _ := fileOperand(cmd, "lake") // a lake that cannot be read is not known to be the same
	return config.Locate(args[at], config.Absolute) != config.Locate(own.Text, config.Absolute)
}
