package main

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lakeferry/lakeferry/cmd/lakeferry/internal/config"
	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/loader"
)

// blameFile makes an error that the loader has found in a setting name the line of the file that the setting came from.
// It changes the error in place, as the run's report holds it too.
func (c *console) blameFile(cmd *cobra.Command, settings loader.Config, err error) {
	failure, ok := errors.AsType[*loader.Error](err)
	if !ok || failure.ExitCode != int(fault.Usage) {
		return
	}
	flag, rest, _ := strings.Cut(failure.Message, " ")
	if values := c.origins[strings.TrimPrefix(flag, "--")]; strings.HasPrefix(flag, "--") && len(values) > 0 {
		value := values[max(0, slices.IndexFunc(values, func(v config.Value) bool { return strings.Contains(rest, strconv.Quote(v.Text)) }))]
		if value.Key == "match" {
			rest = strings.Replace(rest, `"+`, `"`, 1) // which the entry did not have
		}
		failure.Message = value.Place + ": " + value.Key + " " + rest
		return
	}
	for name, used := range map[string]string{"source": settings.Source, "lake": settings.Lake} {
		if value, _ := fileOperand(cmd, name); failure.Code == name+"_invalid" && value.Text == used && used != "" {
			failure.Message = value.Place + ": " + failure.Message
		}
	}
}
