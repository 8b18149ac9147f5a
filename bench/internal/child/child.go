// Package child runs a program and measures it from start to exit.
//
// Linux counts the memory of the process that starts a program towards that program's peak. So a small go-between,
// the lakeferry command running Measure, starts the program, and the size of the caller does not matter.
package child

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// The words after which the lakeferry command runs Measure or a baseline.
const (
	Command      = "bench"
	MeasureWord  = "measure"
	BaselineWord = "baseline"
)

// Exit describes a program that has ended.
type Exit struct {
	// Code is -1 after a signal, which State then names.
	Code                int
	State               string
	Seconds, CPUSeconds float64
	PeakRSS             int64
	Stdout, Stderr      []byte
	// Complaint is the line of stderr that most likely says why the program failed.
	Complaint string
}

// Runner starts programs.
type Runner struct {
	// Program is the lakeferry command.
	Program string
	// Env is added to the environment. Of lakeferry's own variables, a program sees only these.
	Env []string
}

// With returns a runner that adds more to the environment.
func (r Runner) With(entries ...string) Runner {
	r.Env = slices.Concat(r.Env, entries)
	return r
}

// environment leaves the user's settings out. With LAKEFERRY_DATA, say, a run would write among the user's real data.
func (r Runner) environment() []string {
	return append(slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "LAKEFERRY_") }), r.Env...)
}

// Run runs a command line. That it exits with a failure is not an error.
func (r Runner) Run(ctx context.Context, argv ...string) (Exit, error) {
	cmd := exec.CommandContext(ctx, r.Program, append([]string{Command, MeasureWord}, argv...)...)
	cmd.Env = r.environment()
	// The go-between must live to end the program.
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	cmd.WaitDelay = 30 * time.Second
	// A group of its own keeps the terminal's Ctrl-C from it. With the caller's signal it would get two, and the second
	// would end it too early.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if ctx.Err() != nil {
		return Exit{}, ctx.Err()
	}
	var exit Exit
	if err == nil {
		err = json.Unmarshal(out, &exit)
	}
	if err != nil {
		return Exit{}, fmt.Errorf("run %q: %w: %s", argv[0], err, complaint(stderr.String()))
	}
	return exit, nil
}

// Measure is the go-between's work: it runs a command line, and writes its Exit as JSON.
func Measure(ctx context.Context, argv []string, out io.Writer) error {
	if len(argv) == 0 {
		return errors.New("there is no program to measure")
	}
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	var stdout, stderr bytes.Buffer
	cmd.Stdout = &stdout
	cmd.Stderr = &stderr
	cmd.WaitDelay = 5 * time.Second
	start := time.Now()
	err := cmd.Run()
	if cmd.ProcessState == nil {
		return err
	}
	return json.NewEncoder(out).Encode(describe(cmd.ProcessState, time.Since(start), &stdout, &stderr))
}

func describe(state *os.ProcessState, took time.Duration, stdout, stderr *bytes.Buffer) Exit {
	return Exit{
		Code: state.ExitCode(), State: state.String(),
		Seconds: took.Seconds(), CPUSeconds: (state.UserTime() + state.SystemTime()).Seconds(), PeakRSS: peakRSS(state),
		Stdout: stdout.Bytes(), Stderr: stderr.Bytes(), Complaint: complaint(stderr.String()),
	}
}

func complaint(stderr string) string {
	lines := strings.Split(strings.TrimSpace(stderr), "\n")
	for _, line := range lines {
		if strings.HasPrefix(line, "error: ") || strings.HasPrefix(line, "panic: ") || strings.HasPrefix(line, "fatal error: ") {
			return strings.TrimPrefix(line, "error: ")
		}
	}
	return lines[len(lines)-1]
}

func peakRSS(state *os.ProcessState) int64 {
	peak := state.SysUsage().(*syscall.Rusage).Maxrss
	if runtime.GOOS == "darwin" {
		return peak
	}
	return peak << 10
}

// RunUntil runs a program that does not end by itself, and sends it SIGTERM once stop is closed. It also returns the
// program's resident bytes at even steps until then, of which the greatest is its PeakRSS.
func (r Runner) RunUntil(ctx context.Context, stop <-chan struct{}, step time.Duration, argv ...string) (Exit, []int64, error) {
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	var stdout, stderr bytes.Buffer
	cmd.Env = r.environment()
	cmd.Stdout = &stdout
	cmd.Stderr = &stderr
	cmd.WaitDelay = 5 * time.Second
	start := time.Now()
	if err := cmd.Start(); err != nil {
		return Exit{}, nil, err
	}
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()
	ticker := time.NewTicker(step)
	defer ticker.Stop()
	var sizes []int64
	var peak int64
	for {
		select {
		case <-ticker.C:
			if size := resident(ctx, cmd.Process.Pid); size > 0 {
				sizes = append(sizes, size)
				peak = max(peak, size)
			}
		case <-stop:
			ticker.Stop()
			stop = nil
			_ = cmd.Process.Signal(syscall.SIGTERM) // This fails only if it has ended already.
		case err := <-ended:
			if ctx.Err() != nil {
				return Exit{}, nil, ctx.Err()
			}
			if cmd.ProcessState == nil {
				return Exit{}, nil, err
			}
			exit := describe(cmd.ProcessState, time.Since(start), &stdout, &stderr)
			exit.PeakRSS = peak
			return exit, sizes, nil
		}
	}
}

// resident is 0 for a process that has ended.
func resident(ctx context.Context, pid int) int64 {
	var size, pages int64
	if statm, err := os.ReadFile(fmt.Sprintf("/proc/%d/statm", pid)); err == nil {
		_, _ = fmt.Sscan(string(statm), &size, &pages)
		return pages * int64(os.Getpagesize())
	}
	out, _ := exec.CommandContext(ctx, "ps", "-o", "rss=", "-p", strconv.Itoa(pid)).Output()
	size, _ = strconv.ParseInt(strings.TrimSpace(string(out)), 10, 64)
	return size << 10
}
