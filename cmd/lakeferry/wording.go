package main

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/lakeferry/lakeferry/internal/term"
)

// commandWording has the libraries' messages speak of flags and subcommands.
var commandWording = term.Wording{
	Setting: flagFor,
	Given: func(setting term.Setting, value string) string {
		if setting == term.S3NoSSL {
			return flagFor(setting) + "=false"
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
		term.Only:          "tables",
		term.TargetSchemas: "target-schema",
		term.S3URLStyle:    "s3-url-style",
		term.S3NoSSL:       "s3-ssl",
		term.ProfileDir:    "cpuprofile",
	}
	wordEnd = regexp.MustCompile(`([a-z0-9])\.?([A-Z])`)
)

func flagFor(setting term.Setting) string {
	return "--" + cmp.Or(oddFlags[setting], strings.ToLower(wordEnd.ReplaceAllString(string(setting), "$1-$2")))
}

func init() { term.Translate(commandWording) }
