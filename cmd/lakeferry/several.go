package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/lakeferry/lakeferry/cmd/lakeferry/internal/config"
	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/loader"
)

// job is the command line carried out for one of several pipelines, by a command and a console of its own.
type job struct {
	pipeline *config.Pipeline
	console  *console
	cmd      *cobra.Command
	args     []string
	// unfit is why the pipeline's settings cannot be used.
	unfit   error
	output  bytes.Buffer
	failure *loader.Error
}

// runSeveral runs the pipelines that follow side by side, and the others one after another, so that they stay within
// one memory budget. A failure stops only its own pipeline.
func (c *console) runSeveral(cmd *cobra.Command, pipelines []*config.Pipeline) (err error) {
	if path := flagText(cmd, "cpuprofile"); path != "" {
		stop, profileErr := startProfile(path)
		if profileErr != nil {
			return profileErr
		}
		defer func() { err = errors.Join(err, stop()) }()
	}
	ctx, began := cmd.Context(), time.Now()
	jobs := make([]*job, len(pipelines))
	for i, p := range pipelines {
		jobs[i] = &job{pipeline: p}
		jobs[i].prepare(ctx, c)
	}
	follows := func(j *job) bool { return flagText(j.cmd, "follow") == "true" }
	c.crowded = len(jobs) > 1 && slices.ContainsFunc(jobs, follows)
	inTurn := slices.DeleteFunc(slices.Clone(jobs), follows)
	var followers sync.WaitGroup
	for _, j := range jobs {
		if follows(j) {
			followers.Go(func() { j.follow(ctx, c) })
		}
	}
	for _, j := range inTurn {
		j.run(ctx, c)
	}
	followers.Wait()
	return c.reportSeveral(cmd, jobs, time.Since(began))
}

func (j *job) prepare(ctx context.Context, parent *console) {
	j.console = &console{stderr: parent.stderr, pipeline: j.pipeline.Name, monitor: parent.monitor}
	// The command line and the variables have been read once without an error.
	j.cmd, j.args, _ = newCommands(j.console).Find(parent.args)
	_, _ = j.cmd.ParseFlags(j.args), applyEnvironment(j.cmd)
	_ = j.cmd.Flags().Set("cpuprofile", "")
	// The file's settings for the process have been applied to the first command only.
	for name, values := range parent.origins {
		for _, value := range values {
			_ = j.cmd.Flags().Set(name, value.Text)
		}
	}
	j.cmd.SetContext(ctx)
	j.console.json, j.console.logFormat = parent.json, parent.logFormat
	j.args, j.unfit = j.console.configure(j.cmd, j.cmd.Flags().Args(), j.pipeline)
}

func (j *job) run(ctx context.Context, parent *console) {
	if ctx.Err() != nil {
		j.failure = asFailure(ctx, ctx.Err())
		return
	}
	c := j.console
	j.output.Reset()
	j.failure, c.stdout, c.crowded = nil, &j.output, parent.crowded
	heading := "pipeline " + j.pipeline.Name + "\n"
	if !c.json && !c.crowded {
		c.stdout = parent.stdout
		fmt.Fprint(c.stdout, heading)
	}
	err := c.monitored(j.cmd, func() error {
		if j.unfit != nil {
			return j.unfit
		}
		return j.cmd.RunE(j.cmd, j.args)
	})
	if err != nil {
		j.failure = asFailure(ctx, err)
		c.printFailure(j.failure)
	}
	if !c.json && j.output.Len() > 0 {
		_, _ = io.WriteString(parent.stdout, heading+j.output.String()) // one write, which others cannot split
	}
}

// follow starts a pipeline again after a failure that may pass. A supervisor cannot, as the others keep the process alive.
func (j *job) follow(ctx context.Context, parent *console) {
	for pause := time.Second; ; pause = min(2*pause, time.Minute) {
		j.run(ctx, parent)
		limited := flagText(j.cmd, "retry-for") != "0s" || flagText(j.cmd, "max-duration") != "0s"
		if j.failure == nil || !parent.crowded || limited || !slices.Contains([]fault.Exit{fault.Retry, fault.Busy}, fault.Exit(j.failure.ExitCode)) {
			return
		}
		j.console.logger().Info("starting again", "in", pause)
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
			j.prepare(ctx, parent)
		}
	}
}

// severity orders the exit codes, so that a failure that needs a person is not hidden by one that may pass.
var severity = []fault.Exit{fault.Busy, fault.Retry, fault.Interrupted, fault.Differs, fault.Usage, fault.Act}

func (c *console) reportSeveral(cmd *cobra.Command, jobs []*job, took time.Duration) error {
	result := struct {
		Status    string           `json:"status"`
		Seconds   float64          `json:"seconds"`
		Pipelines []map[string]any `json:"pipelines"`
		Error     *loader.Error    `json:"error,omitempty"`
	}{Status: "ok", Seconds: took.Seconds()}
	var failed []*job
	var names []string
	for _, j := range jobs {
		if j.failure != nil {
			failed, names = append(failed, j), append(names, j.pipeline.Name)
		}
		if c.json {
			result.Pipelines = append(result.Pipelines, j.object())
		}
	}
	var err error
	if len(failed) > 0 {
		rank := func(j *job) int { return slices.Index(severity, fault.Exit(j.failure.ExitCode)) }
		worst := slices.MaxFunc(failed, func(a, b *job) int { return rank(a) - rank(b) })
		result.Status, result.Error = "failed", &loader.Error{
			Code: worst.failure.Code, ExitCode: worst.failure.ExitCode,
			Message: fmt.Sprintf("%d of %d pipelines failed: %s", len(failed), len(jobs), strings.Join(names, ", ")),
			Hint:    fmt.Sprintf("each has its own error and hint; `%s --name %s` runs one alone", cmd.CommandPath(), worst.pipeline.Name),
		}
		err = result.Error
	}
	if c.json {
		return cmp.Or(err, c.printJSON(result))
	}
	return err
}

// object is what the command has printed under --json, with the pipeline's name.
func (j *job) object() map[string]any {
	object := map[string]any{}
	decoder := json.NewDecoder(&j.output)
	decoder.UseNumber()
	if decoder.Decode(&object) != nil {
		object = map[string]any{"status": "failed", "error": j.failure} // it was not started
	}
	object["name"] = j.pipeline.Name
	return object
}
