package child

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"
)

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
