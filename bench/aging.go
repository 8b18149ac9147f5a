package bench

import (
	"context"
	"maps"
)

// age takes the main mirror, which has just been copied, through many small syncs.
func (t *trial) age(ctx context.Context) error {
	churn := t.workload.Churn
	earlier := churn.Earlier()
	t.Logger.Info("syncing small changes", "workload", t.workload.Name, "syncs", len(earlier))
	seen, err := t.main.lake.Files(ctx)
	if err != nil {
		return err
	}
	_, copied := weigh(seen, nil)
	aging := &Aging{Syncs: len(earlier), ChangedBytes: int64(float64(copied) / float64(t.workload.Rows) * float64(churn.EarlierChanges()))}
	var syncs []sample
	for _, statements := range earlier {
		if err := t.tables.change(ctx, statements); err != nil {
			return err
		}
		exit, report, err := t.sync(ctx, t.main)
		if err != nil {
			return err
		}
		syncs = append(syncs, sample{Exit: exit, stages: report.Stages})
		aging.Seconds += exit.Seconds
		aging.MaxSeconds = max(aging.MaxSeconds, exit.Seconds)
		// A later sync may remove a file, so each is counted when it appears.
		files, err := t.main.lake.Files(ctx)
		if err != nil {
			return err
		}
		added, _ := weigh(files, seen)
		aging.WrittenBytes += added
		maps.Copy(seen, files)
	}
	t.logSlow(syncs)
	t.result.Aging = aging
	return nil
}

// slowFactor is how many times the usual time a sync must take to be logged.
const slowFactor = 10

// logSlow says where the time of each slow sync went, which the report's maximum does not.
func (t *trial) logSlow(syncs []sample) {
	usual := median(syncs, func(s sample) float64 { return s.Seconds })
	for i, s := range syncs {
		if s.Seconds > slowFactor*usual {
			t.Logger.Warn("a sync was slow", "workload", t.workload.Name, "sync", i+1, "seconds", figure(s.Seconds), "usual", figure(usual),
				"cpu_seconds", figure(s.CPUSeconds), "stages", listStages(s.stages), "log", t.redact(string(s.Stderr)))
		}
	}
}
