package testenv

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"time"

	"github.com/lakeferry/lakeferry/internal/rig/checkout"
)

// daemon is a server program that keeps all its files in dir.
type daemon struct {
	dir    string
	env    []string // These variables are added to this process's.
	cmd    *exec.Cmd
	exited chan struct{}
}

// findProgram returns the program that a variable names, else the one under .cache, else the one on PATH.
func findProgram(variable, target string, cached ...string) (string, error) {
	candidates := []string{checkout.Path(append([]string{".cache"}, cached...)...), cached[len(cached)-1]}
	if path := os.Getenv(variable); path != "" {
		candidates = []string{path}
	}
	for _, candidate := range candidates {
		if path, err := exec.LookPath(candidate); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("found none of %q: run `make %s`, or set %s", candidates, target, variable)
}

// launch starts the program, and returns once ready does not fail.
func (d *daemon) launch(program string, args []string, ready func(context.Context) error) error {
	logPath := filepath.Join(d.dir, "log")
	log, err := os.Create(logPath)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.CommandContext(context.Background(), program, args...)
	exited := make(chan struct{})
	started := make(chan error)
	cmd.Dir = d.dir
	cmd.Stdout = log
	cmd.Stderr = log
	cmd.SysProcAttr = diesWithParent()
	cmd.Env = append(os.Environ(), d.env...)
	go func() {
		// Linux sends the parent-death signal when the thread that forked ends, not the process.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(exited)
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait() // An early exit is reported below, with the log.
		}
	}()
	if err := <-started; err != nil {
		return err
	}
	d.cmd = cmd
	d.exited = exited
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	for err = ready(ctx); err != nil; err = ready(ctx) {
		select {
		case <-time.After(100 * time.Millisecond):
			continue
		case <-exited:
		case <-ctx.Done():
		}
		d.kill()
		output, _ := os.ReadFile(logPath) // The error is worth reporting without it.
		return fmt.Errorf("%s did not start: %w\n%s", program, err, output[max(0, len(output)-4000):])
	}
	return nil
}

func (d *daemon) kill() {
	if d.cmd != nil {
		_ = d.cmd.Process.Kill() // This fails only if it has ended already.
		<-d.exited
	}
}

func (d *daemon) stop() error {
	d.kill()
	return os.RemoveAll(d.dir)
}

// freePorts returns distinct loopback ports that nothing listens on.
func freePorts(n int) ([]int, error) {
	ports := make([]int, n)
	for i := range ports {
		listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer listener.Close()
		ports[i] = listener.Addr().(*net.TCPAddr).Port
	}
	return ports, nil
}
