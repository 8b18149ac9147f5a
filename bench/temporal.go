package bench

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lakeferry/lakeferry/bench/internal/child"
)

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
