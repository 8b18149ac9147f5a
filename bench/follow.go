package bench

import (
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lakeferry/lakeferry/bench/internal/engine"
	"github.com/lakeferry/lakeferry/bench/internal/load"
	"github.com/lakeferry/lakeferry/loader"
)

const (
	followInterval = "1s"
	// soakParts is the number of equal parts of a soak for which the RSS is reported.
	soakParts = 10
)

// runFollower has lakeferry follow the source under load, and then stops it and checks the lake.
func (t *trial) runFollower(ctx context.Context, _ int) (sample, error) {
	t.tables.noteChange()
	s, report, err := t.soak(ctx)
	if err != nil {
		return sample{}, err
	}
	if copied, _ := work(report); copied > 0 {
		return sample{}, void{errors.New("it copied a table instead of following it")}
	}
	t.result.Rows = s.rows
	s.stages = report.Stages
	s.readBytes = report.ReadBytes
	end, err := t.tables.observe(ctx, t.workload.Shape)
	if err != nil {
		return sample{}, err
	}
	t.result.Bytes = end.position - t.end.position
	if s, err = t.checkLake(ctx, t.main, s, end); err != nil {
		return sample{}, err
	}
	s.verifySeconds, err = t.verify(ctx, t.main)
	return s, err
}

func (t *trial) soak(ctx context.Context) (s sample, report loader.Report, err error) {
	reader, err := engine.Open(ctx, t.ExtensionDir, t.dir)
	if err != nil {
		return s, report, err
	}
	defer func() { err = errors.Join(err, reader.Close()) }()
	if err := errors.Join(reader.Exec(ctx, "SET threads = 1"), reader.ReadLake(ctx, t.main.lake.Place())); err != nil {
		return s, report, err
	}
	clients := load.New(t.space, t.workload.Accounts, t.Workers)
	loaded := make(chan struct{})
	seen := make(chan struct{})
	var lags []time.Duration
	var sizes []int64
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		defer close(loaded)
		return clients.Run(ctx, time.Now().Add(t.Soak))
	})
	group.Go(func() (err error) {
		if lags, err = clients.Watch(ctx, reader, loaded); err != nil {
			return void{err}
		}
		close(seen)
		return nil
	})
	group.Go(func() (err error) {
		argv := append([]string{t.Program, "sync", "--follow", "--interval", followInterval}, t.profile(1)...)
		if s.Exit, sizes, err = t.runnerFor(t.main).RunUntil(ctx, seen, min(t.Soak/(4*soakParts), time.Second), argv...); err != nil {
			return err
		}
		return t.decode("sync --follow", s.Exit, &report)
	})
	if err := group.Wait(); err != nil {
		return s, report, err
	}
	s.rows = 4 * int64(len(lags))
	s.follow = summarizeSoak(t.Soak, lags, sizes)
	return s, report, nil
}

// summarizeSoak takes the lags in ascending order.
func summarizeSoak(length time.Duration, lags []time.Duration, sizes []int64) *Following {
	f := &Following{TransactionsPerSecond: float64(len(lags)) / length.Seconds()}
	if len(lags) > 0 {
		percentile := func(p int) float64 { return lags[(len(lags)*p+99)/100-1].Seconds() }
		f.MedianLagSeconds = percentile(50)
		f.P99LagSeconds = percentile(99)
		f.MaxLagSeconds = percentile(100)
	}
	for i := range soakParts {
		if part := sizes[len(sizes)*i/soakParts : len(sizes)*(i+1)/soakParts]; len(part) > 0 {
			f.RSS = append(f.RSS, slices.Max(part))
		}
	}
	return f
}
