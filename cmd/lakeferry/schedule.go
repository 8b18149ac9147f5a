package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/lakeferry/lakeferry/cmd/lakeferry/internal/config"
	"github.com/lakeferry/lakeferry/fleet"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader"
)

// timing is what a pipeline's schedules are made from.
type timing struct{ every, maintainEvery, stallTimeout time.Duration }

func addTimingFlags(cmd *cobra.Command) *timing {
	t, flags := &timing{}, cmd.Flags()
	flags.DurationVar(&t.every, "every", 5*time.Minute, "time between a pipeline's scheduled syncs")
	flags.DurationVar(&t.maintainEvery, "maintain-every", 24*time.Hour, "time between the scheduled maintenance runs of a lake; 0s is never")
	flags.DurationVar(&t.stallTimeout, "stall-timeout", 0, "longest silence of a worker (default 1m)")
	return t
}

func newScheduleCommand(c *console) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "schedule",
		Short: "Have Temporal's workers sync and maintain the pipelines at intervals",
		Long: `Makes a Temporal Schedule that syncs each pipeline of lakeferry.yaml, and one that
maintains each lake. Their starts are spread over the interval, and one is
skipped while the last is still running.

Run it again after a change to the file: it updates the schedules, and removes
those of the queue that are no longer among its 'pipelines'. A pipeline without
a schedule still holds WAL at its source, until 'lakeferry destroy'.`,
		Example: `  lakeferry schedule --temporal localhost:7233 --every 2m
  lakeferry schedule --remove --name shop`,
		Args: noArguments,
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	options := addTemporalFlags(cmd)
	addTimingFlags(cmd)
	only := flags.String("name", "", "`name` of the one pipeline whose schedules are meant")
	remove := flags.Bool("remove", false, "remove the schedules instead")
	oneOff(cmd, "name", "remove")
	c.addJSONFlag(cmd)

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		pipelines, err := c.fleetPipelines(cmd)
		if err != nil {
			return err
		}
		entries, known, err := wantedSchedules(cmd, pipelines, *only, *remove)
		if err != nil {
			return err
		}
		client, err := c.dial(cmd, *options)
		if err != nil {
			return err
		}
		defer client.Close()
		// One pipeline that comes from variables, or from a file of its own, says nothing about the others.
		wholeFleet := *remove || pipelines[0] != nil && pipelines[0].Name != ""
		obsolete := func(n fleet.Name) bool {
			return n.Pipeline == *only || *only == "" && (wholeFleet || slices.Contains(known, n))
		}
		changes, err := client.Schedule(cmd.Context(), entries, obsolete, known)
		return cmp.Or(err, c.printChanges(cmd.Context(), changes, err))
	}
	return cmd
}

// wantedSchedules returns the schedules to make, and the names that any of the file's pipelines may have one under.
func wantedSchedules(cmd *cobra.Command, pipelines []*config.Pipeline, only string, remove bool) (entries []fleet.Entry, known []fleet.Name, err error) {
	for i, p := range pipelines {
		own := &cobra.Command{Use: cmd.Use}
		t := addTimingFlags(own)
		cmd.Flags().Visit(func(flag *pflag.Flag) {
			if own.Flags().Lookup(flag.Name) != nil {
				_ = own.Flags().Set(flag.Name, flag.Value.String()) // it has been accepted once
			}
		})
		if _, err := (&console{}).settle(cmd.Context(), own, p); err != nil {
			return nil, nil, err
		}
		name := pipelineName(own)
		if len(pipelines) == 1 && (p == nil || p.Name == "") {
			name = cmp.Or(only, name)
		}
		sync, maintain := fleet.Name{Pipeline: name, Kind: fleet.KindSync}, fleet.Name{Pipeline: name, Kind: fleet.KindMaintain}
		if known = append(known, sync, maintain); remove || only != "" && name != only {
			continue
		}
		if err := checkSchedulable(own, name, *t); err != nil {
			return nil, nil, fmt.Errorf("pipeline %s: %w", name, err)
		}
		entries = append(entries, fleet.Entry{Name: sync, Every: t.every, StallTimeout: t.stallTimeout})
		if t.maintainEvery > 0 && firstOfLake(pipelines, i) {
			entries = append(entries, fleet.Entry{Name: maintain, Every: t.maintainEvery, StallTimeout: t.stallTimeout})
		}
	}
	if len(entries) == 0 && !remove {
		return nil, nil, usageError(cmd, "the configuration has no pipeline of that --name").WithHint("leave --name out for all")
	}
	return entries, known, nil
}

func checkSchedulable(cmd *cobra.Command, name string, t timing) error {
	switch {
	case strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789_") != "":
		return usageError(cmd, "that is no name of a pipeline").WithHint("use lower-case letters, digits and underscores")
	case t.every < time.Second || t.maintainEvery < time.Second && t.maintainEvery != 0:
		return usageError(cmd, "a schedule needs an interval of at least 1s").WithHint("give --every and --maintain-every durations such as 5m")
	}
	// Whoever schedules need not have the lake's secrets.
	location, err := operand(cmd, "lake")
	if err != nil {
		return nil //nolint:nilerr // the workers will check it
	}
	if location == "" {
		return usageError(cmd, "schedule has found no lake").WithHint("give source and lake in %s, or set LAKEFERRY_LAKE", config.DefaultName)
	}
	return lake.CheckShared(location, "")
}

func (c *console) printChanges(ctx context.Context, changes []fleet.Change, failure error) error {
	result := struct {
		Status    string         `json:"status"`
		Schedules []fleet.Change `json:"schedules"`
		Warnings  []string       `json:"warnings"`
		Error     *loader.Error  `json:"error,omitempty"`
	}{Status: "ok", Schedules: append([]fleet.Change{}, changes...), Warnings: []string{}}
	if failure != nil {
		result.Status, result.Error = "failed", asFailure(ctx, failure)
	}
	if slices.ContainsFunc(changes, func(c fleet.Change) bool { return c.Kind == fleet.KindSync && c.Action == "removed" }) {
		result.Warnings = append(result.Warnings, "a pipeline that is not synced fills its source's disk with WAL: sync it in another way, or run `lakeferry destroy`")
	}
	if c.json {
		return c.printJSON(result)
	}
	var rows [][]string
	for _, change := range changes {
		rows = append(rows, []string{change.Pipeline, change.Kind, span(change.EverySeconds), change.Action})
	}
	var out strings.Builder
	out.WriteString(listing([]string{"pipeline", "schedule", "every", "action"}, rows, terminalWidth(c.stdout)))
	if len(rows) == 0 && failure == nil {
		out.WriteString("there is no such schedule\n")
	}
	writeLabelled(&out, "warning:", result.Warnings)
	_, err := io.WriteString(c.stdout, out.String())
	return err
}

// span prints seconds as a duration, and 0 as a dash.
func span(seconds float64) string {
	if seconds == 0 {
		return "-"
	}
	return time.Duration(seconds * float64(time.Second)).Round(time.Second).String()
}
