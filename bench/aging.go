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
	for _, statements := range earlier {
		if err := t.tables.change(ctx, statements); err != nil {
			return err
		}
		exit, _, err := t.sync(ctx, t.main)
		if err != nil {
			return err
		}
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
	t.result.Aging = aging
	return nil
}
