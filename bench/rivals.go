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

// rival is a baseline for one group of workloads.
type rival struct {
	name, group string
	// kind is empty for dlt, which is a program of its own, and for fresh and temporal, which are lakeferry.
	kind  baseline.Kind
	label string
	floor bool
}

const (
	freshName    = "fresh"
	temporalName = "temporal"
)

var rivals = []rival{
	{name: "floor", group: workload.Copy, kind: baseline.CopyFloor, label: "COPY, discarded", floor: true},
	{name: "floor", group: workload.CatchUp, kind: baseline.PeekFloor, label: "peek function, discarded", floor: true},
	{name: "walsender", group: workload.CatchUp, kind: baseline.Walsender, label: "walsender, discarded", floor: true},
	{name: "duckdb", group: workload.Copy, kind: baseline.DuckDB, label: "DuckDB's postgres extension"},
	{name: "appender", group: workload.Copy, kind: baseline.Appender, label: "pgx into DuckDB's appender"},
	{name: "statements", group: workload.CatchUp, kind: baseline.Statements, label: "a statement per change"},
	{name: "dlt", group: workload.Copy, label: "dlt"},
	{name: freshName, group: workload.CatchUp, label: "lakeferry on a new copy"},
	{name: temporalName, group: workload.Copy, label: "lakeferry through Temporal"},
}

func (r rival) sampled() bool { return r.kind == baseline.Statements }

func (t *trial) takesPart(r rival) bool {
	switch w := t.workload; {
	case r.group != w.Group, w.Settings != "", w.Churn.Aged() != (r.name == freshName):
		return false
	case r.name == temporalName:
		return w.Shared && t.Temporal != ""
	case w.Shared:
		return r.floor || r.kind == baseline.DuckDB
	default:
		return !r.sampled() || w.Churn.SampleChanges() > 0
	}
}

func (t *trial) needsSample() bool {
	return slices.ContainsFunc(t.rivals, func(r rival) bool { return r.sampled() && t.takesPart(r) })
}

func (t *trial) baselineContenders(ctx context.Context) (contenders []*contender) {
	for _, r := range t.rivals {
		c := &contender{name: r.name, mirror: t.main, run: func(ctx context.Context, _ int) (sample, error) { return t.runBaseline(ctx, r) }}
		switch {
		case !t.takesPart(r):
			continue
		case r.name == freshName:
			c = t.lakeferryContender(r.name, t.fresh)
		case r.name == temporalName:
			c.run = t.runThroughTemporal
		case r.kind == "":
			if exit, err := t.runner.Run(ctx, baseline.FindDLT()...); err != nil || exit.Code != 0 {
				c.out = &Result{Name: r.name, Status: statusNotInstalled, Note: "python3 cannot import dlt"}
			}
		}
		contenders = append(contenders, c)
	}
	return contenders
}

func (t *trial) runBaseline(ctx context.Context, r rival) (sample, error) {
	end := t.end
	rows := t.result.Rows
	if r.sampled() {
		end = t.sampleEnd
		rows = t.workload.Churn.SampleChanges()
	}
	job := baseline.Job{
		Kind: r.kind, Schema: t.space.Name, Lake: t.main.place.Folder, ExtensionDir: t.ExtensionDir,
		Workers: t.Workers, Bookmark: t.space.Bookmark(), Until: end.position,
	}
	argv := baseline.DLT(job)
	if r.kind != "" {
		encoded, _ := json.Marshal(job) // It has only texts and numbers, like the place.
		argv = []string{t.Program, child.Command, child.BaselineWord, string(encoded)}
	}
	place, _ := json.Marshal(t.main.place)
	exit, err := t.runner.With(baseline.PlaceVariable+"="+string(place)).Run(ctx, argv...)
	if err != nil {
		return sample{}, err
	}
	var outcome baseline.Outcome
	if exit.Code != 0 || json.Unmarshal(lastLine(exit.Stdout), &outcome) != nil {
		return sample{}, void{t.crashed(exit)}
	}
	s := sample{Exit: exit, rows: outcome.Rows, workSeconds: outcome.Seconds, note: outcome.Note}
	if err := s.checkRows(rows); err != nil || r.floor {
		return s, err
	}
	return t.checkLake(ctx, t.main, s, end)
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
	runner, _ := t.command(t.main, "worker")
	runner = runner.With("LAKEFERRY_NAME="+t.main.name, "LAKEFERRY_MEMORY="+strconv.FormatInt(t.Memory, 10))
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
