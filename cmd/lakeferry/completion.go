package main

import (
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/lakeferry/lakeferry/cmd/lakeferry/internal/config"
)

// addCompletions tells the shell where a file or a folder can stand. It would offer them everywhere.
func addCompletions(cmd *cobra.Command) {
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		complete := cobra.NoFileCompletions
		switch placeholder, _ := pflag.UnquoteUsage(flag); {
		case flag.Name == "name":
			complete = completeName
		case flag.Name == "config":
			complete = cobra.FixedCompletions([]string{"yaml", "yml"}, cobra.ShellCompDirectiveFilterFileExt)
		case placeholder == "folder" || placeholder == "location":
			complete = cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs)
		case kindOf(flag) == config.Path || kindOf(flag) == config.Bool || placeholder == "source":
			return
		}
		_ = cmd.RegisterFlagCompletionFunc(flag.Name, complete) // a flag that has a completion keeps it
	})
	switch {
	case cmd.ValidArgsFunction != nil:
	case takes(cmd, "LAKE"):
		cmd.ValidArgsFunction = cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs)
	default:
		cmd.ValidArgsFunction = cobra.NoFileCompletions
	}
}

// completeName offers the pipelines of the file.
func completeName(cmd *cobra.Command, _ []string, _ string) (names []string, _ cobra.ShellCompDirective) {
	_ = applyEnvironment(cmd) // a completion has no way to complain
	if file, err := loadFile(cmd); err == nil && file != nil {
		for _, p := range file.Pipelines {
			names = append(names, p.Name)
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

func newCompletionCommand(c *console) *cobra.Command {
	return &cobra.Command{
		Use:   "completion SHELL",
		Short: "Print a completion script for bash, zsh, fish or powershell",
		Long: `The script completes commands, flags, their words, and the pipelines' names.
The one for bash needs the package bash-completion.`,
		Example: `  source <(lakeferry completion bash)
  lakeferry completion zsh > "${fpath[1]}/_lakeferry"
  lakeferry completion fish > ~/.config/fish/completions/lakeferry.fish`,
		ValidArgsFunction: cobra.FixedCompletions([]string{"bash", "zsh", "fish", "powershell"}, cobra.ShellCompDirectiveNoFileComp),
		RunE: func(cmd *cobra.Command, args []string) error {
			switch root := cmd.Root(); {
			case len(args) != 1:
			case args[0] == "bash":
				return root.GenBashCompletionV2(c.stdout, true)
			case args[0] == "zsh":
				return root.GenZshCompletion(c.stdout)
			case args[0] == "fish":
				return root.GenFishCompletion(c.stdout, true)
			case args[0] == "powershell":
				return root.GenPowerShellCompletionWithDesc(c.stdout)
			}
			return usageError(cmd, "completion needs one of bash, zsh, fish and powershell")
		},
	}
}
