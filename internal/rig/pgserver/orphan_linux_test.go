package pgserver

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestServerDiesWithItsParent(t *testing.T) {
	const roleVariable = "PGSERVER_TEST_PARENT"
	if os.Getenv(roleVariable) != "" {
		server, err := Start(t.Context(), Options{Settings: map[string]string{"fsync": "off"}})
		if err != nil {
			t.Fatal(err)
		}
		fmt.Println(server.dir)
		_, _ = io.Copy(io.Discard, os.Stdin)
		return
	}

	parent := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	parent.Env = append(os.Environ(), roleVariable+"=1")
	_, stdinErr := parent.StdinPipe()
	stdout, stdoutErr := parent.StdoutPipe()
	if err := errors.Join(stdinErr, stdoutErr, parent.Start()); err != nil {
		t.Fatal(err)
	}
	line, _ := bufio.NewReader(stdout).ReadString('\n')
	dir := strings.TrimSpace(line)
	pidFile := filepath.Join(dir, "data", "postmaster.pid")
	_, statErr := os.Stat(pidFile)
	killErr := parent.Process.Kill()
	_ = parent.Wait()
	if err := errors.Join(statErr, killErr); err != nil {
		t.Fatal(err)
	}
	defer os.RemoveAll(dir)

	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if _, err := os.Stat(pidFile); errors.Is(err, fs.ErrNotExist) {
			return
		}
	}
	t.Fatal("Postgres outlived its parent")
}
