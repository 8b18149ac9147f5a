package bench

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/lakeferry/lakeferry/bench/internal/child"
	"github.com/lakeferry/lakeferry/bench/internal/engine"
	"github.com/lakeferry/lakeferry/bench/internal/scratch"
	"github.com/lakeferry/lakeferry/bench/internal/workload"
	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/duck"
	"github.com/lakeferry/lakeferry/loader"
)

// ours is the name of the result that is no baseline.
const ours = "lakeferry"

func (t *trial) lakeferryContender(name string, m *mirror) *contender {
	return &contender{name: name, mirror: m, run: func(ctx context.Context, round int) (sample, error) {
		if m != t.main {
			return t.runLakeferry(ctx, m, nil)
		}
		return t.runLakeferry(ctx, m, t.profile(round))
	}}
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
	copied, changes := work(report)
	if t.workload.Group != workload.Copy && copied > 0 {
		return sample{}, void{fmt.Errorf("it copied %d rows instead of catching up", copied)}
	}
	s := sample{Exit: exit, rows: copied + changes, stages: report.Stages}
	if err := s.checkRows(t.result.Rows); err != nil {
		return sample{}, err
	}
	// The checksum comes first, because it sees the lake just as the timed run left it.
	if s, err = t.checkLake(ctx, m, s, t.end); err != nil {
		return sample{}, err
	}
	if !t.workload.Appended() {
		s.verifySeconds, err = t.verify(ctx, m)
	}
	return s, err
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
	if copied, changes := work(report.Report); copied+changes > 0 {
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
	runner, argv := t.command(m, command, flags...)
	return runner.Run(ctx, argv...)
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
	complaint := scratch.Redact(exit.Complaint, t.space.URL)
	if t.workload.Shared {
		complaint = scratch.Redact(complaint, t.Catalog)
	}
	return fmt.Errorf("%s: %s", exit.State, complaint)
}

func (s sample) checkRows(want int64) error {
	if s.rows != want {
		return void{fmt.Errorf("it read %d rows or changes instead of %d", s.rows, want)}
	}
	return nil
}

// checkLake compares the lake with the source, and adds its size and scan time to the sample.
func (t *trial) checkLake(ctx context.Context, m *mirror, s sample, source moment) (sample, error) {
	scan, err := source.sums.Check(ctx, m.place)
	if err != nil {
		return sample{}, void{err}
	}
	before, now, err := t.sizes(ctx, m)
	s.lakeBytes = now
	s.writtenBytes = now - before
	s.scanSeconds = scan.Seconds()
	if err == nil && t.workload.Query != "" {
		s.querySeconds, err = t.timeQuery(ctx, m)
	}
	return s, err
}

// timeQuery runs the workload's query in a new DuckDB.
func (t *trial) timeQuery(ctx context.Context, m *mirror) (seconds float64, err error) {
	db, err := engine.Open(ctx, t.ExtensionDir, t.dir)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	if err := db.ReadLake(ctx, m.place); err != nil {
		return 0, err
	}
	start := time.Now()
	err = db.Exec(ctx, fmt.Sprintf(t.workload.Query, duck.Ident("lake", t.space.Name)))
	return time.Since(start).Seconds(), err
}
