package bench

import (
	"cmp"
	"context"
	"errors"

	"github.com/lakeferry/lakeferry/bench/internal/checksum"
	"github.com/lakeferry/lakeferry/bench/internal/workload"
	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/term"
)

// trial measures one workload. Every timed run starts from the same source, slot and lake.
type trial struct {
	*benchmark
	workload workload.Workload
	result   Workload

	// fresh is a second mirror, copied after the syncs that have aged the main one.
	main, fresh *mirror
	// end and sampleEnd are the source after all changes, and after the sample of them.
	end, sampleEnd moment
}

type moment struct {
	position int64
	sums     *checksum.Sums
}

// contender is lakeferry or a baseline.
type contender struct {
	name    string
	mirror  *mirror
	run     func(ctx context.Context, round int) (sample, error)
	samples []sample
	// out is the result of one that has dropped out.
	out *Result
}

// void is the error of a run that does not count, which leaves the benchmark able to go on.
type void struct{ error }

func (t *trial) run(ctx context.Context) (Workload, error) {
	t.result = Workload{Name: t.workload.Name, Group: t.workload.Group, Tables: t.workload.Tables}
	t.main = t.newMirror("")
	t.fresh = t.newMirror("_fresh")
	own := t.lakeferryContender(ours, t.main)
	rounds := t.Repeat
	if t.workload.Group == workload.Follow {
		own.run = t.runFollower
		rounds = 1
	}
	contenders := append([]*contender{own}, t.baselineContenders(ctx)...)
	if err := t.prepare(ctx); err != nil {
		return Workload{}, err
	}
	for round := range rounds {
		// Each round starts with another contender, so that none always runs in the wake of the same one.
		for i := range contenders {
			if err := t.turn(ctx, contenders[(round+i)%len(contenders)], round+1); err != nil {
				return Workload{}, err
			}
		}
	}
	for _, c := range contenders {
		if c.out != nil {
			t.result.Results = append(t.result.Results, *c.out)
		} else {
			t.result.Results = append(t.result.Results, summarize(c.name, t.result, c.samples))
		}
	}
	compare(t.result.Results)
	return t.result, nil
}

func (t *trial) turn(ctx context.Context, c *contender, round int) error {
	if c.out != nil {
		return nil
	}
	if err := t.rewind(ctx, c.mirror); err != nil {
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
	if c.name == ours || c.mirror == t.fresh {
		failure = fault.New(fault.Differs, fault.BenchDiffers, "%w", failure).
			WithHint("check the disk under %s, and that nothing else writes to the scratch tables; else report a bug", term.Dir)
	}
	t.failure = cmp.Or(t.failure, error(failure))
	return nil
}

func (t *trial) prepare(ctx context.Context) (err error) {
	t.Logger.Info("generating", "workload", t.workload.Name, "tables", t.workload.Tables, "rows", t.workload.Rows)
	if err := errors.Join(t.main.remove(), t.fresh.remove(), t.writeSettings(), t.space.Clear(ctx)); err != nil {
		return err
	}
	if err := t.space.Exec(ctx, t.workload.Setup...); err != nil {
		return err
	}
	if t.workload.Group == workload.Copy {
		t.result.Rows = t.workload.Rows
		t.result.Bytes, err = t.space.TableBytes(ctx)
	} else {
		err = t.prepareCatchUp(ctx)
	}
	if err != nil {
		return err
	}
	// This also brings the tables into the server's cache, for the first run as for the others.
	if t.end, err = t.observe(ctx); err != nil {
		return err
	}
	return t.checkpoint(ctx)
}

// prepareCatchUp makes the lake and the slot that every run starts from, and then the changes.
func (t *trial) prepareCatchUp(ctx context.Context) (err error) {
	churn := t.workload.Churn
	if churn.Changes() > 0 {
		if err := errors.Join(t.space.Publish(ctx), t.checkpoint(ctx)); err != nil {
			return err
		}
	}
	if _, _, err := t.sync(ctx, t.main); err != nil {
		return err
	}
	if churn.Aged() {
		if err := t.age(ctx); err != nil {
			return err
		}
	}
	if err := t.save(ctx, t.main); err != nil || churn.Changes() == 0 {
		return err
	}

	t.Logger.Info("changing", "workload", t.workload.Name, "changes", churn.Changes())
	start, err := t.space.Position(ctx)
	if err != nil {
		return err
	}
	if err := t.space.Exec(ctx, churn.Sample()...); err != nil {
		return err
	}
	if t.needsSample() {
		if t.sampleEnd, err = t.observe(ctx); err != nil {
			return err
		}
	}
	if err := t.space.Exec(ctx, churn.Rest()...); err != nil {
		return err
	}
	end, err := t.space.Position(ctx)
	t.result.Rows = churn.Changes()
	t.result.Bytes = end - start
	return err
}

// age takes the main mirror through many small syncs, and then copies the fresh one.
func (t *trial) age(ctx context.Context) error {
	earlier := t.workload.Churn.Earlier()
	t.Logger.Info("syncing small changes", "workload", t.workload.Name, "syncs", len(earlier))
	for _, statements := range earlier {
		if err := t.space.Exec(ctx, statements...); err != nil {
			return err
		}
		if _, _, err := t.sync(ctx, t.main); err != nil {
			return err
		}
	}
	if _, _, err := t.sync(ctx, t.fresh); err != nil {
		return err
	}
	return t.save(ctx, t.fresh)
}

func (t *trial) observe(ctx context.Context) (m moment, err error) {
	if m.position, err = t.space.Position(ctx); err != nil {
		return m, err
	}
	m.sums, err = checksum.OfSource(ctx, t.space, checksum.Options{ExtensionDir: t.ExtensionDir, TempDir: t.dir})
	return m, err
}

func (t *trial) checkpoint(ctx context.Context) error {
	if !t.Checkpoint {
		return nil
	}
	return t.space.Exec(ctx, "CHECKPOINT")
}
