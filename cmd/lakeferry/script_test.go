package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"

	"github.com/lakeferry/lakeferry/internal/extension"
	"github.com/lakeferry/lakeferry/internal/rig/engines"
	"github.com/lakeferry/lakeferry/internal/rig/oracle"
	"github.com/lakeferry/lakeferry/internal/rig/pgserver"
	"github.com/lakeferry/lakeferry/internal/rig/testenv"
	"github.com/lakeferry/lakeferry/loader"
)

type testRun struct{ m *testing.M }

func (r testRun) Run() int { return testenv.Run(r.m, oracle.Setup, engines.Setup) }

// TestMain puts this test binary on PATH as lakeferry.
func TestMain(m *testing.M) {
	testscript.Main(testRun{m}, map[string]func(){"lakeferry": main})
}

// TestScripts runs testdata/script. Beside testscript's own commands, a script has:
//
//	database            make a database on the shared server, and set $SOURCE, $ADDRESS and $DATABASE
//	server [NAME=VALUE] the same on a server of its own, where the role guarded needs a password
//	sql TEXT            run statements in $SOURCE; the rows become stdout
//	exits CODE COMMAND  like exec, for a command that must fail with CODE, one error line and one hint line
//	fields              check that stdout is one JSON object, and turn it into lines such as tables.0.action=copied
//	modes               turn the JSON of a sync on stdout into one line such as "events=append orders=stream"
//	windows CODE FILE   save FILE again with CRLF and a byte order mark, in utf-8 or utf-16
//	crlf NAME VALUE     set a variable as a script with CRLF line ends does
func TestScripts(t *testing.T) {
	extensions := testenv.ExtensionDir(t)
	testscript.Run(t, testscript.Params{
		Dir:                 "testdata/script",
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			env.Setenv("LAKEFERRY_EXTENSION_DIR", extensions)
			env.Setenv("LAYOUT", "v"+extension.DuckDBVersion+"/"+extension.Platform())
			// Even a source that names no host must lead only to a server of ours.
			pointAt(env.Setenv, testenv.Postgres(t).URL("postgres"))
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"database": func(ts *testscript.TestScript, _ bool, _ []string) { pointAt(ts.Setenv, testenv.Database(scriptT{ts})) },
			"server":   scriptServer,
			"sql":      scriptSQL,
			"exits":    scriptExits,
			"fields":   scriptFields,
			"modes":    scriptModes,
			"windows":  scriptWindows,
			"crlf":     func(ts *testscript.TestScript, _ bool, args []string) { ts.Setenv(args[0], args[1]+"\r") },
		},
	})
}

type scriptT struct{ *testscript.TestScript }

func (scriptT) Helper() {}

func (t scriptT) Cleanup(cleanup func()) { t.Defer(cleanup) }

func (t scriptT) Errorf(format string, args ...any) { t.Fatalf(format, args...) }

func pointAt(setenv func(name, value string), source string) {
	address, err := url.Parse(source)
	if err != nil {
		panic(err)
	}
	setenv("SOURCE", source)
	setenv("ADDRESS", address.Host)
	setenv("DATABASE", strings.TrimPrefix(address.Path, "/"))
	setenv("PGHOST", address.Hostname())
	setenv("PGPORT", address.Port())
}

func scriptServer(ts *testscript.TestScript, _ bool, args []string) {
	options := pgserver.Options{Settings: map[string]string{}, HBA: "host all guarded 127.0.0.1/32 scram-sha-256"}
	for _, arg := range args {
		name, value, _ := strings.Cut(arg, "=")
		options.Settings[name] = value
	}
	pointAt(ts.Setenv, testenv.StartPostgres(scriptT{ts}, options).URL("postgres"))
}

func scriptSQL(ts *testscript.TestScript, _ bool, args []string) {
	conn := testenv.Connect(scriptT{ts}, ts.Getenv("SOURCE"))
	results, err := conn.PgConn().Exec(context.Background(), strings.Join(args, " ")).ReadAll()
	ts.Check(err)
	out := ts.Stdout()
	for _, result := range results {
		for _, row := range result.Rows {
			fmt.Fprintf(out, "%s\n", row)
		}
	}
}

func scriptExits(ts *testscript.TestScript, _ bool, args []string) {
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || strconv.Itoa(exit.ExitCode()) != args[0] {
		ts.Fatalf("got %v, want exit status %s", err, args[0])
	}
	lines := slices.DeleteFunc(slices.Collect(strings.Lines(ts.ReadFile("stderr"))), func(line string) bool {
		return strings.HasPrefix(line, "time=")
	})
	if len(lines) != 2 || !strings.HasPrefix(lines[0], "error: ") || !strings.HasPrefix(lines[1], "hint:  ") ||
		strings.TrimSpace(lines[1]) == "hint:" {
		ts.Fatalf("stderr is not one error line and one hint line: %q", lines)
	}
	if strings.Contains(ts.ReadFile("stdout")+ts.ReadFile("stderr"), "s3cret") {
		ts.Fatalf("the password is in the output")
	}
}

func scriptFields(ts *testscript.TestScript, _ bool, _ []string) {
	var object map[string]any
	ts.Check(json.Unmarshal([]byte(ts.ReadFile("stdout")), &object))
	var flatten func(path string, value any)
	flatten = func(path string, value any) {
		if members, ok := value.(map[string]any); ok {
			for _, key := range slices.Sorted(maps.Keys(members)) {
				flatten(strings.TrimPrefix(path+"."+key, "."), members[key])
			}
		} else if elements, ok := value.([]any); ok && len(elements) > 0 {
			for i, element := range elements {
				flatten(path+"."+strconv.Itoa(i), element)
			}
		} else {
			fmt.Fprintf(ts.Stdout(), "%s=%v\n", path, value)
		}
	}
	flatten("", object)
}

func scriptModes(ts *testscript.TestScript, _ bool, _ []string) {
	var report loader.Report
	ts.Check(json.Unmarshal([]byte(ts.ReadFile("stdout")), &report))
	var words []string
	for _, t := range report.Tables {
		words = append(words, t.SourceTable+"="+t.Mode)
	}
	fmt.Fprintln(ts.Stdout(), strings.Join(words, " "))
}

func scriptWindows(ts *testscript.TestScript, _ bool, args []string) {
	codes := map[string]encoding.Encoding{"utf-8": unicode.UTF8BOM, "utf-16": unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)}
	data, err := codes[args[0]].NewEncoder().Bytes([]byte(strings.ReplaceAll(ts.ReadFile(args[1]), "\n", "\r\n")))
	ts.Check(err)
	ts.Check(os.WriteFile(ts.MkAbs(args[1]), data, 0o600))
}
