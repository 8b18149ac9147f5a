package bench

import (
	"context"

	"github.com/lakeferry/lakeferry/loader"
)

// runDifference times a run that finds the changes by looking at the tables. It must count just those that were made.
func (t *trial) runDifference(ctx context.Context, round int) (sample, error) {
	command := "resync"
	if t.workload.NoSlot {
		command = "sync"
	}
	exit, err := t.lakeferry(ctx, t.main, command, t.profile(round)...)
	if err != nil {
		return sample{}, err
	}
	var report loader.Report
	if err := t.decode(command, exit, &report); err != nil {
		return sample{}, err
	}
	_, changes := work(report)
	if err := checkRows(changes, t.result.Rows); err != nil {
		return sample{}, err
	}
	s, err := t.checkLake(ctx, t.main, sampleOf(exit, report, changes), t.end)
	if err == nil && round == 1 {
		s.verifySeconds, err = t.verify(ctx, t.main)
	}
	return s, err
}

// runFirstCopy times what it takes to get the same rows into an empty lake.
func (t *trial) runFirstCopy(ctx context.Context, m *mirror) (sample, error) {
	exit, report, err := t.sync(ctx, m)
	if err != nil {
		return sample{}, err
	}
	return t.checkLake(ctx, m, sampleOf(exit, report, t.result.Rows), t.end)
}
