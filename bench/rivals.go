package bench

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lakeferry/lakeferry/bench/internal/baseline"
	"github.com/lakeferry/lakeferry/bench/internal/child"
	"github.com/lakeferry/lakeferry/bench/internal/workload"
)

// rival is a baseline for some workloads of one group.
type rival struct {
	name, group, label string
	suits              func(workload.Workload) bool
	// kind is empty for dlt, which is a program of its own, and for those that are the lakeferry command.
	kind baseline.Kind
	// floor is set if it only reads. One run then stands for all workloads of a scene.
	floor bool
}

const (
	freshName      = "fresh"
	firstCopyName  = "first-copy"
	temporalName   = "temporal"
	oneDecoderName = "one-decoder"
	dltName        = "dlt"
	apiName        = "api"
)

var rivals = []rival{
	{name: "floor", group: workload.Copy, label: "rows read and discarded", suits: readsAll, kind: baseline.CopyFloor, floor: true},
	{name: "floor", group: workload.CatchUp, label: "peek function, discarded", suits: isYoung, kind: baseline.PeekFloor, floor: true},
	{name: "walsender", group: workload.CatchUp, label: "walsender, discarded", suits: isFundamental, kind: baseline.Walsender, floor: true},
	{name: "duckdb", group: workload.Copy, label: "DuckDB's postgres extension", suits: isUnshaped, kind: baseline.DuckDB},
	{name: "duckdb", group: workload.Commands, label: "DuckDB's COPY", suits: hasStock, kind: baseline.Stock},
	{name: "appender", group: workload.Copy, label: "pgx into DuckDB's appender", suits: hasBuiltInTypes, kind: baseline.Appender},
	{name: "statements", group: workload.CatchUp, label: "a statement per change", suits: hasSample, kind: baseline.Statements},
	{name: dltName, group: workload.Copy, label: "dlt", suits: hasBuiltInTypes},
	{name: freshName, group: workload.CatchUp, label: "lakeferry on a new copy", suits: isAged},
	{name: firstCopyName, group: workload.Differences, label: "lakeferry into an empty lake", suits: workload.Workload.Plain},
	{name: oneDecoderName, group: workload.CatchUp, label: "lakeferry with one decoder", suits: isFundamental},
	{name: temporalName, group: workload.Copy, label: "lakeferry through Temporal", suits: isShared},
	{name: apiName, group: workload.Copy, label: "loader.Sync", suits: workload.Workload.Plain, kind: baseline.API},
	{name: apiName, group: workload.CatchUp, label: "loader.Sync", suits: workload.Workload.Plain, kind: baseline.API},
	{name: apiName, group: workload.Idle, label: "loader.Sync", suits: workload.Workload.Plain, kind: baseline.API},
}

func readsAll(w workload.Workload) bool   { return w.Shape.Source == "" }
func isUnshaped(w workload.Workload) bool { return w.Shape.Settings == "" }
func isShared(w workload.Workload) bool   { return w.Shared }
func isAged(w workload.Workload) bool     { return w.Churn.Aged() }
func isYoung(w workload.Workload) bool    { return !w.Churn.Aged() }
func hasStock(w workload.Workload) bool   { return w.Command.Stock != "" }
func hasSample(w workload.Workload) bool  { return w.Plain() && w.Churn.SampleChanges() > 0 }

func hasBuiltInTypes(w workload.Workload) bool { return w.Plain() && w.Extension == "" }

// isFundamental leaves out the variations of other workloads, whose logs are much the same.
func isFundamental(w workload.Workload) bool { return w.Plain() && w.Against == "" }

func (r rival) sampled() bool { return r.kind == baseline.Statements }

func (t *trial) takesPart(r rival) bool {
	return r.group == t.workload.Group && r.suits(t.workload) && (r.name != temporalName || t.Temporal != "")
}

func (t *trial) needsSample() bool {
	return slices.ContainsFunc(t.rivals, func(r rival) bool { return r.sampled() && t.takesPart(r) })
}

func (t *trial) enterRivals(ctx context.Context) {
	for _, r := range t.rivals {
		if !t.takesPart(r) {
			continue
		}
		known := slices.IndexFunc(t.scene.contenders, func(c *contender) bool { return c.name == r.name })
		if r.floor && known >= 0 {
			t.contenders = append(t.contenders, t.scene.contenders[known])
		} else {
			t.enter(t.newRival(ctx, r))
		}
	}
}

func (t *trial) newRival(ctx context.Context, r rival) *contender {
	c := &contender{name: r.name, trial: t, mirror: t.main}
	c.run = func(ctx context.Context, _ int) (sample, error) { return t.runBaseline(ctx, r) }
	switch r.name {
	case freshName:
		c.own = true
		c.mirror = t.scene.mirrorFor(t, freshRole)
		c.run = func(ctx context.Context, _ int) (sample, error) { return t.runLakeferry(ctx, c.mirror, nil) }
	case firstCopyName:
		c.own = true
		c.mirror = t.scene.mirrorFor(t, emptyRole)
		c.run = func(ctx context.Context, _ int) (sample, error) { return t.runFirstCopy(ctx, c.mirror) }
	case oneDecoderName:
		c.own = true
		c.run = func(ctx context.Context, _ int) (sample, error) {
			return t.runLakeferry(ctx, c.mirror, []string{"--decoders", "1"})
		}
	case temporalName:
		c.run = t.runThroughTemporal
	case apiName:
		c.own = true
		c.run = t.runAPI
	case dltName:
		if exit, err := t.runner.Run(ctx, baseline.FindDLT()...); err != nil || exit.Code != 0 {
			c.out = &Result{Name: r.name, Status: statusNotInstalled, Note: "python3 cannot import dlt"}
		}
	}
	return c
}

func (t *trial) runBaseline(ctx context.Context, r rival) (sample, error) {
	end := t.end
	rows := t.result.Rows
	if r.sampled() {
		end = t.sampleEnd
		rows = t.workload.Churn.SampleChanges()
	}
	exit, outcome, err := t.runJob(ctx, r.kind, end)
	if err != nil {
		return sample{}, err
	}
	s := sample{Exit: exit, rows: rows, workSeconds: outcome.Seconds, note: outcome.Note}
	if err := checkRows(outcome.Rows, rows); err != nil || r.floor {
		return s, err
	}
	if r.kind == baseline.Stock {
		return s, t.checkOutput(ctx)
	}
	return t.checkLake(ctx, t.main, s, end)
}

// runAPI times only the call, as a program that is running already would see it.
func (t *trial) runAPI(ctx context.Context, _ int) (sample, error) {
	exit, outcome, err := t.runJob(ctx, baseline.API, t.end)
	if err != nil {
		return sample{}, err
	}
	exit.Seconds = outcome.Seconds
	return t.checkSync(ctx, t.main, exit, outcome.Report)
}

func (t *trial) runJob(ctx context.Context, kind baseline.Kind, until moment) (exit child.Exit, outcome baseline.Outcome, err error) {
	place := t.main.lake.Place()
	job := baseline.Job{
		Kind: kind, Schema: t.space.Name, Lake: place.Folder, ExtensionDir: t.ExtensionDir,
		Pipeline: t.main.name, Workers: t.Workers, Decoders: t.Decoders, Memory: t.Memory,
		Publication: t.space.Bookmark(), Slot: t.main.bookmark, Until: until.position,
		Statement: t.forLake(t.workload.Command.Stock),
	}
	argv := baseline.DLT(job)
	if kind != "" {
		encoded, _ := json.Marshal(job) // It has only texts and numbers, like the place.
		argv = []string{t.Program, child.Command, child.BaselineWord, string(encoded)}
	}
	encoded, _ := json.Marshal(place)
	exit, err = t.runner.With(baseline.PlaceVariable+"="+string(encoded)).Run(ctx, argv...)
	if err == nil && (exit.Code != 0 || json.Unmarshal(lastLine(exit.Stdout), &outcome) != nil) {
		err = void{t.crashed(exit)}
	}
	return exit, outcome, err
}

// lastLine skips what a baseline's libraries have printed, such as DuckDB's progress bar under dlt.
func lastLine(output []byte) []byte {
	output = bytes.TrimSpace(output)
	return output[bytes.LastIndexAny(output, "\r\n")+1:]
}

// runThroughTemporal times lakeferry with one worker, which is running and idle when the clock starts. The worker's CPU
// time and RSS are added to the committer's.
func (t *trial) runThroughTemporal(ctx context.Context, round int) (s sample, err error) {
	queue := []string{"--temporal", t.Temporal, "--temporal-queue", fmt.Sprint(t.space.Name, "_", t.workload.Name, "_", round)}
	runner := t.runnerFor(t.main)
	var worker child.Exit
	finished := make(chan struct{})
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		argv := slices.Concat([]string{t.Program, "worker", "--copy-slots", strconv.Itoa(t.Workers)}, queue)
		worker, _, err = runner.RunUntil(ctx, finished, 100*time.Millisecond, argv...)
		if err == nil && worker.Code != 0 {
			return void{t.crashed(worker)}
		}
		return err
	})
	group.Go(func() (err error) {
		defer close(finished)
		if err := t.awaitWorker(ctx, queue); err != nil {
			return err
		}
		s, err = t.runLakeferry(ctx, t.main, queue)
		return err
	})
	if err := group.Wait(); err != nil {
		return sample{}, err
	}
	s.CPUSeconds += worker.CPUSeconds
	s.PeakRSS += worker.PeakRSS
	return s, nil
}

func (t *trial) awaitWorker(ctx context.Context, queue []string) error {
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(100 * time.Millisecond) {
		exit, err := t.runner.Run(ctx, append([]string{t.Program, "status", "--json"}, queue...)...)
		if err != nil {
			return err
		}
		var status struct{ Workers []string }
		if exit.Code != 0 || json.Unmarshal(exit.Stdout, &status) != nil {
			return void{t.crashed(exit)}
		}
		if len(status.Workers) > 0 {
			return nil
		}
	}
	return void{errors.New("the worker has not reached Temporal")}
}
