package bench

import (
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/lakeferry/lakeferry/bench/internal/child"
	"github.com/lakeferry/lakeferry/bench/internal/scratch"
	"github.com/lakeferry/lakeferry/bench/internal/workload"
	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/loader"
)

// ours is the name of the result that is no baseline.
const ours = "lakeferry"

// runOurs has verify look at the first run's lake. The checksum, which sees every value too, is enough for the others.
func (t *trial) runOurs(ctx context.Context, round int) (sample, error) {
	s, err := t.runLakeferry(ctx, t.main, t.profile(round))
	if err == nil && round == 1 && !t.workload.Shape.Appended() {
		s.verifySeconds, err = t.verify(ctx, t.main)
	}
	return s, err
}

// profile returns the flags for a timed run's CPU profile.
func (t *trial) profile(round int) []string {
	if t.ProfileDir == "" {
		return nil
	}
	return []string{"--cpuprofile", filepath.Join(t.ProfileDir, fmt.Sprintf("%s-%d.pprof", t.workload.Name, round))}
}

func (t *trial) runLakeferry(ctx context.Context, m *mirror, flags []string) (sample, error) {
	exit, report, err := t.sync(ctx, m, flags...)
	if err != nil {
		return sample{}, err
	}
	return t.checkSync(ctx, m, exit, report)
}

func (t *trial) checkSync(ctx context.Context, m *mirror, exit child.Exit, report loader.Report) (sample, error) {
	copied, changes := work(report)
	want := t.result.Rows
	switch {
	case t.workload.Group != workload.Copy && copied > 0:
		return sample{}, void{fmt.Errorf("it copied %d rows instead of catching up", copied)}
	case t.workload.Group == workload.Copy:
		want = t.end.sums.Rows() // A filter leaves some out.
	}
	if err := checkRows(copied+changes, want); err != nil {
		return sample{}, err
	}
	return t.checkLake(ctx, m, sampleOf(exit, report, t.result.Rows), t.end)
}

func sampleOf(exit child.Exit, report loader.Report, rows int64) sample {
	return sample{Exit: exit, rows: rows, stages: report.Stages, readBytes: report.ReadBytes}
}

// verify compares every value. It catches the lake up first, so it must have found nothing to do.
func (t *trial) verify(ctx context.Context, m *mirror) (seconds float64, err error) {
	exit, err := t.lakeferry(ctx, m, "verify")
	if err != nil {
		return 0, err
	}
	return exit.Seconds, t.checkVerified(exit)
}

func (t *trial) checkVerified(exit child.Exit) error {
	var report loader.VerifyReport
	if err := t.decode("verify", exit, &report); exit.Code == int(fault.Differs) {
		return void{err}
	} else if err != nil {
		return err
	}
	// A refresh reads a row again for as long as an older transaction is open.
	if copied, changes := work(report.Report); changes > 0 || copied > 0 && !t.workload.NoSlot {
		return void{fmt.Errorf("it left %d rows to copy and %d changes to merge", copied, changes)}
	}
	equal := slices.DeleteFunc(report.Verified, func(v loader.TableVerdict) bool { return v.Result != loader.Equal })
	if len(equal) != t.workload.Tables {
		return void{fmt.Errorf("verify found only %d of %d tables equal", len(equal), t.workload.Tables)}
	}
	return nil
}

func work(report loader.Report) (copied, changes int64) {
	for _, table := range report.Tables {
		copied += table.Copied
		changes += table.Inserted + table.Updated + table.Deleted
	}
	return copied, changes
}

func (t *trial) sync(ctx context.Context, m *mirror, flags ...string) (exit child.Exit, report loader.Report, err error) {
	if exit, err = t.lakeferry(ctx, m, "sync", append(flags, "--tables", t.space.Name+".*")...); err == nil {
		err = t.decode("sync", exit, &report)
	}
	return exit, report, err
}

func (t *trial) lakeferry(ctx context.Context, m *mirror, command string, flags ...string) (child.Exit, error) {
	return t.runnerFor(m).Run(ctx, append([]string{t.Program, command}, flags...)...)
}

// decode reads a command's report, or passes on its own error, which is missing if it crashed.
func (t *trial) decode(command string, exit child.Exit, report any) error {
	if exit.Code == 0 && json.Unmarshal(exit.Stdout, report) == nil {
		return nil
	}
	var failed struct{ Error *loader.Error }
	if json.Unmarshal(exit.Stdout, &failed) != nil || failed.Error == nil {
		return fmt.Errorf("%s on %s: %w", command, t.workload.Name, t.crashed(exit))
	}
	return fault.New(fault.Exit(exit.Code), fault.Code(failed.Error.Code), "%s on %s: %s", command, t.workload.Name, failed.Error.Message).
		WithHint("%s", failed.Error.Hint)
}

func (t *trial) crashed(exit child.Exit) error {
	return fmt.Errorf("%s: %s", exit.State, t.redact(exit.Complaint))
}

func (t *trial) redact(output string) string {
	output = scratch.Redact(output, t.space.URL)
	if t.workload.Shared {
		output = scratch.Redact(output, t.Catalog)
	}
	return output
}

func checkRows(got, want int64) error {
	if got != want {
		return void{fmt.Errorf("it read %d rows or changes instead of %d", got, want)}
	}
	return nil
}

// checkLake compares the lake with the source, and adds its size and the times of its queries to the sample.
func (t *trial) checkLake(ctx context.Context, m *mirror, s sample, source moment) (sample, error) {
	var views []string
	for _, view := range t.workload.Shape.Lake {
		views = append(views, t.forLake(view))
	}
	err := t.db.WithLake(ctx, m.lake.Place(), func() (err error) {
		if t.workload.Query != "" {
			if s.querySeconds, err = timed(func() error { return t.db.Exec(ctx, t.forLake(t.workload.Query)) }); err != nil {
				return err
			}
		}
		s.scanSeconds, err = timed(func() error { return source.sums.Check(ctx, t.db, views...) })
		return err
	})
	if err != nil {
		return sample{}, void{err}
	}
	files, err := m.lake.Files(ctx)
	s.writtenBytes, s.lakeBytes = weigh(files, m.files)
	return s, err
}

func timed(work func() error) (seconds float64, err error) {
	start := time.Now()
	err = work()
	return time.Since(start).Seconds(), err
}
