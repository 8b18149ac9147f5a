package main

import (
	"bytes"
	"cmp"
	"database/sql"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/lakeferry/lakeferry/internal/rig/oracle"
	"github.com/lakeferry/lakeferry/internal/rig/testenv"
	"github.com/lakeferry/lakeferry/loader"
)

// crashSite is a pipeline whose runs are real processes, with a temporary folder of their own.
type crashSite struct {
	*testing.T
	source, lake, temp string
	// config, if it is set, names the file with the tables' settings.
	config string
	// primary, if it is set, takes the writes in place of source. publication is a DBA's, or empty.
	primary, publication string
	noSlot               bool
}

func newCrashSite(t *testing.T) crashSite {
	return crashSite{T: t, source: testenv.Database(t), lake: filepath.Join(t.TempDir(), "lake"), temp: t.TempDir()}
}

// process is a run of the command.
type process struct {
	cmd            *exec.Cmd
	stdout, stderr bytes.Buffer
	ended          chan struct{}
}

func (s crashSite) start(program string, args ...string) *process {
	s.Helper()
	p := &process{cmd: exec.CommandContext(s.Context(), program, args...), ended: make(chan struct{})}
	p.cmd.Env = append(os.Environ(), "TMPDIR="+s.temp, "LAKEFERRY_EXTENSION_DIR="+testenv.ExtensionDir(s))
	p.cmd.Env = append(p.cmd.Env, "LAKEFERRY_CONFIG="+s.config, "LAKEFERRY_PUBLICATION="+s.publication, "LAKEFERRY_NO_SLOT="+strconv.FormatBool(s.noSlot))
	p.cmd.Stdout, p.cmd.Stderr = &p.stdout, &p.stderr
	if err := p.cmd.Start(); err != nil {
		s.Fatal(err)
	}
	go func() {
		_ = p.cmd.Wait() // ProcessState has the result
		close(p.ended)
	}()
	s.Cleanup(func() { <-p.ended })
	return p
}

// kill sends SIGKILL, and reports whether that ended the process. One that has ended by itself must have succeeded.
func (s crashSite) kill(p *process) bool {
	s.Helper()
	_ = p.cmd.Process.Kill() // it may have ended
	<-p.ended
	state := p.cmd.ProcessState
	if state.Exited() && !state.Success() || !state.Exited() && !strings.Contains(state.String(), "killed") {
		s.Fatalf("%v: %v\n%s", p.cmd.Args[1:], state, &p.stderr)
	}
	return !state.Exited()
}

// killWhen kills a process as soon as a condition holds, which it tries at an interval.
func (s crashSite) killWhen(p *process, interval time.Duration, condition func() bool) bool {
	s.Helper()
	for deadline := time.Now().Add(5 * time.Minute); !condition(); {
		select {
		case <-p.ended:
			return s.kill(p)
		case <-time.After(interval):
		}
		if time.Now().After(deadline) {
			s.kill(p)
			s.Fatalf("the moment to kill %v never came:\n%s", p.cmd.Args[1:], &p.stderr)
		}
	}
	return s.kill(p)
}

func (s crashSite) finish(args ...string) *process {
	s.Helper()
	p := s.start("lakeferry", args...)
	<-p.ended
	s.kill(p)
	return p
}

func (s crashSite) sync() loader.Report {
	s.Helper()
	return s.report(s.finish("sync", s.source, s.lake, "--json"))
}

func (s crashSite) report(sync *process) (report loader.Report) {
	s.Helper()
	if err := json.Unmarshal(sync.stdout.Bytes(), &report); err != nil {
		s.Fatal(err)
	}
	return report
}

func (s crashSite) reader() oracle.Lake {
	return oracle.Lake{Attach: "ducklake:sqlite:" + filepath.Join(s.lake, "catalog.sqlite"), ExtensionDir: testenv.ExtensionDir(s)}
}

func (s crashSite) checkMirror(report loader.Report) {
	s.Helper()
	var tables []oracle.Table
	for _, t := range report.Tables {
		if strings.HasPrefix(t.SourceTable, "shaped_") {
			continue // only verify knows what they should hold
		}
		tables = append(tables, oracle.Table{SourceSchema: t.SourceSchema, SourceTable: t.SourceTable, LakeSchema: t.LakeSchema, LakeTable: t.LakeTable})
	}
	if len(tables) == 0 {
		s.Fatalf("the report names no table: %+v", report)
	}
	oracle.Check(s, cmp.Or(s.primary, s.source), s.reader(), tables)
}

// files returns the paths of all files in a folder of the lake's data, by name.
func (s crashSite) files(folder string) map[string]string {
	s.Helper()
	files := map[string]string{}
	err := filepath.WalkDir(filepath.Join(s.lake, "data", folder), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[entry.Name()] = path
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
	if err != nil {
		s.Fatal(err)
	}
	return files
}

// strays returns the files that the catalog does not know.
func (s crashSite) strays() map[string]string {
	s.Helper()
	files := s.files("")
	oracle.Borrow(s, s.reader(), func(db *sql.DB) { s.dropKnown(db, files) })
	return files
}

func (s crashSite) dropKnown(db *sql.DB, files map[string]string) {
	s.Helper()
	for _, table := range []string{"data_file", "delete_file", "files_scheduled_for_deletion"} {
		rows, err := oracle.Rows(db, "SELECT path FROM __ducklake_metadata_lake.ducklake_"+table)
		if err != nil {
			s.Fatal(err)
		}
		for _, row := range rows {
			delete(files, filepath.Base(row[0].String))
		}
	}
	views, err := oracle.Rows(db, "SELECT coalesce(string_agg(sql), '') FROM __ducklake_metadata_lake.ducklake_view")
	if err != nil {
		s.Fatal(err)
	}
	maps.DeleteFunc(files, func(name, _ string) bool { return strings.Contains(views[0][0].String, name) })
}

// removeOrphans runs maintain as if the lake's files had been written days ago.
func (s crashSite) removeOrphans() {
	s.Helper()
	old := time.Now().Add(-72 * time.Hour)
	for _, path := range s.files("") {
		if err := os.Chtimes(path, old, old); err != nil {
			s.Fatal(err)
		}
	}
	s.finish("maintain", s.lake, "--orphans")
}

// checkNothingLeft looks for stray files, temporary folders and slots.
func (s crashSite) checkNothingLeft() {
	s.Helper()
	if strays := s.strays(); len(strays) > 0 {
		s.Errorf("the catalog does not know %v", strays)
	}
	if entries, err := os.ReadDir(s.temp); err != nil || len(entries) > 0 {
		s.Errorf("the temporary folder holds %v (%v)", entries, err)
	}
	conn := testenv.Connect(s, s.source)
	for slots, deadline := 0, time.Now().Add(time.Minute); slots != 1 && !s.noSlot; time.Sleep(20 * time.Millisecond) {
		err := conn.QueryRow(s.Context(), "SELECT count(*) FROM pg_replication_slots WHERE database = current_database()").Scan(&slots)
		if err != nil || time.Now().After(deadline) {
			s.Fatalf("the source has %d slots (%v)", slots, err)
		}
	}
}
