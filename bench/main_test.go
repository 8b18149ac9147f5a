package bench

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/lakeferry/lakeferry/internal/rig/pgserver"
	"github.com/lakeferry/lakeferry/internal/rig/testenv"
	"github.com/lakeferry/lakeferry/loader"
)

// program is the lakeferry command, built from this tree. server is the URL of a Postgres that the tests take turns on.
var program, server string

func TestMain(m *testing.M) {
	testenv.Main(m, func(t testenv.T) {
		dir, err := os.MkdirTemp("", "lakeferry-program-")
		if err != nil {
			t.Fatalf("%v", err)
		}
		t.Cleanup(func() { _ = os.RemoveAll(dir) })
		program = filepath.Join(dir, "lakeferry")
		if out, err := exec.Command("go", "build", "-ldflags=-s -w", "-o", program, "../cmd/lakeferry").CombinedOutput(); err != nil {
			t.Fatalf("build the command: %v\n%s", err, out)
		}
		server = testenv.StartPostgres(t, pgserver.Options{}).URL("postgres")
		for _, statement := range bystanders {
			testenv.Exec(t, server, statement)
		}
	})
}

// bystanders are a user's own objects, with names as near to the benchmark's as can be.
var bystanders = []string{
	"CREATE ROLE plain LOGIN REPLICATION; GRANT CREATE ON DATABASE postgres TO plain",
	"CREATE SCHEMA lakeferry_bench_other AUTHORIZATION plain; SET ROLE plain;" +
		"CREATE TABLE lakeferry_bench_other.lineitem AS SELECT 1 AS id; CREATE PUBLICATION lakeferry_bench_other",
	"SELECT pg_create_logical_replication_slot('lakeferry_bench_other', 'pgoutput')",
}

// tiny returns the smallest benchmark. When the test ends, the server and the folder must hold
// just what they did before.
func tiny(t *testing.T, workloads, baselines string) Config {
	t.Helper()
	dir, conn := t.TempDir(), testenv.Connect(t, server)
	inventory := func() (names string) {
		err := conn.QueryRow(context.Background(), `
			SELECT string_agg(name, ' ' ORDER BY name) FROM (
				SELECT datname::text FROM pg_database
				UNION ALL SELECT nspname FROM pg_namespace
				UNION ALL SELECT oid::regclass::text FROM pg_class WHERE oid >= 16384
				UNION ALL SELECT pubname FROM pg_publication
				UNION ALL SELECT slot_name || '@' || confirmed_flush_lsn FROM pg_replication_slots) objects (name)`).Scan(&names)
		if err != nil {
			t.Fatal(err)
		}
		return names
	}
	before := inventory()
	t.Cleanup(func() {
		if after := inventory(); after != before {
			t.Errorf("the server held\n%s\nand now holds\n%s", before, after)
		}
		if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
			t.Errorf("the folder holds %v, %v", left, err)
		}
	})
	return Config{
		Source: server, Program: program, ExtensionDir: testenv.ExtensionDir(t), Dir: dir,
		Workloads: []string{workloads}, Baselines: []string{baselines}, Scale: 0.0003, Repeat: 1, Workers: 2,
	}
}

// wrapped returns a program that runs a shell script, in which $real is lakeferry.
func wrapped(t *testing.T, script string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "lakeferry")
	script = "#!/bin/sh\nreal='" + program + "'\n[ \"$2\" = measure ] && exec \"$real\" \"$@\"\n" + script
	// Were this process to write the file, a parallel test's fork could hold it open, and it could not be run.
	if out, err := exec.Command("sh", "-c", `printf '%s' "$1" >"$0" && chmod +x "$0"`, path, script).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return path
}

func wantFailure(t *testing.T, report Report, err error, code string, exit int) {
	t.Helper()
	failure, ok := errors.AsType[*loader.Error](err)
	if !ok || failure.Code != code || failure.ExitCode != exit || failure.Hint == "" {
		t.Fatalf("got %#v, want code %s, exit %d and a hint", err, code, exit)
	}
	if report.Status != statusFailed || report.Error != failure {
		t.Errorf("the report has status %q and error %v", report.Status, report.Error)
	}
}
