package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lakeferry/lakeferry/cmd/lakeferry/internal/config"
	"github.com/lakeferry/lakeferry/fleet"
	"github.com/lakeferry/lakeferry/lake"
	"github.com/lakeferry/lakeferry/loader"
)

var scheduleCommand = &command{
	use:   "schedule",
	short: "Have Temporal's workers sync and maintain the pipelines at intervals",
	long: `Makes a Temporal Schedule that syncs each pipeline of lakeferry.yaml, and one that
maintains each lake. Their starts are spread over the interval, and one is
skipped while the last is still running.

Run it again after a change to the file: it updates the schedules, and removes
those of the queue that are no longer among its 'pipelines'. A pipeline without
a schedule still holds WAL at its source, until 'lakeferry destroy'.`,
	example: `  lakeferry schedule --temporal localhost:7233 --every 2m
  lakeferry schedule --remove --name shop`,
	reach: wholeFile,
	flags: temporalFlags + "every maintain-every stall-timeout name remove json config",
	run:   runSchedule,
}

func runSchedule(ctx context.Context, c *call) error {
	pipelines, err := c.fleetPipelines()
	if err != nil {
		return err
	}
	entries, known, err := wantedSchedules(c, pipelines)
	if err != nil {
		return err
	}
	client, err := c.dial(ctx, c.out.logger())
	if err != nil {
		return err
	}
	defer client.Close()
	// One pipeline that comes from variables, or from a file of its own, says nothing about the others.
	wholeFleet := c.settings.Remove || len(c.file.Pipelines) > 0
	only := c.settings.Pipeline
	obsolete := func(n fleet.Name) bool {
		return n.Pipeline == only || only == "" && (wholeFleet || slices.Contains(known, n))
	}
	changes, err := client.Schedule(ctx, entries, obsolete, known)
	return cmp.Or(err, c.out.printChanges(ctx, changes, err))
}

// wantedSchedules returns the schedules to make, and the names that any of the file's pipelines may have one under.
func wantedSchedules(c *call, pipelines []*config.Pipeline) (entries []fleet.Entry, known []fleet.Name, err error) {
	only := c.settings.Pipeline
	for i, p := range pipelines {
		own := c.fork()
		if err := own.readPipeline(p); err != nil {
			return nil, nil, err
		}
		name := cmp.Or(p.Name, only)
		if name == "" {
			inFile, err := own.fileOperand("name")
			if err != nil {
				return nil, nil, err
			}
			name = cmp.Or(inFile.Text, "default")
		}
		sync := fleet.Name{Pipeline: name, Kind: fleet.KindSync}
		maintain := fleet.Name{Pipeline: name, Kind: fleet.KindMaintain}
		known = append(known, sync, maintain)
		if c.settings.Remove || only != "" && name != only {
			continue
		}
		if err := checkSchedulable(own, name); err != nil {
			return nil, nil, fmt.Errorf("pipeline %s: %w", name, err)
		}
		s := &own.settings
		entries = append(entries, fleet.Entry{Name: sync, Every: s.Every, StallTimeout: s.Loader.StallTimeout})
		if s.MaintainEvery > 0 && firstOfLake(pipelines, i) {
			entries = append(entries, fleet.Entry{Name: maintain, Every: s.MaintainEvery, StallTimeout: s.Loader.StallTimeout})
		}
	}
	if len(entries) == 0 && !c.settings.Remove {
		return nil, nil, usageError(c.cmd, "the configuration has no pipeline of that --name").WithHint("leave --name out for all")
	}
	return entries, known, nil
}

func checkSchedulable(c *call, name string) error {
	switch s := &c.settings; {
	case strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789_") != "":
		return usageError(c.cmd, "that is no name of a pipeline").WithHint("use lower-case letters, digits and underscores")
	case s.Every < time.Second || s.MaintainEvery < time.Second && s.MaintainEvery != 0:
		return usageError(c.cmd, "a schedule needs an interval of at least 1s").
			WithHint("give --every and --maintain-every durations such as 5m")
	}
	// Whoever schedules need not have the lake's secrets.
	location, err := c.operand("lake")
	if err != nil {
		return nil //nolint:nilerr // The workers will check it.
	}
	if location == "" {
		return usageError(c.cmd, "schedule has found no lake").
			WithHint("give source and lake in %s, or set LAKEFERRY_LAKE", config.DefaultName)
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
		result.Status = "failed"
		result.Error = asFailure(ctx, failure)
	}
	if slices.ContainsFunc(changes, func(c fleet.Change) bool { return c.Kind == fleet.KindSync && c.Action == "removed" }) {
		result.Warnings = append(result.Warnings,
			"a pipeline that is not synced fills its source's disk with WAL: sync it in another way, or run `lakeferry destroy`")
	}
	var rows [][]string
	for _, change := range changes {
		rows = append(rows, []string{change.Pipeline, change.Kind, span(change.EverySeconds), change.Action})
	}
	var out strings.Builder
	out.WriteString(listing([]string{"pipeline", "schedule", "every", "action"}, rows, c.width()))
	if len(rows) == 0 && failure == nil {
		out.WriteString("there is no such schedule\n")
	}
	writeLabelled(&out, "warning:", result.Warnings...)
	return c.print(result, out.String())
}

// span prints seconds as a duration, and 0 as a dash.
func span(seconds float64) string {
	if seconds == 0 {
		return "-"
	}
	return time.Duration(seconds * float64(time.Second)).Round(time.Second).String()
}
