package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/lakeferry/lakeferry/cmd/lakeferry/internal/config"
)

// addCompletions tells the shell where a file or a folder can stand. It would offer them everywhere.
func addCompletions(cmd *cobra.Command, c *command, given values) {
	folders := cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs)
	for _, s := range c.settings() {
		complete := cobra.FixedCompletions(s.Words, cobra.ShellCompDirectiveNoFileComp)
		switch {
		case s.Name == "name":
			complete = func(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
				return pipelineNames(&call{command: c, cmd: cmd, values: given}), cobra.ShellCompDirectiveNoFileComp
			}
		case s.Name == "config":
			complete = cobra.FixedCompletions([]string{"yaml", "yml"}, cobra.ShellCompDirectiveFilterFileExt)
		case s.Kind == config.Folder || s.Kind == config.Location:
			complete = folders
		case s.Kind == config.Path || s.Kind == config.Bool:
			continue
		}
		_ = cmd.RegisterFlagCompletionFunc(s.Name, complete) // This fails only for a flag that is missing.
	}
	switch {
	case c.takesLake():
		cmd.ValidArgsFunction = folders
	case c.name() == "completion":
		cmd.ValidArgsFunction = cobra.FixedCompletions([]string{"bash", "zsh", "fish", "powershell"}, cobra.ShellCompDirectiveNoFileComp)
	default:
		cmd.ValidArgsFunction = cobra.NoFileCompletions
	}
}

// pipelineNames drops its errors, because a completion has no way to complain.
func pipelineNames(c *call) []string {
	if c.readVariables() != nil {
		return nil
	}
	file, err := loadFile(c.settings.File)
	if err != nil {
		return nil
	}
	return file.Names()
}

var completionCommand = &command{
	use:   "completion SHELL",
	short: "Print a completion script for bash, zsh, fish or powershell",
	long: `The script completes commands, flags, their words, and the pipelines' names.
The one for bash needs the package bash-completion.`,
	example: `  source <(lakeferry completion bash)
  lakeferry completion zsh > "${fpath[1]}/_lakeferry"
  lakeferry completion fish > ~/.config/fish/completions/lakeferry.fish`,
	operands: otherOperands,
	run:      printCompletion,
}

func printCompletion(_ context.Context, c *call) error {
	switch root := c.cmd.Root(); {
	case len(c.args) != 1:
	case c.args[0] == "bash":
		return root.GenBashCompletionV2(c.out.stdout, true)
	case c.args[0] == "zsh":
		return root.GenZshCompletion(c.out.stdout)
	case c.args[0] == "fish":
		return root.GenFishCompletion(c.out.stdout, true)
	case c.args[0] == "powershell":
		return root.GenPowerShellCompletionWithDesc(c.out.stdout)
	}
	return usageError(c.cmd, "completion needs one of bash, zsh, fish and powershell")
}
