package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/lakeferry/lakeferry/internal/rig/testenv"
	"github.com/lakeferry/lakeferry/loader"
)

func TestPipelinesFollowSideBySide(t *testing.T) {
	shop, billing := testenv.Database(t), testenv.Database(t)
	for _, source := range []string{shop, billing} {
		testenv.Exec(t, source, `CREATE TABLE t (id int PRIMARY KEY)`)
	}
	proxy, billing := testenv.ProxyURL(t, billing)
	proxy.Down()
	file := filepath.Join(t.TempDir(), "lakeferry.yaml")
	err := os.WriteFile(file, fmt.Appendf(nil, `
follow: true
interval: 200ms
metrics_addr: 127.0.0.1:0
log_format: json
pipelines:
  billing: {source: %q, lake: billing}
  shop: {source: %q, lake: shop}
`, billing, shop), 0o600)
	var stdout bytes.Buffer
	sync := exec.CommandContext(t.Context(), "lakeferry", "sync", "--config", file, "--json", "--extension-dir", testenv.ExtensionDir(t))
	sync.Stdout = &stdout
	stderr, pipeErr := sync.StderrPipe()
	if err := errors.Join(err, pipeErr, sync.Start()); err != nil {
		t.Fatal(err)
	}
	var first struct{ Addr string }
	lines := bufio.NewReader(stderr)
	if line, _ := lines.ReadBytes('\n'); json.Unmarshal(line, &first) != nil || first.Addr == "" {
		t.Fatalf("the first line of the log gives no address: %s", line)
	}
	log := make(chan []byte, 1)
	go func() {
		rest, _ := io.ReadAll(lines)
		log <- rest
	}()
	await := func(path string, status int, want string) {
		t.Helper()
		for deadline := time.Now().Add(3 * time.Minute); ; time.Sleep(100 * time.Millisecond) {
			response, err := http.Get("http://" + first.Addr + path)
			if err != nil {
				t.Fatalf("%v\n%s", err, <-log)
			}
			body, _ := io.ReadAll(response.Body)
			_ = response.Body.Close()
			if response.StatusCode == status && strings.Contains(string(body), want) {
				return
			}
			if time.Now().After(deadline) {
				t.Fatalf("%s gives %d, want %d with %s:\n%s", path, response.StatusCode, status, want, body)
			}
		}
	}

	// One source is down from the start. The other pipeline works meanwhile.
	await("/healthz", http.StatusServiceUnavailable, "billing: source_unreachable")
	await("/metrics", http.StatusOK, `lakeferry_caught_up{pipeline="shop"} 1`)
	testenv.Exec(t, shop, `INSERT INTO t VALUES (1), (2), (3)`)
	await("/metrics", http.StatusOK, `lakeferry_rows_total{operation="inserted",pipeline="shop"} 3`+"\n")

	proxy.Thaw()
	await("/healthz", http.StatusOK, "ok")
	await("/metrics", http.StatusOK, `lakeferry_as_of_timestamp_seconds{pipeline="billing"} `)
	await("/metrics", http.StatusOK, `lakeferry_rows_total{operation="inserted",pipeline="shop"} 3`+"\n")

	if err := sync.Process.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	logged := <-log
	code := exitCode(t, sync.Wait())
	var result struct {
		Status    string
		Pipelines []loader.Report
	}
	if err := json.Unmarshal(stdout.Bytes(), &result); err != nil || code != 0 || result.Status != "ok" ||
		len(result.Pipelines) != 2 || result.Pipelines[1].Tables[0].Inserted != 3 {
		t.Fatalf("exit code %d, stdout %s\n%s", code, &stdout, logged)
	}
	for line := range bytes.Lines(logged) {
		var record struct{ Pipeline string }
		if json.Unmarshal(line, &record) != nil || record.Pipeline == "" {
			t.Errorf("not JSON with a pipeline: %s", line)
		}
	}
}
