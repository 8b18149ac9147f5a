package bench

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"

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
		if !t.takesPart(r) {
			continue
		}
		if r.name == freshName {
			contenders = append(contenders, t.lakeferryContender(r.name, t.fresh))
			continue
		}
		if r.name == temporalName {
			contenders = append(contenders, &contender{name: r.name, mirror: t.main, run: t.runThroughTemporal})
			continue
		}
		c := &contender{name: r.name, mirror: t.main, run: func(ctx context.Context, _ int) (sample, error) { return t.runBaseline(ctx, r) }}
		if r.kind == "" {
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
		encoded, err := json.Marshal(job)
		if err != nil {
			return sample{}, err
		}
		argv = []string{t.Program, child.Command, child.BaselineWord, string(encoded)}
	}
	place, err := json.Marshal(t.main.place)
	if err != nil {
		return sample{}, err
	}
	exit, err := t.runner.With(baseline.PlaceVariable+"="+string(place)).Run(ctx, argv...)
	if err != nil {
		return sample{}, err
	}
	var outcome baseline.Outcome
	if exit.Code != 0 || json.Unmarshal(lastLine(exit.Stdout), &outcome) != nil {
		return sample{}, void{t.crashed(exit)}
	}
	s := sample{Exit: exit, rows: outcome.Rows, workSeconds: outcome.Seconds, note: outcome.Note}
	if err := t.checkRows(s, rows); err != nil || r.floor {
		return s, err
	}
	return t.checkLake(ctx, t.main, s, end)
}

// lastLine skips what a baseline's libraries have printed, such as DuckDB's progress bar under dlt.
func lastLine(output []byte) []byte {
	output = bytes.TrimSpace(output)
	return output[bytes.LastIndexAny(output, "\r\n")+1:]
}
