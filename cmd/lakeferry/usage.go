package main

import (
	"cmp"
	"errors"
	"regexp"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/lakeferry/lakeferry/cmd/lakeferry/internal/config"
	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/term"
)

// plainWord matches the only kind of argument that a usage error repeats. Any other may hold a password.
var plainWord = regexp.MustCompile(`^[a-z][a-z_-]{0,29}$|^s3[a-z_-]{0,20}[_-][a-z]+$`)

func usageError(cmd *cobra.Command, format string, args ...any) *fault.Error {
	return fault.New(fault.Usage, fault.BadUsage, format, args...).WithHint("see `%s --help`", cmd.CommandPath())
}

// cannotWrite leaves the path out: if the flag's value was forgotten, it is SOURCE.
func cannotWrite(what, flag string, err error) error {
	return fault.New(fault.Usage, fault.BadUsage, "cannot write %s: %w", what, errors.Unwrap(err)).
		WithHint("give %s a file in a folder that exists", flag)
}

// commandError runs when a group is given none of its commands.
func commandError(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		var names []string
		for _, sub := range cmd.Commands() {
			if sub.IsAvailableCommand() {
				names = append(names, sub.Name())
			}
		}
		return usageError(cmd, "%s needs a command: %s", cmd.CommandPath(), strings.Join(names, ", "))
	}
	if !plainWord.MatchString(args[0]) {
		return usageError(cmd, "the first argument of %s is not a command", cmd.CommandPath())
	}
	err := usageError(cmd, "unknown command %q", args[0])
	if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
		return err.WithHint("did you mean `%s %s`?", cmd.CommandPath(), near[0])
	}
	return err
}

// flagError rewords pflag's errors, which quote what was typed.
func flagError(cmd *cobra.Command, err error) error {
	if invalid, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
		value, _ := invalid.GetFlag().Value.(flagValue) // Cobra's own flags are switches.
		return usageError(cmd, "--%s must be %s", invalid.GetFlag().Name, cmp.Or(value.setting.Wants, "true or false"))
	}
	if missing, ok := errors.AsType[*pflag.ValueRequiredError](err); ok {
		return usageError(cmd, "--%s needs a value", missing.GetFlag().Name)
	}
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok && plainWord.MatchString(unknown.GetSpecifiedName()) {
		if unknown.GetSpecifiedShortnames() != "" {
			return usageError(cmd, "unknown flag -%s", unknown.GetSpecifiedName())
		}
		var names []string
		cmd.Flags().VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
		failure := usageError(cmd, "unknown flag --%s", unknown.GetSpecifiedName())
		if near := config.Nearest(unknown.GetSpecifiedName(), names); near != "" {
			return failure.WithHint("did you mean --%s?", near)
		}
		return failure
	}
	return usageError(cmd, "an argument starts with a dash but is no flag").
		WithHint("see `%s --help`; put -- before an argument that starts with a dash", cmd.CommandPath())
}

func noArguments(cmd *cobra.Command, args []string) error {
	if len(args) > 0 {
		return usageError(cmd, "%s takes no arguments", cmd.CommandPath())
	}
	return nil
}

// askedFor finds --json or --log-format on a command line whose parsing may have stopped before it.
func askedFor(cmd *cobra.Command, args []string, name string) (value string) {
	if cmd.Flags().Lookup(name) != nil || cmd.HasSubCommands() {
		value = variable(name)
	}
	for i, arg := range args {
		switch given, ok := strings.CutPrefix(arg, "--"+name+"="); {
		case arg == "--":
			return value
		case ok:
			value = given
		case arg == "--"+name && name == "json":
			value = "true"
		case arg == "--"+name && i+1 < len(args):
			value = args[i+1]
		}
	}
	return value
}

// commandWording has the libraries' messages speak of flags and subcommands.
var commandWording = term.Wording{
	Setting: flagFor,
	Given: func(setting term.Setting, value string) string {
		switch setting {
		case term.S3NoSSL:
			return flagFor(setting) + "=false"
		case term.NoSlot:
			return flagFor(setting) + "=" + value
		}
		return flagFor(setting) + " " + value
	},
	Call: func(call term.Call, settings []string) string {
		words := append([]string{"lakeferry", cmp.Or(oddCommands[call], strings.ToLower(string(call)))}, settings...)
		return "`" + strings.Join(words, " ") + "`"
	},
}

var (
	oddCommands = map[term.Call]string{
		term.Destroy:           "destroy SOURCE",
		term.ListSlots:         "destroy SOURCE --list",
		term.InstallExtensions: "extensions install",
	}
	oddFlags = map[term.Setting]string{
		term.Only:              "tables",
		term.TargetSchemas:     "target-schema",
		term.IcebergCatalog:    "iceberg-catalog",
		term.IcebergWarehouse:  "iceberg-warehouse",
		term.IcebergToken:      "iceberg-token",
		term.IcebergCredential: "iceberg-credential",
		term.IcebergOAuthURL:   "iceberg-oauth-url",
		term.IcebergSigV4:      "iceberg-sigv4",
		term.S3URLStyle:        "s3-url-style",
		term.S3NoSSL:           "s3-ssl",
		term.ProfileDir:        "cpuprofile",
	}
	wordEnd = regexp.MustCompile(`([a-z0-9])\.?([A-Z])`)
)

func flagFor(setting term.Setting) string {
	return "--" + cmp.Or(oddFlags[setting], strings.ToLower(wordEnd.ReplaceAllString(string(setting), "$1-$2")))
}

func init() { term.Translate(commandWording) }
