package bench

import (
	"cmp"
	"context"
	"errors"

	"github.com/lakeferry/lakeferry/bench/internal/workload"
	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/term"
)

// trial measures one workload. Every timed run starts from the same source, slot and lake.
type trial struct {
	scene *scene
	*benchmark
	workload workload.Workload
	result   Workload
	main     *mirror
	// contenders starts with lakeferry.
	contenders []*contender
	// end and sampleEnd are the source after all changes, and after the sample of them.
	end, sampleEnd moment
}

func (s *scene) newTrial(ctx context.Context, w workload.Workload) *trial {
	t := &trial{scene: s, benchmark: s.benchmark, workload: w, result: Workload{Name: w.Name, Group: w.Group, Tables: w.Tables}}
	own := &contender{name: ours, trial: t, own: true, run: t.runOurs}
	role := mainRole
	switch w.Group {
	case workload.Follow:
		own.run = t.runFollower
	case workload.Differences:
		own.run = t.runDifference
	case workload.Commands:
		own.run = t.runCommand
		if w.Churn.Changes() > 0 {
			role = caughtUpRole
		}
	}
	t.main = s.mirrorFor(t, role)
	own.mirror = t.main
	t.enter(own)
	t.enterRivals(ctx)
	return t
}

func (t *trial) enter(c *contender) {
	t.contenders = append(t.contenders, c)
	t.scene.contenders = append(t.scene.contenders, c)
}

// prepare comes after the scene's changes, which took that much WAL.
func (t *trial) prepare(ctx context.Context, wal int64) (err error) {
	switch w := t.workload; {
	case w.Group == workload.CatchUp, w.Group == workload.Differences:
		t.result.Rows = w.Churn.Changes()
		t.result.Bytes = wal
	case w.Group == workload.Copy, w.Command.Output != "":
		t.result.Rows = w.Rows
		t.result.Bytes, err = t.space.TableBytes(ctx)
	case t.main.role == caughtUpRole:
		err = t.catchUp(ctx, t.main)
	}
	if err == nil {
		t.end, err = t.tables.observe(ctx, t.workload.Shape)
	}
	return err
}

// catchUp moves the state from which a mirror's runs start past the changes.
func (t *trial) catchUp(ctx context.Context, m *mirror) error {
	if err := t.scene.rewind(ctx, m); err != nil {
		return err
	}
	if _, _, err := t.sync(ctx, m, "--no-compact"); err != nil {
		return err
	}
	return t.scene.save(ctx, m)
}

func (t *trial) finish() Workload {
	for _, c := range t.contenders {
		if c.out != nil {
			t.result.Results = append(t.result.Results, *c.out)
		} else {
			t.result.Results = append(t.result.Results, summarize(c.name, t.result, c.samples))
		}
	}
	t.result.compare()
	return t.result
}

// contender is lakeferry or a baseline.
type contender struct {
	name string
	// trial is the first that it takes part in.
	trial  *trial
	mirror *mirror
	// own is set if it is lakeferry in some form.
	own     bool
	run     func(ctx context.Context, round int) (sample, error)
	samples []sample
	// out is the result of one that has dropped out.
	out *Result
}

// void is the error of a run that does not count, which leaves the benchmark able to go on.
type void struct{ error }

func (c *contender) turn(ctx context.Context, round int) error {
	t := c.trial
	if c.out != nil {
		return nil
	}
	if err := t.scene.rewind(ctx, c.mirror); err != nil {
		return err
	}
	s, err := c.run(ctx, round)
	if err == nil {
		t.Logger.Info("measured", "workload", t.workload.Name, "run", c.name, "round", round, "seconds", figure(s.Seconds))
		c.samples = append(c.samples, s)
		return nil
	}
	v, isVoid := errors.AsType[void](err)
	if !isVoid || ctx.Err() != nil {
		return err
	}
	t.Logger.Warn("a run does not count", "workload", t.workload.Name, "run", c.name, "reason", v.Error())
	c.out = &Result{Name: c.name, Status: statusFailed, Note: v.Error()}
	failure := fault.New(fault.Retry, fault.BenchFailed, "%s on %s does not count: %w", c.name, t.workload.Name, v.error).
		WithHint("a baseline can be left out with %s", term.Baselines)
	if c.own {
		failure = fault.New(fault.Differs, fault.BenchDiffers, "%w", failure).
			WithHint("check the disk under %s, and that nothing else writes to the scratch tables; else report a bug", term.Dir)
	}
	t.failure = cmp.Or(t.failure, error(failure))
	return nil
}
