package main

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/lakeferry/lakeferry/internal/rig/testenv"
	"github.com/lakeferry/lakeferry/loader"
)

// syncWithoutRoom runs a sync that can make no file larger than 2 or 4 MiB, as the shell counts. That needs no root,
// unlike a small file system.
func (s crashSite) syncWithoutRoom(folder string) {
	s.Helper()
	p := s.start("sh", "-c", `trap '' XFSZ; ulimit -f 4096 && exec lakeferry "$@"`, "sh", "sync", s.source, s.lake, "--json", "--memory", "256MiB")
	<-p.ended
	var report loader.Report
	err := json.Unmarshal(p.stdout.Bytes(), &report)
	if err != nil || p.cmd.ProcessState.ExitCode() != 3 || report.Error.Code != "disk_full" || !strings.Contains(report.Error.Message, folder) {
		s.Errorf("%v, want exit code 3 and disk_full in %s:\n%s", p.cmd.ProcessState, folder, &p.stderr)
	}
}

func TestAFullDisk(t *testing.T) {
	t.Parallel()
	s := newCrashSite(t)
	const noise = "INSERT INTO t SELECT max(id) + generate_series(1, 8000), NULL FROM t; UPDATE t SET body = (SELECT string_agg(uuid_send(gen_random_uuid()), '') FROM generate_series(id, id + 39)) WHERE body IS NULL"
	testenv.Exec(t, s.source, "CREATE TABLE t (id int PRIMARY KEY, body bytea); INSERT INTO t VALUES (0, '');"+noise)

	s.syncWithoutRoom(s.lake)
	if files := s.files("public"); len(files) > 0 {
		t.Errorf("the copy has left %v", files)
	}
	s.sync()

	// Changes wait in the temporary folder, where they are no smaller than in the lake.
	testenv.Exec(t, s.source, noise)
	s.syncWithoutRoom(s.temp)
	s.checkNothingLeft()
	s.checkMirror(s.sync())

	// One transaction that is larger than memory, and small in Parquet.
	testenv.Exec(t, s.source, "INSERT INTO t SELECT -id, convert_to(repeat('x', 100000) || id, 'UTF8') FROM generate_series(1, 2500) id")
	s.syncWithoutRoom(s.temp)
	s.checkNothingLeft()
	if report := s.sync(); report.Tables[0].Action != loader.Merged || report.Tables[0].Inserted != 2500 {
		t.Errorf("the next run reports %+v", report.Tables)
	}
	s.finish("verify", s.source, s.lake)
}
