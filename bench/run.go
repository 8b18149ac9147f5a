// Package bench measures the lakeferry command on generated workloads, beside floors that only read from Postgres
// and beside other ways to fill a DuckLake. docs/performance.md describes the method.
package bench

import (
	"context"
	"errors"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"time"

	"github.com/lakeferry/lakeferry/bench/internal/baseline"
	"github.com/lakeferry/lakeferry/bench/internal/child"
	"github.com/lakeferry/lakeferry/bench/internal/engine"
	"github.com/lakeferry/lakeferry/bench/internal/scratch"
	"github.com/lakeferry/lakeferry/bench/internal/shared"
	"github.com/lakeferry/lakeferry/bench/internal/workload"
	"github.com/lakeferry/lakeferry/fault"
	"github.com/lakeferry/lakeferry/internal/extension"
	"github.com/lakeferry/lakeferry/internal/store"
	"github.com/lakeferry/lakeferry/internal/term"
	"github.com/lakeferry/lakeferry/loader"
)

// Run carries out a benchmark. However it ends, it removes what it made at the source and on disk.
//
// A run whose lake differs from the source fails its result, and so does a baseline that cannot run. Run then goes on
// with the rest, and returns an error at the end. Errors are of type *loader.Error.
func Run(ctx context.Context, config Config) (Report, error) {
	start := time.Now()
	b := &benchmark{report: Report{Status: statusOK, Machine: describeMachine(), Workloads: []Workload{}}}
	err := b.run(ctx, config)
	b.report.Seconds = time.Since(start).Seconds()
	if err == nil && b.cleanup == nil {
		return b.report, nil
	}
	b.report.Status = statusFailed
	b.report.Error = explain(ctx, err, b.cleanup)
	return b.report, b.report.Error
}

// explain puts a failed cleanup first, even after Ctrl-C: a slot that is left behind fills the source's disk.
func explain(ctx context.Context, err, cleanup error) *loader.Error {
	if cleanup != nil {
		ctx = context.WithoutCancel(ctx)
		err = errors.Join(cleanup, err)
	}
	f := fault.Classify(ctx, err)
	if f.Code == fault.Cancelled || f.Code == fault.Failed {
		f.Hint = "run the benchmark again"
	}
	return &loader.Error{Code: string(f.Code), Message: f.Message, Hint: f.Hint, ExitCode: int(f.Exit)}
}

type benchmark struct {
	Config
	rivals []rival
	dir    string
	space  *scratch.Space
	runner child.Runner
	// db is a stock DuckDB for the checks.
	db     *engine.Engine
	tables tables
	// shared is nil unless a workload needs it.
	shared *shared.Lake

	report Report
	// failure is that of the first result that failed, and cleanup says what could not be removed.
	failure, cleanup error
}

func (b *benchmark) run(ctx context.Context, config Config) (err error) {
	if b.Config, err = config.withDefaults(); err != nil {
		return err
	}
	b.report.Scale = b.Scale
	b.report.Repeat = b.Repeat
	b.report.Workers = b.Workers
	b.report.Decoders = b.Decoders
	b.report.Memory = b.Memory
	workloads, err := b.workloads()
	if err != nil {
		return err
	}
	if b.rivals, err = b.baselines(); err != nil {
		return err
	}
	defer b.tearDown(ctx)
	if err := b.setUpFolders(); err != nil {
		return err
	}
	if err := b.setUpSource(ctx); err != nil {
		return err
	}
	if workloads, err = b.addExtensions(ctx, workloads); err != nil {
		return err
	}
	if slices.ContainsFunc(workloads, isShared) {
		options := store.Options{Endpoint: b.S3.Endpoint, Region: b.S3.Region, URLStyle: b.S3.URLStyle, NoSSL: b.S3.NoSSL, Stall: time.Minute}
		if b.shared, err = shared.Open(ctx, b.Catalog, b.Bucket, b.space.Name, options); err != nil {
			return err
		}
		b.report.Machine["catalog_round_trip"] = b.shared.RoundTrip.Round(100 * time.Microsecond).String()
	}
	return b.measure(ctx, workloads)
}

func (b *benchmark) measure(ctx context.Context, workloads []workload.Workload) error {
	free, err := b.space.FreeSlots(ctx)
	if err != nil {
		return err
	}
	if b.db, err = engine.Open(ctx, b.ExtensionDir, b.dir); err != nil {
		return err
	}
	defer b.db.Close()
	// A lake's files are read from the disk or the store at each check, although an earlier one has seen them.
	if err := b.db.Exec(ctx, "SET enable_external_file_cache = false"); err != nil {
		return err
	}
	b.tables = tables{space: b.space, db: b.db}
	// Each of a scene's workloads may take a slot for its bookmark.
	for _, together := range arrange(workloads, max(free-spareSlots-b.Decoders, 1)) {
		results, err := b.newScene(ctx, together).run(ctx)
		if err != nil {
			return err
		}
		b.report.add(results, workloads)
	}
	return b.failure
}

// spareSlots are for a run, beside its decoders': its own, the two that it leaves free, and a fresh mirror's bookmark.
const spareSlots = 4

// setUpFolders makes every path absolute, so that none reads as a flag or a catalog. Its errors leave paths out:
// if a flag's value was forgotten, the path is the source.
func (b *benchmark) setUpFolders() (err error) {
	if b.Program, err = exec.LookPath(b.Program); err != nil {
		return usage("cannot find the lakeferry command: %w", errors.Unwrap(err)).WithHint("install it, or set Config.Program")
	}
	if b.ProfileDir != "" {
		if err := os.Mkdir(b.ProfileDir, 0o777); err != nil && !isFolder(b.ProfileDir) {
			return usage("cannot make the folder for profiles: %w", errors.Unwrap(err)).
				WithHint("give %s a folder whose parent exists", term.ProfileDir)
		}
	}
	if b.dir, err = os.MkdirTemp(b.Dir, "lakeferry-bench-"); err != nil {
		return usage("cannot make a folder for the lakes: %w", errors.Unwrap(err)).WithHint("give %s a folder that exists", term.Dir)
	}
	for _, path := range []*string{&b.Program, &b.ProfileDir, &b.ExtensionDir, &b.dir} {
		if *path != "" {
			absolute, err := filepath.Abs(*path)
			if err != nil {
				return err
			}
			*path = absolute
		}
	}
	return nil
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

func (b *benchmark) setUpSource(ctx context.Context) (err error) {
	if b.space, err = scratch.Create(ctx, b.Source); err != nil {
		return err
	}
	place := "schema"
	if b.space.OwnDatabase {
		place = "database"
	}
	b.Logger.Info("working in a scratch "+place, "name", b.space.Name, "folder", b.dir)
	b.runner = child.Runner{Program: b.Program, Env: []string{
		"LAKEFERRY_SOURCE=" + b.space.URL, "LAKEFERRY_EXTENSION_DIR=" + b.ExtensionDir, "LAKEFERRY_CONFIG=none", "TMPDIR=" + b.dir,
		"PYTHONSAFEPATH=1", // Python would otherwise import from the working directory.
	}}
	settings, err := b.space.Settings(ctx)
	maps.Copy(b.report.Machine, settings)
	return err
}

func (b *benchmark) tearDown(ctx context.Context) {
	if b.space != nil {
		b.cleanup = b.space.Remove(ctx)
	}
	if b.shared != nil {
		b.cleanup = errors.Join(b.cleanup, b.shared.Remove(ctx))
	}
	if b.dir != "" {
		b.cleanup = errors.Join(b.cleanup, os.RemoveAll(b.dir))
	}
}

var cpuModel = regexp.MustCompile(`(?m)^model name\s*:\s*(.+)$`)

func describeMachine() map[string]string {
	machine := map[string]string{
		"cpus":     strconv.Itoa(runtime.GOMAXPROCS(0)),
		"platform": runtime.GOOS + "/" + runtime.GOARCH,
		"duckdb":   extension.DuckDBVersion,
		"go":       runtime.Version(),
	}
	info, _ := os.ReadFile("/proc/cpuinfo") // Other systems' reports go without the model.
	if match := cpuModel.FindSubmatch(info); match != nil {
		machine["cpu"] = string(match[1])
	}
	return machine
}

// Subcommands returns, by name, what Config.Program must offer below its command "bench". Run starts its measuring
// processes and its baselines through them. Only the lakeferry command needs this.
func Subcommands() map[string]func(ctx context.Context, args []string, stdout io.Writer) error {
	return map[string]func(context.Context, []string, io.Writer) error{child.MeasureWord: child.Measure, child.BaselineWord: baseline.Run}
}
