package main

import (
	"slices"
	"strings"
	"sync"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/lakeferry/lakeferry/cmd/lakeferry/internal/config"
)

var (
	// oneOffFlags never come from the file, whichever command has them.
	oneOffFlags = []string{"config", "cpuprofile", "dry-run", "force", "format", "help", "raw", "repair", "write", "yes"}
	// oneOffCommands take the keys of other commands, but their own flags are no keys.
	oneOffCommands = []string{"destroy", "resync"}
	// globalFlags belong to the process, not to a pipeline, as do those for Temporal.
	globalFlags = []string{"json", "log-format", "metrics-addr", "metrics-file", "copy-slots", "run-slots"}
	// lakeFlags describe one lake, and could do harm to another.
	lakeFlags = []string{"data", "metadata-schema", "keep", "grace", "orphans"}
	// planFlags are the lists that a lake remembers. Only planCommands read them from the file: for the others,
	// --tables picks among the mirrored tables.
	planFlags    = []string{"tables", "refresh", "append", "target-schema"}
	planCommands = []string{"sync", "check"}
)

func isGlobal(name string) bool {
	return slices.Contains(globalFlags, name) || strings.HasPrefix(name, "temporal")
}

const oneOffMark = "one-off"

// oneOff keeps flags out of the configuration file.
func oneOff(cmd *cobra.Command, names ...string) {
	for _, name := range names {
		_ = cmd.Flags().SetAnnotation(name, oneOffMark, []string{"true"}) // a flag that is missing is no key either
	}
}

// takes reports whether a command has SOURCE or LAKE among its arguments.
func takes(cmd *cobra.Command, argument string) bool { return strings.Contains(cmd.Use, argument) }

// readsFile is true of the commands that work on a lake, but for the one that writes the file.
func readsFile(cmd *cobra.Command) bool {
	return takes(cmd, "LAKE") && cmd.Name() != "init" || slices.Contains(fleetCommands, cmd.Name())
}

// fromFile reports whether a command's flag takes the value of the key of its name, if there is one.
func fromFile(cmd *cobra.Command, flag *pflag.Flag) bool {
	return readsFile(cmd) && !flag.Hidden && flag.Annotations[oneOffMark] == nil && !slices.Contains(oneOffFlags, flag.Name) &&
		(!slices.Contains(planFlags, flag.Name) || slices.Contains(planCommands, cmd.Name()))
}

// walk visits a command and all below it.
func walk(cmd *cobra.Command, visit func(*cobra.Command)) {
	visit(cmd)
	for _, sub := range cmd.Commands() {
		walk(sub, visit)
	}
}

// fileKeys derives the keys of the file from the flags, those of sync first. refused has a hint for each other flag.
func fileKeys() (keys []config.Key, refused map[string]string) {
	keys = []config.Key{
		{Name: "source", Kind: config.Connection, Help: "SOURCE: a libpq URL or conninfo string"},
		{Name: "lake", Kind: config.Location, Help: "LAKE: a folder or a catalog"},
	}
	refused = map[string]string{}
	// Values are tried on commands that never run.
	var trying sync.Mutex
	root := newCommands(&console{})
	first, _, _ := root.Find([]string{"sync"})
	add := func(cmd *cobra.Command) {
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			if !fromFile(cmd, flag) || slices.Contains(oneOffCommands, cmd.Name()) {
				refused[flag.Name] = "give --" + flag.Name + " on the command line of the one run that needs it"
				return
			}
			if slices.ContainsFunc(keys, func(key config.Key) bool { return key.Name == flag.Name }) {
				return
			}
			key := config.Key{Name: flag.Name, Kind: kindOf(flag), Global: isGlobal(flag.Name), Wants: wants(flag)}
			key.Help = describeFlag(flag)
			if key.Kind == config.Choice {
				key.Words = strings.Split(flag.Value.Type(), "|")
			}
			key.Accepts = func(text string) bool {
				trying.Lock()
				defer trying.Unlock()
				return flag.Value.Set(text) == nil
			}
			keys = append(keys, key)
		})
	}
	add(first)
	walk(root, add)
	return keys, refused
}

// describeFlag is a flag's usage, with its default.
func describeFlag(flag *pflag.Flag) string {
	_, usage := pflag.UnquoteUsage(flag)
	if !slices.Contains([]string{"", "0", "false", "[]"}, flag.DefValue) {
		usage += " (default " + flag.DefValue + ")"
	}
	return usage
}

func newConfigCommand(c *console) *cobra.Command {
	return newGroup("config", "Describe "+config.DefaultName, &cobra.Command{
		Use:   "schema",
		Short: "Print the JSON Schema of " + config.DefaultName,
		Long: `With the schema, an editor completes and checks the keys. Editors that use the
YAML language server find it through a comment at the top of the file:

  # yaml-language-server: $schema=lakeferry.schema.json`,
		Example: "  lakeferry config schema > lakeferry.schema.json",
		Args:    noArguments,
		RunE: func(*cobra.Command, []string) error {
			keys, _ := fileKeys()
			schema, err := config.Schema(keys)
			if err == nil {
				_, err = c.stdout.Write(schema)
			}
			return err
		},
	})
}
